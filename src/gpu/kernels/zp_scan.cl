/* The steps around the precompute convolution, as common/zero_points.h defines them. */

#ifdef ZERO_POINT_TYPE

KERNEL(THREADS, 1) zp_pixel(BUFFER(zero_points), BUFFER(dst), const s64 channels)
{
    const s64 c = (s64)BLOCK_ID * THREADS + THREAD_ID;
    GLOBAL u8 *pixel = (GLOBAL u8 *)ADDRESS(dst);
    u32 value = 1;

    if (c >= channels)
        return;
    if (BATCH > 1)
        value = load_bits(ZERO_POINT_TYPE, ADDRESS(zero_points), c);
    if (IS_SIGNED_BYTE)
        value = (u32)(s32)(s8)value;
    for (int n = 0; n < BATCH; n++)
        pixel[n * channels + c] = (u8)(value >> 8 * n);
}

#else

typedef struct {
    s64 lines, kernel_size, step, stride, channels, taps, batch, gap, gathers;
} ScanArgs;

/* Entry i of the table before any scan. */
DEVICE u32 gather(const ScanArgs *a, GLOBAL const u32 *sums, s64 i)
{
    const s64 output = a->taps - 1 - i / a->channels;
    u32 sum = 0;

    for (int n = 0; n < a->batch; n++)
        sum += sums[(n * a->taps + output) * a->channels + i % a->channels] << 8 * n;
    return sum;
}

/* Scans one axis, with a thread for each line along it. The first launch also gathers. */
KERNEL(THREADS, 1) zp_scan(BUFFER(src), BUFFER(dst), const ScanArgs args)
{
    const ScanArgs a = args;
    const s64 line = (s64)BLOCK_ID * THREADS + THREAD_ID;
    GLOBAL u32 *table = (GLOBAL u32 *)(ADDRESS(dst) + a.gap);

    if (a.gathers && line < a.gap)
        ADDRESS(dst)[line] = 0;
    if (line >= a.lines)
        return;
    for (s64 k = a.kernel_size - 1; k >= 0; k--) {
        const s64 i = (line / a.stride * a.kernel_size + k) * a.stride + line % a.stride;
        const u32 own = a.gathers ? gather(&a, (GLOBAL const u32 *)ADDRESS(src), i) : table[i];

        table[i] = own + (k + a.step < a.kernel_size ? table[i + a.step * a.stride] : 0);
    }
}

#endif
