/* A producer's share of one stage, where the copy engine cannot read src. A stage is
 * src[kh][chunk][position]: planes of SPAN chunks. Lanes run along the positions, each taking runs
 * of SRC_RUN. */

#define PLANES (STAGE_ROWS * STAGE_CHUNKS)
#define SPAN_THREADS (SPAN / SRC_RUN < PRODUCER_THREADS ? SPAN / SRC_RUN : PRODUCER_THREADS)
#define PLANE_THREADS (PRODUCER_THREADS / SPAN_THREADS)
#define THREAD_RUNS (SPAN / SRC_RUN / SPAN_THREADS)
#define THREAD_PLANES ((PLANES + PLANE_THREADS - 1) / PLANE_THREADS)

/* One run of positions in each of a thread's planes, on its way. */
typedef struct {
    Gathered chunks[THREAD_PLANES];
    u32 mask; /* 0 if what was loaded stands for padding */
} Run;

DEVICE u32 run_position(u32 thread, int run)
{
    return (thread % SPAN_THREADS + run * SPAN_THREADS) * SRC_RUN;
}

DEVICE u32 plane_of(u32 thread, int index)
{
    return (PLANE_THREADS > 1 ? thread / SPAN_THREADS : 0) + index * PLANE_THREADS;
}

DEVICE bool has_plane(u32 thread, int index)
{
    return (index + 1) * PLANE_THREADS <= PLANES || plane_of(thread, index) < PLANES;
}

DEVICE Column column_of(Cursor k, u32 plane)
{
    const Column column = {KERNEL_D > 1 ? k.kd : 0,
                           (KERNEL_H > STAGE_ROWS ? k.kh : 0) +
                               (STAGE_ROWS > 1 ? (int)(plane / STAGE_CHUNKS) : 0),
                           TAPS_W > STAGE_TAPS ? k.tap : 0,
                           (CHUNKS > STAGE_CHUNKS ? k.chunk : 0) + (int)(plane % STAGE_CHUNKS)};
    return column;
}

/* With channels first a thread's loads differ only in the channel, so one address and one test
 * serve them all. In padding it reads src's first element instead. */
DEVICE void load_by_channel(const Gemm *g, const char *src, Window window, Cursor k, u32 thread,
                            Run *run)
{
    const Column column = column_of(k, plane_of(thread, 0));
    const int first = column.chunk * CHUNK_ELEMENTS;
    const char *at;
    const bool inside = locate_piece(g, window, column, 0, &at);

    const s64 pitch = inside ? g->src.channel * PIECE_BYTES : 0;

    run->mask = inside || SRC_RUN > 1 ? ~0u : 0u;
    at = inside ? at : src;
    UNROLL
    for (int i = 0; i < THREAD_PLANES * PIECES; i++) {
        const int channel = i / PIECES * PLANE_THREADS * PIECES + i % PIECES;
        Vector *piece = &run->chunks[i / PIECES].piece[i % PIECES];
        *piece = zero_vector();
        if (has_plane(thread, i / PIECES) &&
            (SET_IC == CHUNKS * PIECES || first + channel < SET_IC))
            *piece = load_vector(SRC_RUN * PIECE_BYTES, at);
        at += i % PIECES < PIECES - 1 ? pitch : pitch * ((PLANE_THREADS - 1) * PIECES + 1);
    }
}

DEVICE void load_run(const Gemm *g, const char *src, Window window, Cursor k, u32 thread,
                     u32 padding, Run *run)
{
    if (BY_CHANNEL) {
        load_by_channel(g, src, window, k, thread, run);
        return;
    }
    run->mask = ~0u;
    UNROLL
    for (int i = 0; i < THREAD_PLANES; i++)
        run->chunks[i] = gather_chunk(g, window, column_of(k, plane_of(thread, i)),
                                      has_plane(thread, i), padding);
}

/* The chunk of one pixel, from pieces that each hold SRC_RUN pixels of 16 bits. */
DEVICE Vector pick_pixel(const Gathered *chunk, int pixel, u32 twist)
{
    const int word = pixel / 2;
    Vector v;

    UNROLL
    for (int i = 0; i < 4; i++) {
        const Vector a = chunk->piece[2 * i % PIECES], b = chunk->piece[(2 * i + 1) % PIECES];
        v.word[i] = __byte_perm(twist & 2 ? a.word[word ^ 1] : a.word[word],
                                twist & 2 ? b.word[word ^ 1] : b.word[word],
                                (pixel ^ twist) & 1 ? 0x7632 : 0x5410);
    }
    return v;
}

/* Lanes put a run's pixels down in different orders, which spreads them over the banks. */
DEVICE void put_run(const Run *run, uint4 *stage, u32 position, u32 thread)
{
    const u32 twist = thread / (8 / SRC_RUN) % SRC_RUN;

    UNROLL
    for (int i = 0; i < THREAD_PLANES * SRC_RUN; i++) {
        const int index = i / SRC_RUN, pixel = i % SRC_RUN;
        Vector v = SRC_RUN > 1 ? pick_pixel(&run->chunks[index], pixel, twist)
                               : round_for_matrix_units(SRC_TYPE, join_pieces(&run->chunks[index]));
        UNROLL
        for (int j = 0; j < 4; j++)
            v.word[j] &= run->mask;
        if (has_plane(thread, index))
            stage[plane_of(thread, index) * SPAN + position + (pixel ^ twist)] = from_vector(v);
    }
}

DEVICE void produce(const Gemm *g, const Epilogue *e, Shared shared, const TensorMap *src_map,
                    const char *src, const char *weights, u32 thread)
{
    Ring ring = {0, 1};
    u32 padding = 0;

    for (int index = FIRST_TILE; index < g->tile_count; index += TILE_STEP) {
        const Tile tile = tile_at(g, index);
        const Steps steps = steps_of(g, tile);
        Cursor k = first_step(g, steps);
        Window windows[THREAD_RUNS];

        UNROLL
        for (int i = 0; i < THREAD_RUNS; i++)
            windows[i] = open_window(g, src, tile.set, tile.position + run_position(thread, i));
        if (index == FIRST_TILE) {
            await_inputs(shared);
            if (pads_with_zero_point(share_factor(e)))
                padding = share_factor(e) & 0xffu;
        }

        NO_UNROLL
        for (int step = 0; step < steps.count;
             step++, next_step(g, steps, &k), next_stage(shared, &ring)) {
            const u32 full = full_barrier(shared, ring.stage);
            Run runs[THREAD_RUNS];

            await_barrier(empty_barrier(shared, ring.stage), ring.parity);
            if (thread < 32 && elect_lane()) {
                const bool wants_weights = !RESIDENT || index == FIRST_TILE;
                arrive_expecting(full, wants_weights ? WEIGHTS_BYTES : 0);
                if (wants_weights)
                    copy_weights(g, weights, tile, k, weights_stage(shared, ring, step), full);
            }
            UNROLL
            for (int i = 0; i < THREAD_RUNS; i++)
                load_run(g, src, windows[i], k, thread, padding, &runs[i]);
            UNROLL
            for (int i = 0; i < THREAD_RUNS; i++)
                put_run(&runs[i], shared.memory + src_stage_at(ring) / 16, run_position(thread, i),
                        thread);
            fence_async();
            __syncwarp();
            if (thread % 32 == 0)
                arrive(full);
        }
    }
}
