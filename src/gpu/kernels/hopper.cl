/* Hopper's main loop. Producers fill a ring of stages, and consumer warpgroups multiply them with
 * wgmma. A team of TEAM_GROUPS warpgroups shares a tile, each taking GROUP_BLOCKS blocks of its
 * channels. Two TEAMS take tiles by turns, so that one's epilogue hides behind the other's
 * products.
 *
 * A cluster either is PAIRED, on neighbouring channels of the same pixels, or SPLITs one tile's
 * reduction. */

#define ACC_COUNT (TILE_PIXELS / 2)

/* Named barriers; 0 is __syncthreads'. */
#define TURN_BARRIER(team) (1 + (team))
#define GROUP_BARRIER(group) (3 + (group))

DEVICE u64 describe_src(u32 stage)
{
    if (FEED != FEED_GATHER)
        return describe_operand(stage, 16, 8 * STAGE_CHUNKS * 16, STAGE_CHUNKS * 16);
    /* With one chunk to a tap, an instruction takes two taps. */
    return describe_operand(stage, 16 * (STAGE_CHUNKS == 1 ? TAP_SHIFT : SPAN), 128, 0);
}

DEVICE u32 src_offset(int column)
{
    const int chunk = column % STAGE_CHUNKS, row = column / STAGE_CHUNKS / STAGE_TAPS;
    const int shift = column / STAGE_CHUNKS % STAGE_TAPS * TAP_SHIFT;

    if (FEED == FEED_GATHER)
        return 16 * ((row * STAGE_CHUNKS + chunk) * SPAN + shift);
    return 16 * (shift * STAGE_CHUNKS + chunk);
}

DEVICE void multiply_stage(acc_t acc[GROUP_BLOCKS][ACC_COUNT], u32 weights, u32 src,
                           bool accumulate)
{
    const u64 a = describe_operand(weights, 1024, 128, 0), b = describe_src(src);

    begin_wgmma();
    UNROLL
    for (int column = 0; column < STEP_COLUMNS; column += 2) {
        UNROLL
        for (int block = 0; block < GROUP_BLOCKS; block++)
            WGMMA(acc[block], advance_operand(a, (block * STEP_COLUMNS + column) * 1024),
                  advance_operand(b, src_offset(column)), column > 0 || accumulate);
    }
    commit_wgmma();
}

DEVICE void release_stage(Shared shared, u32 stage, u32 lane)
{
    if (PAIRED && lane < 2)
        arrive_in_block(empty_barrier(shared, stage), lane);
    else if (!PAIRED && lane == 0)
        arrive(empty_barrier(shared, stage));
}

/* Keeps the compiler from moving the accumulators' uses across a wait for wgmma. */
DEVICE void pin(acc_t acc[GROUP_BLOCKS][ACC_COUNT])
{
    UNROLL
    for (int i = 0; i < GROUP_BLOCKS * ACC_COUNT; i++)
        asm volatile("" : ACC(acc[i / ACC_COUNT][i % ACC_COUNT])::"memory");
}

#define OWN_FRAGMENTS (OWN_PIXELS / 8)

/* Block r of the cluster finishes the r-th run of OWN_PIXELS. Every block sends it that part of its
 * sums, and it adds them in the order of their ranks, into the start of acc. Returns whether this
 * block has such a run. Partial sums are [rank][channel block][fragment][thread]. */
DEVICE bool reduce_in_cluster(acc_t acc[GROUP_BLOCKS][ACC_COUNT], Shared shared, u32 first_block,
                              u32 thread)
{
    const u32 rank = (u32)BLOCK_ID % SPLIT, per_rank = TILE_BLOCKS * OWN_FRAGMENTS * 128;
    const u32 mine = SUMS_AT / 16 + first_block * OWN_FRAGMENTS * 128 + thread;

    UNROLL
    for (int owner = 0; owner < TILE_PIXELS / OWN_PIXELS; owner++) {
        const u32 there = in_block(shared.address, owner);
        UNROLL
        for (int i = 0; i < GROUP_BLOCKS * OWN_FRAGMENTS; i++) {
            const acc_t *x =
                acc[i / OWN_FRAGMENTS] + 4 * (owner * OWN_FRAGMENTS + i % OWN_FRAGMENTS);
            send(there + 16 * (mine + rank * per_rank + i * 128), there + SUMS_BARRIER_AT,
                 acc_to_bits(x[0]), acc_to_bits(x[1]), acc_to_bits(x[2]), acc_to_bits(x[3]));
        }
    }
    if (rank >= TILE_PIXELS / OWN_PIXELS)
        return false;

    await_barrier(shared.address + SUMS_BARRIER_AT, 0);
    UNROLL
    for (int i = 0; i < GROUP_BLOCKS * OWN_FRAGMENTS; i++) {
        acc_t *x = acc[i / OWN_FRAGMENTS] + 4 * (i % OWN_FRAGMENTS);
        UNROLL
        for (int from = 0; from < SPLIT; from++) {
            const Vector part = to_vector(shared.memory[mine + from * per_rank + i * 128]);
            UNROLL
            for (int j = 0; j < 4; j++)
                x[j] = from ? add_acc(x[j], bits_to_acc(part.word[j])) : bits_to_acc(part.word[j]);
        }
    }
    return true;
}

DEVICE void consume(const Gemm *g, const Epilogue *e, const ZeroPoints *z, Shared shared,
                    const TensorMap *dst_map, char *dst, u32 group)
{
    const u32 thread = (u32)THREAD_ID % 128, team = TEAMS > 1 ? group / TEAM_GROUPS : 0;
    const u32 first_block = group % TEAM_GROUPS * GROUP_BLOCKS;
    Output out = {dst_map,
                  dst,
                  shared.memory + (BUFFERS_AT + group * 2 * BUFFER_BYTES) / 16,
                  (int)GROUP_BARRIER(group),
                  thread,
                  0};
    Ring ring = {0, 0};
    u32 turn = 0;
    OpenBlock blocks[GROUP_BLOCKS];
    int opened = -1; /* their tile's first channel, over all sets */

    for (int index = FIRST_TILE; index < g->tile_count; index += TILE_STEP, turn++) {
        const Tile tile = tile_at(g, index);
        const int count = steps_of(g, tile).count;
        if (turn % TEAMS != team) {
            skip_stages(shared, &ring, count);
            continue;
        }

        const int channel = tile.channel + 64 * first_block;
        const int position = tile.position + (u32)BLOCK_ID % SPLIT * OWN_PIXELS;
        const bool opens = opened != tile.set * g->set_oc + tile.channel;
        BlockWriter writers[GROUP_BLOCKS];
        acc_t acc[GROUP_BLOCKS][ACC_COUNT];
        u32 previous = 0;
#if CLASSES
        BorderTable *borders = (BorderTable *)(shared.memory + BORDERS_AT / 16) + group;
        Corners corners;
        EarlyShares early = {};

        if (!PADS_WITH_ZERO_POINT)
            list_classes(g, z, borders, position, thread);
#endif
        if (opens) {
            if (turn < TEAMS)
                await_inputs(shared);
            opened = tile.set * g->set_oc + tile.channel;
            UNROLL
            for (int i = 0; i < GROUP_BLOCKS; i++)
                blocks[i] = open_block(g, e, z, tile.set, channel + 64 * i, thread);
        }
#if CLASSES
        const bool has_borders = !pads_with_zero_point(blocks[0].share_factor);

        if (PADS_WITH_ZERO_POINT && has_borders)
            list_classes(g, z, borders, position, thread);
        if (opens && has_borders) {
            fetch_corners(g, z, tile.set, channel, thread, &corners);
            if (!LISTS_LATE)
                list_shares(&corners, blocks[0].share_factor, borders, thread);
        }
#endif

#if HAS_RESIDUAL
        fetch_residual(g, e, &out, tile.set, channel, position);
#endif

        if (TEAMS > 1 && turn > 0)
            sync_threads(TURN_BARRIER(team), CONSUMER_THREADS);
        int step = 0;
        NO_UNROLL
        do {
            await_barrier(full_barrier(shared, ring.stage), ring.parity);
            multiply_stage(acc,
                           weights_stage(shared, ring, step) + first_block * STEP_COLUMNS * 1024,
                           shared.address + src_stage_at(ring), step > 0);
            if (step > 0) {
                AWAIT_WGMMA(1);
                release_stage(shared, previous, thread % 32);
            }
            previous = ring.stage;
            next_stage(shared, &ring);
#if CLASSES
            if (LISTS_LATE && opens && step == 0)
                list_shares(hold_corners(&corners), blocks[0].share_factor, borders, thread);
#endif
        } while (++step < count);
        if (TEAMS > 1 && index + TILE_STEP < g->tile_count)
            signal_threads(TURN_BARRIER(1 - team), CONSUMER_THREADS);
#if CLASSES
        if (has_borders) {
            sync_threads(out.barrier, 128);
            look_up_early(borders, thread, &early);
        }
#endif
        UNROLL
        for (int i = 0; i < GROUP_BLOCKS; i++)
            writers[i] = settle_block(blocks[i]);
        if (HAS_RESIDUAL) {
            AWAIT_COPIES(0);
            sync_threads(out.barrier, 128);
        }
        AWAIT_WGMMA(0);
        pin(acc);
        release_stage(shared, previous, thread % 32);

        if (SPLIT > 1 && !reduce_in_cluster(acc, shared, first_block, thread))
            return;
        UNROLL
        for (int i = 0; i < GROUP_BLOCKS; i++) {
#if CLASSES
            subtract_shares(borders, &early, writers[i].interior_shares, i, thread, acc[i]);
#endif
            store_block(g, e, &writers[i], &out, acc[i], position);
        }
    }
    if (STORE == STORE_BULK)
        AWAIT_STORES(0);
}

DEVICE void init_barriers(Shared shared, u32 warp)
{
    if (warp == 0 && elect_lane()) {
        NO_UNROLL
        for (int stage = 0; stage < shared.stages; stage++)
            init_barrier(full_barrier(shared, stage),
                         FEED == FEED_GATHER ? 1 + PRODUCER_THREADS / 32 : 1);
    } else if (warp == 1 && elect_lane()) {
        NO_UNROLL
        for (int stage = 0; stage < shared.stages; stage++)
            init_barrier(empty_barrier(shared, stage), 4 * TEAM_GROUPS * (PAIRED ? 2 : 1));
    } else if (SPLIT > 1 && warp == 2 && elect_lane()) {
        init_barrier(shared.address + SUMS_BARRIER_AT, 1);
    }
    fence_async();
    __syncthreads();
    if (SPLIT > 1 && warp == 2 && elect_lane())
        arrive_expecting(shared.address + SUMS_BARRIER_AT, SPLIT * TILE_CHANNELS * OWN_PIXELS * 4);
    if (CLUSTER > 1)
        sync_cluster();
}

KERNEL(CONSUMER_THREADS + PRODUCER_THREADS, BLOCKS_PER_UNIT)
hopper(const __grid_constant__ TensorMap src_map, const __grid_constant__ TensorMap dst_map,
       const Pipeline pipeline, ZERO_POINT_PARAMS BUFFER(src), BUFFER(weights), BUFFER(dst),
       const Gemm gemm, EPILOGUE_PARAMS)
{
    SHARED(memory, 0);
    OPEN_EPILOGUE(e);
    OPEN_ZERO_POINTS(z);
    const Gemm g = gemm;
    const Shared shared = {memory, shared_address(memory), pipeline.stages, pipeline.weights_at,
                           pipeline.is_sibling};
    /* The shuffle tells the compiler that a warp agrees on it. */
    const u32 warp = __shfl_sync(~0u, (u32)THREAD_ID / 32, 0), group = warp / 4;

    if (FEED != FEED_GATHER && warp == CONSUMER_THREADS / 32 && elect_lane())
        prefetch_map(&src_map);
    if (STORE == STORE_BULK && warp == 3 && elect_lane())
        prefetch_map(&dst_map);
    init_barriers(shared, warp);

    if (group >= CONSUMER_THREADS / 128) {
        if (MOVES_REGISTERS)
            SHRINK_REGISTERS(40);
        produce(&g, e, shared, &src_map, ADDRESS(src), ADDRESS(weights),
                THREAD_ID - CONSUMER_THREADS);
    } else {
        if (MOVES_REGISTERS)
            GROW_REGISTERS(232);
        consume(&g, e, z, shared, &dst_map, ADDRESS(dst), group);
        if (shared.is_sibling && BLOCK_ID == BLOCK_COUNT - 1)
            await_previous_launch();
    }
}
