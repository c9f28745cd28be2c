/* For kernels whose threads work alone, on any number of items. */

#define FOR_EACH_ITEM(item, count)                                                                 \
    for (s64 item = (s64)BLOCK_ID * THREADS + THREAD_ID; item < (count);                           \
         item += (s64)BLOCK_COUNT * THREADS)

/* Returns n % size, and leaves n / size in n. */
DEVICE s64 take(s64 *n, s64 size)
{
    const s64 quotient = (s64)((u64)*n / (u64)size), remainder = *n - quotient * size;
    *n = quotient;
    return remainder;
}
