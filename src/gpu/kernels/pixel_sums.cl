/* For a weights zero point: sums[pixel][group] = sum over the group's channels of (x - zx), at
 * every pixel of src, modulo 2^32. */

typedef struct {
    Strides src;
    s64 items, groups, ic, in[3];
} PixelSums;

KERNEL(THREADS, 1) pixel_sums(BUFFER(src), BUFFER(sums), const PixelSums a, EPILOGUE_PARAMS)
{
    OPEN_EPILOGUE(e);
    const s64 item = (s64)BLOCK_ID * THREADS + THREAD_ID, group = item % a.groups;
    s64 pixel = item / a.groups, index = group * a.src.group;
    u32 sum = 0;

    UNROLL
    for (int i = 2; i >= 0; i--) {
        index += pixel % a.in[i] * a.src.axis[i];
        pixel /= a.in[i];
    }
    index += pixel * a.src.batch;

    await_previous_launch();
    if (item >= a.items)
        return;
    for (s64 c = 0; c < a.ic; c += VECTOR) {
        const Vector v = load_vector(VECTOR, ADDRESS(src) + index + c * a.src.channel);
        UNROLL
        for (int i = 0; i < VECTOR; i++)
            sum += (u32)bits_to_int(SRC_TYPE, vector_bits(SRC_TYPE, v, i)) -
                   (u32)src_zero_point(e, group * a.ic + c + i);
    }
    ((GLOBAL u32 *)ADDRESS(sums))[item] = sum;
}
