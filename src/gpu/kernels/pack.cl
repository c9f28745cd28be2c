/* Packs strided weights into a form of gpu/weights.h. Each thread writes one chunk, so that every
 * byte is written, padding too. */

typedef struct {
    s64 chunk_count, groups, oc, ic, kw;
    WeightsView from, to;
} PackArgs;

#define IN_CHUNK (16 / SIZE_OF(STORED_TYPE))

/* The index in the source of what belongs at element `e` of `chunk`, or -1 for padding. */
DEVICE s64 source_index(const PackArgs *a, s64 chunk, int e)
{
    const WeightsView to = a->to;
    s64 group, oc = 0;
    u32 column, ic = 0, folded = 0;

    if (GEMM_FORM) {
        const s64 block = chunk / 64 / to.row_chunks;
        const u32 row = (u32)(block % to.blocks * 64 + chunk % 64);
        const u32 channel =
            IS_INTEGER(STORED_TYPE) ? row / 16 * 16 + row % 8 * 2 + row / 8 % 2 : row;
        const u32 member = channel / (u32)a->oc;
        column = (u32)(chunk / 64 % to.row_chunks) * IN_CHUNK + e;
        const u32 in_tap = column % (u32)to.axis[2], width = (u32)(to.merge * a->ic);
        folded = in_tap / width;
        if (member >= to.merge || folded >= to.fold || in_tap % width / (u32)a->ic != member)
            return -1;
        group = block / to.blocks * to.merge + member;
        oc = channel % (u32)a->oc;
        ic = in_tap % (u32)a->ic;
    } else {
        column = (u32)chunk * IN_CHUNK + e;
        group = column % (u32)to.axis[2];
    }
    const u32 kd = column / (u32)to.axis[0], kh = column % (u32)to.axis[0] / (u32)to.axis[1];
    const u32 kw = column % (u32)to.axis[1] / (u32)to.axis[2] * (u32)to.fold + folded;
    if (group >= a->groups || kw >= a->kw)
        return -1;
    return group * a->from.group + oc * a->from.oc + ic * a->from.ic + kd * a->from.axis[0] +
           kh * a->from.axis[1] + kw * a->from.axis[2];
}

/* By way of the packed descriptor's type, which may be narrower than the stored one. */
DEVICE u32 convert(u32 bits)
{
    if (FROM_TYPE != TO_TYPE)
        bits = float_to_bits(TO_TYPE, bits_to_float(FROM_TYPE, bits));
    if (TO_TYPE != STORED_TYPE)
        bits = float_to_bits(STORED_TYPE, bits_to_float(TO_TYPE, bits));
    return STORES_TF32 ? round_to_tf32(bits) : bits;
}

KERNEL(THREADS, 1) pack(BUFFER(src), BUFFER(dst), const PackArgs args)
{
    const PackArgs a = args;
    const s64 chunk = (s64)BLOCK_ID * THREADS + THREAD_ID;
    Vector v = zero_vector();

    await_previous_launch();
    if (chunk >= a.chunk_count)
        return;
    UNROLL
    for (int e = 0; e < IN_CHUNK; e++) {
        const s64 index = source_index(&a, chunk, e);
        if (index >= 0)
            v.word[e * 4 / IN_CHUNK] |= convert(load_bits(FROM_TYPE, ADDRESS(src), index))
                                        << (e * SIZE_OF(STORED_TYPE) % 4 * 8);
    }
    store_vector(16, ADDRESS(dst) + chunk * 16, v);
}
