/* Parts of vectors, for ISAs without masks of bytes. */
#ifndef CVY_CPU_SIMD_PARTIAL_H
#define CVY_CPU_SIMD_PARTIAL_H

/* Fewer bytes than a vector's. A call of memcpy would cost its caller every vector register. */
INLINE void copy_few(char *to, const char *from, int bytes)
{
    UNROLL
    for (int power = __builtin_ctz(VECTOR_BYTES) - 1; power >= 0; power--) {
        if (bytes >> power & 1) {
            memcpy(to, from, 1U << power);
            to += 1U << power;
            from += 1U << power;
        }
    }
}

/* Out of line, to keep the many unrolled tails small. */
static __attribute__((noinline)) vu load_partial(const void *p, int bytes)
{
    vu x = {};

    copy_few((char *)&x, p, bytes);
    return x;
}

static __attribute__((noinline)) void store_partial(void *p, vu x, int bytes)
{
    copy_few(p, (const char *)&x, bytes);
}

#endif
