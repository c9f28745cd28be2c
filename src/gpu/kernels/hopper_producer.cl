/* Fills the stages: one thread that drives the copy engine, or, where that cannot read src,
 * PRODUCER_THREADS that gather it (hopper_gather.cl). */

typedef struct {
    int kd, kh, tap, chunk;
} Cursor;

/* Taps vary faster than channels, so that the taps find their part of src in L2. */
DEVICE Cursor first_step(const Gemm *g, Steps steps)
{
    const u32 taps = (u32)g->taps_w / STAGE_TAPS, depth = steps.high[0] - steps.low[0];
    const u32 rows = (u32)(steps.high[1] - steps.low[1]) / STAGE_ROWS;
    Cursor k = {steps.low[0], steps.low[1], 0, 0};

    if (SPLIT > 1) {
        k.tap = steps.first % taps * STAGE_TAPS;
        k.kh += steps.first / taps % rows * STAGE_ROWS;
        k.kd += steps.first / taps / rows % depth;
        k.chunk = steps.first / taps / rows / depth * STAGE_CHUNKS;
    }
    return k;
}

DEVICE void next_step(const Gemm *g, Steps steps, Cursor *k)
{
    if (FEED != FEED_ROWS) {
        if ((k->tap += STAGE_TAPS) < g->taps_w)
            return;
        k->tap = 0;
        if (AXES >= 2 && (k->kh += STAGE_ROWS) < steps.high[1])
            return;
        k->kh = steps.low[1];
        if (AXES == 3 && ++k->kd < steps.high[0])
            return;
        k->kd = steps.low[0];
    }
    k->chunk += STAGE_CHUNKS;
}

/* A step's weights are contiguous if it takes whole taps; otherwise each tap's are. */
DEVICE void copy_weights(const Gemm *g, const char *weights, Tile tile, Cursor k, u32 to,
                         u32 barrier)
{
    const int runs = WHOLE_TAPS ? 1 : STAGE_ROWS * STAGE_TAPS, bytes = STEP_COLUMNS / runs * 1024;
    const int tap = (k.kd * g->axis[1].kernel_size + k.kh) * g->taps_w + k.tap;

    UNROLL
    for (int block = 0; block < TILE_BLOCKS; block++) {
        const char *from = weights + 1024 * weights_chunk(g, tile.set, tile.channel / 64 + block,
                                                          tap * g->chunks + k.chunk);
        UNROLL
        for (int run = 0; run < runs; run++)
            copy_bytes(to + (block * runs + run) * bytes, from + (s64)run * g->chunks * 1024, bytes,
                       barrier);
    }
}

#if FEED != FEED_GATHER

/* A stage is src[position][chunk], swizzled. Paired blocks each fetch half of it for both. */
#define ROW_BYTES (STAGE_CHUNKS * 16)

DEVICE void produce(const Gemm *g, const Epilogue *e, Shared shared, const TensorMap *src_map,
                    const char *src, const char *weights, u32 thread)
{
    const int first_position = PAIRED ? BLOCK_ID % 2 * (SPAN / 2) : 0;
    Ring ring = {0, 1};

    if (thread >= 32 || !elect_lane())
        return;
    for (int index = FIRST_TILE; index < g->tile_count; index += TILE_STEP) {
        const Tile tile = tile_at(g, index);
        const Steps steps = steps_of(g, tile);
        const Point window = window_at(g, tile.position + first_position);
        const bool wants_weights = !RESIDENT || index == FIRST_TILE;
        Cursor k = first_step(g, steps);

        if (index == FIRST_TILE)
            await_inputs(shared);

        NO_UNROLL
        for (int step = 0; step < steps.count;
             step++, next_step(g, steps, &k), next_stage(shared, &ring)) {
            const u32 full = full_barrier(shared, ring.stage);
            const u32 to = shared.address + src_stage_at(ring) + first_position * ROW_BYTES;
            const int channel = tile.set * g->set_ic + k.chunk * CHUNK_ELEMENTS;

            await_barrier(empty_barrier(shared, ring.stage), ring.parity);
            arrive_expecting(full, SPAN * ROW_BYTES + (wants_weights ? WEIGHTS_BYTES : 0));
            if (FEED == FEED_ROWS)
                copy_rows(to, src_map, full, channel, tile.position + first_position);
            else
                copy_windows(to, src_map, full, channel, window, k.kd * g->axis[0].spacing,
                             k.kh * g->axis[1].spacing, k.tap * g->axis[2].spacing);
            if (wants_weights)
                copy_weights(g, weights, tile, k, weights_stage(shared, ring, step), full);
        }
    }

    /* This block must outlive the other's last arrivals on its barriers. */
    for (int i = 0; PAIRED && i < shared.stages; i++, next_stage(shared, &ring))
        await_barrier(empty_barrier(shared, ring.stage), ring.parity);
}

#endif
