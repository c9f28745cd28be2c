/* Backward-weights on Hopper. The copy engine brings slabs, each 64 channels of a run of pixels
 * with a row of 128 bytes per pixel, which wgmma reads transposed. A stage is ROW_SLABS of dst,
 * then COLUMN_GROUPS * GROUP_SLABS of src. Each consumer warpgroup multiplies one of dst's by
 * GROUP_SLABS of src's.
 *
 * With SHIFTS > 1, a slab of src serves that many neighbouring taps of W, each starting SPACING_W
 * rows further on. It is longer by that halo, and so is each row of dst, with zeros. */

#define STAGE_PIXELS 64
#define ROW_BYTES 128
#define CONSUMERS (ROW_SLABS * COLUMN_GROUPS)
#define SRC_SLABS (COLUMN_GROUPS * GROUP_SLABS)
#define BLOCKS (GROUP_SLABS * SHIFTS) /* of 64 columns, in one consumer */

#define DST_SLAB_BYTES (STAGE_PIXELS * ROW_BYTES)
#define SRC_COPY_BYTES ((STAGE_PIXELS + (SHIFTS - 1) * SPACING_W) * ROW_BYTES)
#define SRC_SLAB_BYTES ((SRC_COPY_BYTES + 1023) / 1024 * 1024)
#define SRC_START (ROW_SLABS * DST_SLAB_BYTES)
#define STAGE_BYTES (SRC_START + SRC_SLABS * SRC_SLAB_BYTES)

#define FULL(shared, stage) ((shared) + STAGES * STAGE_BYTES + 16 * (stage))
#define EMPTY(shared, stage) (FULL(shared, stage) + 8)

typedef struct {
    int tap, channel; /* the first of each */
} Slab;

DEVICE Slab src_slab(Tile tile, Divisor channel_slabs, int index)
{
    int taps = tile.column * SRC_SLABS + index;
    const int channel = peel(&taps, channel_slabs) * 64;
    const Slab slab = {taps * SHIFTS, channel};
    return slab;
}

/* A slab outside the matrix is fetched from its start instead, and never stored. */
DEVICE void produce(const Gradient *g, Tile tile, Divisor channel_slabs, u32 shared,
                    const TensorMap *src_map, const TensorMap *dst_map)
{
    int channels[SRC_SLABS];
    Point offsets[SRC_SLABS];
    u32 stage = 0, parity = 1;

    UNROLL
    for (int i = 0; i < SRC_SLABS; i++) {
        const Slab slab = src_slab(tile, channel_slabs, i);
        channels[i] = tile.set * g->set_ic.value + slab.channel;
        offsets[i] = tap_at(g, slab.tap < g->tap_count ? slab.tap : 0);
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++)
            offsets[i].axis[a] *= g->axis[a].spacing;
    }
    await_previous_launch();
    NO_UNROLL
    for (int step = 0; step < tile.steps; step++) {
        const Point output = output_at(g, (tile.first_step + step) * STAGE_PIXELS);
        const Point window = window_of(g, output);
        const u32 to = shared + stage * STAGE_BYTES, full = FULL(shared, stage);

        await_barrier(EMPTY(shared, stage), parity);
        arrive_expecting(full, SRC_START + SRC_SLABS * SRC_COPY_BYTES);
        UNROLL
        for (int i = 0; i < ROW_SLABS; i++) {
            const int row = (tile.row * ROW_SLABS + i) * 64;
            copy_windows(to + i * DST_SLAB_BYTES, dst_map, full,
                         tile.set * g->set_oc + (row < g->set_oc ? row : 0), output, 0, 0, 0);
        }
        UNROLL
        for (int i = 0; i < SRC_SLABS; i++)
            copy_windows(to + SRC_START + i * SRC_SLAB_BYTES, src_map, full, channels[i], window,
                         offsets[i].axis[0], offsets[i].axis[1], offsets[i].axis[2]);
        if (++stage == STAGES) {
            stage = 0;
            parity ^= 1;
        }
    }
}

/* In a transposed operand, the descriptor's first distance leads to the next 64 channels, and the
 * second to the next 8 pixels. */
DEVICE void multiply_stage(float acc[BLOCKS * 32], u32 dst_slab, u32 src_slabs, bool accumulate)
{
    const u32 next_block = SHIFTS > 1 ? SPACING_W * ROW_BYTES : SRC_SLAB_BYTES;
    const u64 a = describe_operand(dst_slab, DST_SLAB_BYTES, 8 * ROW_BYTES, ROW_BYTES);
    const u64 b = describe_operand(src_slabs, next_block, 8 * ROW_BYTES, ROW_BYTES);

    begin_wgmma();
    UNROLL
    for (int k = 0; k < STAGE_PIXELS; k += 16)
        WGMMA(acc, advance_operand(a, k * ROW_BYTES), advance_operand(b, k * ROW_BYTES),
              k > 0 || accumulate);
    commit_wgmma();
}

DEVICE void consume(const Gradient *g, Tile tile, Divisor channel_slabs, u32 shared, char *sums,
                    u32 warp)
{
    const u32 lane = (u32)THREAD_ID % 32, row_slab = warp / 4 % ROW_SLABS;
    const u32 first_slab = warp / 4 / ROW_SLABS * GROUP_SLABS;
    float acc[BLOCKS * 32];
    u32 stage = 0, parity = 0, previous = 0;
    int step = 0;

    await_previous_launch();
    NO_UNROLL
    do {
        const u32 from = shared + stage * STAGE_BYTES;
        await_barrier(FULL(shared, stage), parity);
        multiply_stage(acc, from + row_slab * DST_SLAB_BYTES,
                       from + SRC_START + first_slab * SRC_SLAB_BYTES, step > 0);
        AWAIT_WGMMA(1);
        if (step > 0 && lane == 0)
            arrive(EMPTY(shared, previous));
        previous = stage;
        if (++stage == STAGES) {
            stage = 0;
            parity ^= 1;
        }
    } while (++step < tile.steps);
    AWAIT_WGMMA(0);
    /* Keeps the compiler from reading the sums before that wait. */
    UNROLL
    for (int i = 0; i < BLOCKS * 32; i++)
        asm volatile("" : "+f"(acc[i])::"memory");

    const int row = (tile.row * ROW_SLABS + row_slab) * 64 + warp % 4 * 16 + lane / 4;
    const Line rows[2] = {row_line(g, tile.set, row), row_line(g, tile.set, row + 8)};
    UNROLL
    for (int block = 0; block < BLOCKS; block++) {
        const Slab slab = src_slab(tile, channel_slabs, first_slab + block / SHIFTS);
        UNROLL
        for (int j = 0; j < 16; j += STORE_WIDTH) {
            const Line column = column_line(g, slab.tap + block % SHIFTS,
                                            slab.channel + j / 2 * 8 + lane % 4 * 2 + j % 2);
            store_sums(sums, rows[0], column, &acc[block * 32 + j / 2 * 4 + j % 2]);
            store_sums(sums, rows[1], column, &acc[block * 32 + j / 2 * 4 + j % 2 + 2]);
        }
    }
}

KERNEL(CONSUMERS * 128 + 32, 1)
gradient_hopper(const __grid_constant__ TensorMap src_map,
                const __grid_constant__ TensorMap dst_map, const Gradient gradient,
                const Divisor channel_slabs, BUFFER(src), BUFFER(dst), BUFFER(sums))
{
    SHARED(memory, STAGES * (STAGE_BYTES + 16));
    const Gradient g = gradient;
    const Tile tile = tile_of_block(&g);
    const u32 shared = shared_address(memory);
    /* The shuffle tells the compiler that a warp agrees on it. */
    const u32 warp = __shfl_sync(~0u, (u32)THREAD_ID / 32, 0);

    if (THREAD_ID < STAGES) {
        init_barrier(FULL(shared, THREAD_ID), 1);
        init_barrier(EMPTY(shared, THREAD_ID), CONSUMERS * 4);
    } else if (THREAD_ID == CONSUMERS * 128) {
        prefetch_map(&src_map);
        prefetch_map(&dst_map);
    }
    fence_async();
    __syncthreads();
    if (warp < CONSUMERS * 4)
        consume(&g, tile, channel_slabs, shared, ADDRESS(sums) + tile.split * g.split_bytes, warp);
    else if (elect_lane())
        produce(&g, tile, channel_slabs, shared, &src_map, &dst_map);
}
