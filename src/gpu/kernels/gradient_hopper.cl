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

/* Where a consumer's sums lie in the tile. */
DEVICE u32 row_slab_of(u32 warp)
{
    return warp / 4 % ROW_SLABS;
}

DEVICE u32 first_slab_of(u32 warp)
{
    return warp / 4 / ROW_SLABS * GROUP_SLABS;
}

DEVICE void multiply(float acc[BLOCKS * 32], Tile tile, u32 shared, u32 warp)
{
    u32 stage = 0, parity = 0, previous = 0;
    int step = 0;

    await_previous_launch();
    NO_UNROLL
    do {
        const u32 from = shared + stage * STAGE_BYTES;
        await_barrier(FULL(shared, stage), parity);
        multiply_stage(acc, from + row_slab_of(warp) * DST_SLAB_BYTES,
                       from + SRC_START + first_slab_of(warp) * SRC_SLAB_BYTES, step > 0);
        AWAIT_WGMMA(1);
        if (step > 0 && THREAD_ID % 32 == 0)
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
}

/* The sums take the stages' place, as [consumer][row][column], and leave it in whole rows. */
#define SUMS_PITCH (BLOCKS * 64 + 8)         /* spreads a fragment over all banks */
#define PASSES ((8 + CLUSTER - 1) / CLUSTER) /* over 8 rows each */

DEVICE void stage_sums(const float acc[BLOCKS * 32], float *staged, u32 warp)
{
    const u32 lane = (u32)THREAD_ID % 32;

    staged += (warp * 16 + lane / 4) * SUMS_PITCH + lane % 4 * 2;
    UNROLL
    for (int i = 0; i < BLOCKS * 32; i += 2)
        *(float2 *)(staged + i / 2 % 2 * 8 * SUMS_PITCH + i / 4 * 8) =
            make_float2(acc[i], acc[i + 1]);
}

/* The blocks of a cluster take the passes by turns. A thread has four neighbouring columns in each
 * 64 of its row. */
DEVICE u32 row_of_pass(int pass)
{
    return (pass * CLUSTER + (u32)BLOCK_ID % CLUSTER) * 8 + (u32)THREAD_ID % 128 / 16;
}

DEVICE uint4 *quad_at(uint4 *staged, u32 warp, int pass, int block)
{
    return staged + (warp / 4 * 64 + min(row_of_pass(pass), 63u)) * (SUMS_PITCH / 4) + block * 16 +
           (u32)THREAD_ID % 16;
}

/* Adds up this block's rows over the cluster, in the order of its ranks and in place. */
DEVICE void reduce_in_cluster(uint4 *staged, u32 warp)
{
    Vector sums[PASSES * BLOCKS];

    UNROLL
    for (int i = 0; i < PASSES * BLOCKS; i++) {
        const u32 quad = shared_address(quad_at(staged, warp, i / BLOCKS, i % BLOCKS));
        UNROLL
        for (int rank = 0; rank < CLUSTER && row_of_pass(i / BLOCKS) < 64; rank++) {
            const Vector v = load_in_cluster(in_block(quad, rank));
            UNROLL
            for (int j = 0; j < 4; j++)
                sums[i].word[j] = rank ? __float_as_uint(__uint_as_float(sums[i].word[j]) +
                                                         __uint_as_float(v.word[j]))
                                       : v.word[j];
        }
    }
    UNROLL
    for (int i = 0; i < PASSES * BLOCKS; i++) {
        if (row_of_pass(i / BLOCKS) < 64)
            *quad_at(staged, warp, i / BLOCKS, i % BLOCKS) = from_vector(sums[i]);
    }
}

DEVICE void store_tile(const Gradient *g, Tile tile, Divisor channel_slabs, uint4 *staged,
                       char *sums, u32 warp)
{
    const int first_row = (tile.row * ROW_SLABS + row_slab_of(warp)) * 64;
    Line rows[PASSES];

    UNROLL
    for (int pass = 0; pass < PASSES; pass++)
        rows[pass] = row_line(g, tile.set,
                              row_of_pass(pass) < 64 ? first_row + row_of_pass(pass) : g->set_oc);
    UNROLL
    for (int block = 0; block < BLOCKS; block++) {
        const Slab slab = src_slab(tile, channel_slabs, first_slab_of(warp) + block / SHIFTS);
        float4 x[PASSES];

        UNROLL
        for (int pass = 0; pass < PASSES; pass++)
            x[pass] = *(const float4 *)quad_at(staged, warp, pass, block);
        UNROLL
        for (int i = 0; i < 4; i += STORE_WIDTH) {
            const Line column = column_line(g, slab.tap + block % SHIFTS,
                                            slab.channel + (u32)THREAD_ID % 16 * 4 + i);
            UNROLL
            for (int pass = 0; pass < PASSES; pass++) {
                const float quad[] = {x[pass].x, x[pass].y, x[pass].z, x[pass].w};
                store_sums(sums, rows[pass], column, quad + i);
            }
        }
    }
}

DEVICE void consume(const Gradient *g, Tile tile, Divisor channel_slabs, uint4 *memory, char *sums,
                    u32 warp)
{
    float acc[BLOCKS * 32];

    multiply(acc, tile, shared_address(memory), warp);
    sync_threads(1, CONSUMERS * 128);
    stage_sums(acc, (float *)memory, warp);
    if (CLUSTER == 1) {
        sync_threads(1, CONSUMERS * 128);
    } else {
        meet_cluster();
        reduce_in_cluster(memory, warp);
        meet_cluster(); /* a block must outlive the others' reads */
    }
    store_tile(g, tile, channel_slabs, memory, sums, warp);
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
    if (warp < CONSUMERS * 4) {
        consume(&g, tile, channel_slabs, memory, ADDRESS(sums) + tile.part * g.part_bytes, warp);
    } else {
        if (elect_lane())
            produce(&g, tile, channel_slabs, shared, &src_map, &dst_map);
        __syncwarp();
        for (int i = 0; CLUSTER > 1 && i < 2; i++)
            meet_cluster();
    }
}
