/* What Hopper's producers and consumers agree on: the steps of a tile, and the ring of stages.
 *
 * A step covers STAGE_ROWS values of kh, STAGE_TAPS taps of W and STAGE_CHUNKS chunks. Its taps
 * share one run of SPAN positions in shared memory, each starting TAP_SHIFT positions after the one
 * before; the grid's rows are widened to make that so. */

#define TILE_BLOCKS (TEAM_GROUPS * GROUP_BLOCKS) /* of 64 channels */
#define CONSUMER_THREADS (128 * TEAM_GROUPS * TEAMS)
#define STEP_COLUMNS (STAGE_ROWS * STAGE_TAPS * STAGE_CHUNKS)
#define WEIGHTS_BYTES (TILE_BLOCKS * STEP_COLUMNS * 1024)
#define CLUSTER (PAIRED ? 2 : SPLIT)

/* Shared memory is the barriers, the consumers' buffers and border tables, the partial sums, the
 * stages of src and the stages of weights; if those are RESIDENT, one for each step. The number of
 * stages is an argument, so that more problems share a kernel. */
typedef struct {
    u32 stages, weights_at, is_sibling;
} Pipeline;

typedef struct {
    uint4 *memory;
    u32 address, stages, weights_at, is_sibling;
} Shared;

/* A sibling has the inputs of the launch ahead, and can start only once that one has seen them
 * ready. So it waits for nothing, but must not end first: the launch behind waits for it alone. */
DEVICE void await_inputs(Shared shared)
{
    if (shared.is_sibling)
        admit_next_launch();
    else
        await_previous_launch();
}

DEVICE u32 full_barrier(Shared shared, int stage)
{
    return shared.address + 16 + 16 * stage;
}

DEVICE u32 empty_barrier(Shared shared, int stage)
{
    return full_barrier(shared, stage) + 8;
}

#define SUMS_BARRIER_AT 0

typedef struct {
    u32 stage, parity;
} Ring;

DEVICE void next_stage(Shared shared, Ring *ring)
{
    if (++ring->stage == shared.stages) {
        ring->stage = 0;
        ring->parity ^= 1;
    }
}

DEVICE void skip_stages(Shared shared, Ring *ring, int count)
{
    NO_UNROLL
    for (ring->stage += count; ring->stage >= shared.stages; ring->stage -= shared.stages)
        ring->parity ^= 1;
}

DEVICE u32 src_stage_at(Ring ring)
{
    return SRC_AT + ring.stage * SRC_STAGE_BYTES;
}

DEVICE u32 weights_stage(Shared shared, Ring ring, int step)
{
    return shared.address + shared.weights_at + (RESIDENT ? step : ring.stage) * WEIGHTS_BYTES;
}

/* The taps that a tile takes on D and H, and this block's share of the steps over them. */
typedef struct {
    int low[2], high[2];
    int first, count;
} Steps;

DEVICE Steps steps_of(const Gemm *g, Tile tile)
{
    Steps steps;
    const Point top = window_at(g, tile.position);
    const Point bottom = window_at(g, min(tile.position + TILE_PIXELS, g->positions) - 1);
    bool ordered = SKIPS_PADDING && top.batch == bottom.batch;

    UNROLL
    for (int i = 0; i < 2; i++) {
        const Axis a = g->axis[i];
        int low = 0, high = i >= 3 - AXES ? a.kernel_size : 1;
        /* Drops the taps that fall in padding for the whole tile, but keeps one. */
        while (ordered && high - low > 1 && bottom.axis[i] + low * a.spacing < 0)
            low++;
        while (ordered && high - low > 1 && top.axis[i] + (high - 1) * a.spacing >= a.in)
            high--;
        ordered = ordered && top.axis[i] == bottom.axis[i];
        steps.low[i] = low;
        steps.high[i] = high;
    }

    const u32 all = (steps.high[0] - steps.low[0]) *
                    ((u32)(steps.high[1] - steps.low[1]) / STAGE_ROWS) *
                    ((u32)g->taps_w / STAGE_TAPS) * ((u32)g->chunks / STAGE_CHUNKS);
    const u32 rank = (u32)BLOCK_ID % SPLIT;
    steps.first = all * rank / SPLIT;
    steps.count = all * (rank + 1) / SPLIT - steps.first;
    return steps;
}

/* A zero point in the range of src's type can be what gatherers pad with, which leaves no borders.
 */
DEVICE bool pads_with_zero_point(u32 zero_point)
{
    return PADS_WITH_ZERO_POINT && (int)zero_point == bits_to_int(SRC_TYPE, zero_point);
}

/* A block takes every (BLOCK_COUNT / SPLIT)-th tile. */
#define FIRST_TILE ((int)((u32)BLOCK_ID / SPLIT))
#define TILE_STEP ((int)((u32)BLOCK_COUNT / SPLIT))
