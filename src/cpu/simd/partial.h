/* Parts of vectors, for ISAs without masks of bytes. */
#ifndef CVY_CPU_SIMD_PARTIAL_H
#define CVY_CPU_SIMD_PARTIAL_H

/* Out of line, to keep the many unrolled tails small. */
static __attribute__((noinline, cold)) vu load_partial(const void *p, int bytes)
{
    vu x = {0};

    memcpy(&x, p, bytes);
    return x;
}

static __attribute__((noinline, cold)) void store_partial(void *p, vu x, int bytes)
{
    memcpy(p, &x, bytes);
}

#endif
