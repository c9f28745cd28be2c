/* The portable main loop: one tile per block, STAGES deep in shared memory. With ASYNC, copies go
 * there by cp.async; otherwise they wait in registers while the stage before is multiplied.
 * A small tile keeps more warps busy by giving each of SLICES of them a part of every stage. */

#define THREADS STORE_THREADS
#define PIXEL_WARPS (TILE_PIXELS / (8 * B_FRAGMENTS))
#define SLICE_WARPS (THREADS / 32 / SLICES)
#define SLICE_CHUNKS (STAGE_CHUNKS / SLICES)
#define ROW_CHUNKS (KERNEL_D * KERNEL_H * TAPS_W * CHUNKS)
#define STEPS ((ROW_CHUNKS + STAGE_CHUNKS - 1) / STAGE_CHUNKS)

/* A stage is weights[chunk][channel], then src[pixel][chunk] with a chunk of padding per pixel. */
#define SRC_PITCH (STAGE_CHUNKS + 1)
#define WEIGHTS_SIZE (STAGE_CHUNKS * TILE_CHANNELS)
#define STAGE_SIZE (WEIGHTS_SIZE + TILE_PIXELS * SRC_PITCH)

#define WEIGHTS_ITEMS ((WEIGHTS_SIZE + THREADS - 1) / THREADS)
#define SRC_ITEMS (TILE_PIXELS * STAGE_CHUNKS / THREADS)
#define SRC_ASYNC (ASYNC && PIECE_BYTES >= 4)

/* Neighbouring threads read neighbouring bytes of src. */
DEVICE int item_pixel(u32 thread, int item)
{
    if (SRC_CHANNELS_LAST && FOLD == 1)
        return thread / STAGE_CHUNKS + item * (THREADS / STAGE_CHUNKS);
    return thread % TILE_PIXELS + item * THREADS % TILE_PIXELS;
}

DEVICE int item_chunk(u32 thread, int item)
{
    if (SRC_CHANNELS_LAST && FOLD == 1)
        return thread % STAGE_CHUNKS;
    return thread / TILE_PIXELS + item * THREADS / TILE_PIXELS;
}

DEVICE Column column_at(u32 chunk)
{
    const u32 tap = chunk / CHUNKS, row = tap / TAPS_W;
    const Column k = {(int)(row / KERNEL_H), (int)(row % KERNEL_H), (int)(tap % TAPS_W),
                      (int)(chunk % CHUNKS)};
    return k;
}

DEVICE bool in_row(int chunk)
{
    return ROW_CHUNKS % STAGE_CHUNKS == 0 || chunk < ROW_CHUNKS;
}

typedef struct {
    u32 thread;
    GLOBAL const uint4 *weights[WEIGHTS_ITEMS];
    Window windows[SRC_ITEMS];
    Vector held_weights[WEIGHTS_ITEMS];
    Gathered held_src[SRC_ITEMS];
} Loader;

DEVICE void open_loader(Loader *l, const Gemm *g, Tile tile, GLOBAL const char *src,
                        GLOBAL const char *weights)
{
    l->thread = THREAD_ID;
    UNROLL
    for (int i = 0; i < WEIGHTS_ITEMS; i++) {
        const u32 item = l->thread + i * THREADS, channel = tile.channel + item % TILE_CHANNELS;
        l->weights[i] = (GLOBAL const uint4 *)weights +
                        weights_chunk(g, tile.set, channel / 64, item / TILE_CHANNELS) * 64 +
                        channel % 64;
    }
    UNROLL
    for (int i = 0; i < SRC_ITEMS; i++)
        l->windows[i] = open_window(g, src, tile.set, tile.position + item_pixel(l->thread, i));
}

DEVICE LOCAL uint4 *src_slot(LOCAL uint4 *stage, u32 thread, int item)
{
    return stage + WEIGHTS_SIZE + item_pixel(thread, item) * SRC_PITCH + item_chunk(thread, item);
}

DEVICE void start_loads(Loader *l, const Gemm *g, int step, LOCAL uint4 *stage)
{
    UNROLL
    for (int i = 0; i < WEIGHTS_ITEMS; i++) {
        const u32 item = l->thread + i * THREADS;
        const bool wanted = in_row(step * STAGE_CHUNKS + item / TILE_CHANNELS);
        GLOBAL const char *at =
            (GLOBAL const char *)(l->weights[i] + (s64)step * STAGE_CHUNKS * 64);
        if (WEIGHTS_SIZE < THREADS && item >= WEIGHTS_SIZE)
            continue;
        if (ASYNC)
            copy_async(16, (LOCAL char *)(stage + item), at, wanted);
        else
            l->held_weights[i] = wanted ? load_vector(16, at) : zero_vector();
    }
    UNROLL
    for (int i = 0; i < SRC_ITEMS; i++) {
        const int chunk = step * STAGE_CHUNKS + item_chunk(l->thread, i);
        if (!SRC_ASYNC)
            l->held_src[i] = gather_chunk(g, l->windows[i], column_at(chunk), in_row(chunk), 0);
        UNROLL
        for (int piece = 0; SRC_ASYNC && piece < PIECES; piece++) {
            GLOBAL const char *at;
            const bool inside = locate_piece(g, l->windows[i], column_at(chunk), piece, &at);
            copy_async(PIECE_BYTES,
                       (LOCAL char *)src_slot(stage, l->thread, i) + piece * PIECE_BYTES, at,
                       inside & in_row(chunk));
        }
    }
}

DEVICE void finish_loads(const Loader *l, LOCAL uint4 *stage)
{
    UNROLL
    for (int i = 0; i < WEIGHTS_ITEMS; i++) {
        if (!ASYNC && (WEIGHTS_SIZE >= THREADS || l->thread < WEIGHTS_SIZE))
            stage[l->thread + i * THREADS] = from_vector(l->held_weights[i]);
    }
    UNROLL
    for (int i = 0; i < SRC_ITEMS; i++) {
        if (!SRC_ASYNC)
            *src_slot(stage, l->thread, i) = from_vector(join_pieces(&l->held_src[i]));
    }
}

KERNEL(THREADS, BLOCKS_PER_UNIT)
igemm(ZERO_POINT_PARAMS BUFFER(src), BUFFER(weights), BUFFER(dst), const Gemm gemm, EPILOGUE_PARAMS)
{
    SHARED(shared, SHARED_BYTES);
    OPEN_EPILOGUE(e);
    OPEN_ZERO_POINTS(z);
    const Gemm g = gemm;
    const Tile tile = tile_at(&g, BLOCK_ID);
    const u32 lane = (u32)THREAD_ID % 32, warp = (u32)THREAD_ID / 32 % SLICE_WARPS;
    const u32 slice = SLICES > 1 ? (u32)THREAD_ID / 32 / SLICE_WARPS : 0;
    const int warp_channel = warp / PIXEL_WARPS * 16 * A_FRAGMENTS;
    const int warp_pixel = warp % PIXEL_WARPS * 8 * B_FRAGMENTS;
    acc_t acc[A_FRAGMENTS][B_FRAGMENTS][4] = {{{0}}};
    Loader loader;

    open_loader(&loader, &g, tile, ADDRESS(src), ADDRESS(weights));
    await_previous_launch();
    NO_UNROLL
    for (int step = 0; step < STAGES - 1; step++) {
        if (step < STEPS) {
            start_loads(&loader, &g, step, shared + step * STAGE_SIZE);
            finish_loads(&loader, shared + step * STAGE_SIZE);
        }
        commit_copies();
    }

    int reading = 0, filling = STAGES - 1;
    NO_UNROLL
    for (int step = 0; step < STEPS; step++) {
        const bool more = step + STAGES - 1 < STEPS;
        AWAIT_COPIES(STAGES - 2);
        BARRIER();
        if (more)
            start_loads(&loader, &g, step + STAGES - 1, shared + filling * STAGE_SIZE);
        commit_copies();
        UNROLL_STEPS
        for (int i = 0; i < SLICE_CHUNKS; i += STEP_CHUNKS) {
            const int chunk = slice * SLICE_CHUNKS + i;
            LOCAL const uint4 *stage = shared + reading * STAGE_SIZE;
            const Panel a = {stage + chunk * TILE_CHANNELS + warp_channel, 1, TILE_CHANNELS};
            const Panel b = {stage + WEIGHTS_SIZE + warp_pixel * SRC_PITCH + chunk, SRC_PITCH, 1};
            matrix_step(acc, a, b, lane);
        }
        if (more)
            finish_loads(&loader, shared + filling * STAGE_SIZE);
        filling = reading;
        reading = reading + 1 == STAGES ? 0 : reading + 1;
    }

    const Writer writer = open_writer(&g, e, z, tile.set, tile.channel, THREAD_ID);
    BARRIER();
    UNROLL
    for (int i = 0; i < A_FRAGMENTS; i++) {
        UNROLL
        for (int j = 0; j < B_FRAGMENTS; j++)
            stage_fragment((LOCAL u32 *)shared, warp_channel + 16 * i,
                           slice * TILE_PIXELS + warp_pixel + 8 * j, lane, acc[i][j]);
    }
    BARRIER();
    NO_UNROLL
    for (int pixel = 0; pixel < TILE_PIXELS; pixel += PIXEL_THREADS)
        write_staged(&g, e, &writer, ADDRESS(dst), (LOCAL const u32 *)shared + pixel * STAGE_PITCH,
                     tile.position + pixel, min(PIXEL_THREADS, TILE_PIXELS));
}
