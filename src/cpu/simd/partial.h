/* Parts of vectors, for ISAs without masks of bytes. */
#ifndef CVY_CPU_SIMD_PARTIAL_H
#define CVY_CPU_SIMD_PARTIAL_H

/* Out of line, to keep the many unrolled tails small. */
static __attribute__((noinline, cold)) void copy_partial(void *to, const void *from, int bytes)
{
    memcpy(to, from, bytes);
}

INLINE void copy_lanes(void *to, const void *from, int n, int size)
{
    if (n == LANES)
        memcpy(to, from, (size_t)LANES * size);
    else
        copy_partial(to, from, n * size);
}

INLINE vu vu_load_bytes(const void *p, int bytes)
{
    vu whole, part = {0};

    if (bytes != VECTOR_BYTES) {
        copy_partial(&part, p, bytes);
        return part;
    }
    memcpy(&whole, p, sizeof whole);
    return whole;
}

#endif
