/* Copies a tensor, changing its layout and type. Finding an element costs more than moving it, so a
 * thread takes a run of them along the last dimension here, CHUNK at a time. Neighbouring threads
 * differ in the dimension before it, or else their runs interleave. */

enum { SRC, DST, SRC_SCALE, DST_SCALE, SRC_ZERO_POINT, DST_ZERO_POINT, OPERAND_COUNT };

typedef struct {
    s64 stride[MAX_DIMS];
    /* Crossing into each next `group_channels` of the channel dimension adds `group_jump`. */
    s64 group_channels, group_jump;
    s64 offset; /* in bytes; a host scalar's bits instead */
} Operand;

typedef struct {
    s64 items, run, channel_dim, dims[MAX_DIMS];
    s64 runs, run_step, element_step; /* along the last dimension */
    Divisor divisors[MAX_DIMS];       /* of an item's number, if that is NARROW */
    Operand operand[OPERAND_COUNT];
} ReorderArgs;

/* Takes a dimension off an item's number. Dividing in 64 bits would take most of the time. */
DEVICE s64 take_dim(const ReorderArgs *a, s64 *rest, int dim)
{
    if (!NARROW)
        return take(rest, dim < MAX_DIMS - 1 ? a->dims[dim] : a->runs);

    int narrow = (int)*rest;
    const u32 remainder = peel(&narrow, a->divisors[dim]);
    *rest = narrow;
    return remainder;
}

DEVICE s64 locate(const ReorderArgs *a, int which, const s64 *at)
{
    s64 index = 0, channel = 0;
    UNROLL
    for (int i = 0; i < MAX_DIMS; i++) {
        index += at[i] * a->operand[which].stride[i];
        channel = i == a->channel_dim ? at[i] : channel;
    }
    if (GROUPED && which <= DST && a->operand[which].group_jump)
        index += channel / a->operand[which].group_channels * a->operand[which].group_jump;
    return index;
}

DEVICE u32 fetch(const ReorderArgs *a, int which, int type, GLOBAL const char *handle,
                 const s64 *at)
{
    if (HOST_SCALARS >> which & 1)
        return (u32)a->operand[which].offset;
    return load_bits(type, handle + a->operand[which].offset, locate(a, which, at));
}

#define FETCH(which, handle) fetch(&a, which, which##_TYPE, handle, at)
#define FETCH_FLOAT(which, handle) bits_to_float(which##_TYPE, FETCH(which, handle))
#define QUANTIZES (SRC_SCALE_TYPE || DST_SCALE_TYPE || SRC_ZERO_POINT_TYPE || DST_ZERO_POINT_TYPE)

KERNEL(THREADS, 1)
reorder(GLOBAL const char *src, GLOBAL char *dst, GLOBAL const char *src_scale,
        GLOBAL const char *dst_scale, GLOBAL const char *src_zero_point,
        GLOBAL const char *dst_zero_point, const ReorderArgs args)
{
    const ReorderArgs a = args;
    const int last = MAX_DIMS - 1;

    await_previous_launch();
    FOR_EACH_ITEM (item, a.items) {
        s64 rest = item, at[MAX_DIMS];
        at[last - 1] = take_dim(&a, &rest, last - 1);
        s64 first = take_dim(&a, &rest, last) * a.run_step;
        UNROLL
        for (int i = last - 2; i >= 0; i--)
            at[i] = take_dim(&a, &rest, i);

        NO_UNROLL
        for (int done = 0; done < a.run; done += CHUNK, first += CHUNK * a.element_step) {
            u32 bits[CHUNK];
            UNROLL
            for (int i = 0; i < CHUNK; i++) {
                at[last] = first + i * a.element_step;
                bits[i] = at[last] < a.dims[last] ? FETCH(SRC, src) : 0u;
            }
            UNROLL
            for (int i = 0; i < CHUNK; i++) {
                at[last] = first + i * a.element_step;
                if (at[last] >= a.dims[last])
                    continue;
                if (QUANTIZES || SRC_TYPE != DST_TYPE) {
                    float x = bits_to_float(SRC_TYPE, bits[i]);
                    if (SRC_ZERO_POINT_TYPE != UNDEF)
                        x -= FETCH_FLOAT(SRC_ZERO_POINT, src_zero_point);
                    if (SRC_SCALE_TYPE != UNDEF)
                        x *= FETCH_FLOAT(SRC_SCALE, src_scale);
                    if (DST_SCALE_TYPE != UNDEF)
                        x /= FETCH_FLOAT(DST_SCALE, dst_scale);
                    if (DST_ZERO_POINT_TYPE != UNDEF)
                        x += FETCH_FLOAT(DST_ZERO_POINT, dst_zero_point);
                    bits[i] = float_to_bits(DST_TYPE, x);
                }
                store_bits(DST_TYPE, dst + a.operand[DST].offset, locate(&a, DST, at), bits[i]);
            }
        }
    }
}
