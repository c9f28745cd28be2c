/* Backward-weights from patches, for layers that are no good matrix product. A block takes
 * TILE_CHANNELS of dst and one value of kd, over every so many tiles. The file before this one says
 * what a patch of src is, multiplies, and stores the block's partial sums. */

KERNEL(THREADS, BLOCKS_PER_UNIT)
gradient_patches(const Tiling tiling, BUFFER(src), BUFFER(dst), BUFFER(sums))
{
    SHARED(shared, SHARED_BYTES);
    LOCAL uint4 *const src_patch = shared + LINES * RUN * DST_PITCH;
    const Tiling t = tiling;
    const Patch src_shape = {PATCH_H, PATCH_W,    SRC_CHANNELS,      SRC_PITCH_BYTES,
                             2,       SRC_VECTOR, SRC_CHANNELS_FIRST};
    const Patch dst_shape = {TILE_H, TILE_W, TILE_CHANNELS, DST_PITCH * 16, 2, 8, false};
    int block = BLOCK_ID;
    const int first = peel(&block, t.channel_tiles) * TILE_CHANNELS, kd = (u32)block % KERNEL_D;
    const int splits = (u32)divide(BLOCK_COUNT, t.channel_tiles) / KERNEL_D;
    const int src_first = DEPTHWISE ? first : 0;
    Sums sums = {{{{0.0f}}}};

    await_previous_launch();
    NO_UNROLL
    for (int index = (u32)block / KERNEL_D; index < t.tile_count; index += splits) {
        const Tile tile = tile_at(&t, index);
        const int depth = tile.axis[0] * STRIDE_D + kd * SPACING_D - t.pad[0];
        const bool meets = (u32)depth < (u32)t.in[0];

        if (meets) {
            fetch_patch(dst_shape,
                        plane_at(ADDRESS(dst) + first * 2, TYPE, t.dst, t.out, tile.batch,
                                 tile.axis[0], t.channels - first),
                        tile.axis[1], tile.axis[2], shared);
            fetch_patch(src_shape,
                        plane_at(ADDRESS(src) + src_first * 2, TYPE, t.src, t.in, tile.batch, depth,
                                 DEPTHWISE ? t.channels - first : SRC_CHANNELS),
                        tile.axis[1] * STRIDE_H - t.pad[1], tile.axis[2] * STRIDE_W - t.pad[2],
                        src_patch);
        }
        await_patches();
        if (meets)
            multiply_patches(&sums, src_patch, shared);
        BARRIER();
    }
    store_sums(&sums, ADDRESS(sums), (s64)block * KERNEL_H * KERNEL_W, first, t.channels);
}
