/* Where a single weight lies, in strided weights or in a form of gpu/weights.h. Its type there is
 * STORED_TYPE. */

typedef struct {
    s64 group, oc, ic, axis[3];
    s64 merge, fold, rows_in_group, blocks, row_chunks;
} WeightsView;

DEVICE s64 weight_index(WeightsView v, s64 group, s64 oc, s64 ic, s64 kd, s64 kh, s64 kw)
{
    if (!GEMM_FORM)
        return group * v.group + oc * v.oc + ic * v.ic + kd * v.axis[0] + kh * v.axis[1] +
               kw * v.axis[2];

    /* Rows and columns fit 32 bits here. */
    const u32 in_chunk = 16 / SIZE_OF(STORED_TYPE);
    const u32 set = (u32)group / (u32)v.merge, member = (u32)group % (u32)v.merge;
    const u32 tap = (u32)kw / (u32)v.fold, folded = (u32)kw % (u32)v.fold;
    const u32 channel = (u32)(member * v.rows_in_group + oc);
    const u32 row =
        IS_INTEGER(STORED_TYPE) ? channel / 16 * 16 + channel % 2 * 8 + channel % 16 / 2 : channel;
    const u32 column = (u32)(kd * v.axis[0] + kh * v.axis[1] + tap * v.axis[2] +
                             (folded * v.merge + member) * v.group + ic);
    const s64 chunk = (set * v.blocks + row / 64) * v.row_chunks + column / in_chunk;
    return (chunk * 64 + row % 64) * in_chunk + column % in_chunk;
}
