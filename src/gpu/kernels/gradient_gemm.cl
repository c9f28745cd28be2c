/* The portable main loop of backward-weights, for any layout. A stage holds 32 pixels of dst and of
 * the gathered src. Each thread fetches one pixel of each, and every fourth chunk of its row. */

#define THREADS 128
#define STAGE_PIXELS 32
#define IN_CHUNK (16 / SIZE_OF(TYPE))
#define COLUMN_WARPS (TILE_COLUMNS / (8 * B_FRAGMENTS))
#define OUTSIDE (-(1 << 30))

/* Operands. The functions below fold to the one that they are given. */
enum { DST, SRC };

#define ROW_CHUNKS(which) (((which) == SRC ? TILE_COLUMNS : TILE_ROWS) / IN_CHUNK)
#define PITCH(which) (ROW_CHUNKS(which) + 1) /* odd, so that 8 rows cover all banks */
#define START(which) ((which) == SRC ? STAGE_PIXELS * PITCH(DST) : 0)
#define STAGE_SIZE (STAGE_PIXELS * (PITCH(DST) + PITCH(SRC)))

/* A chunk is read in pieces: as many neighbouring channels as the layout lets one load take. */
#define PIECE(which) ((which) == SRC ? SRC_VECTOR : DST_VECTOR)
#define PIECE_BYTES(which) (PIECE(which) * SIZE_OF(TYPE))
#define CHUNK_PIECES(which) (IN_CHUNK / PIECE(which))
#define PIECES(which) (ROW_CHUNKS(which) / 4 * CHUNK_PIECES(which))
#define MOST_PIECES (PIECES(SRC) > PIECES(DST) ? PIECES(SRC) : PIECES(DST))
#define IS_ASYNC(which) (ASYNC && PIECE_BYTES(which) >= 4)

typedef struct {
    GLOBAL const char *base;
    int pixel, slot; /* in the stage */
    struct {
        int index, axis[3]; /* from the pixel's first element */
    } piece[MOST_PIECES];
    Vector held[MOST_PIECES];
} Loader;

/* Counts elements from the start of the tile's row. */
DEVICE int piece_element(int which, const Loader *l, int piece)
{
    return (l->slot + piece / CHUNK_PIECES(which) * 4) * IN_CHUNK +
           piece % CHUNK_PIECES(which) * PIECE(which);
}

DEVICE void open_loader(int which, Loader *l, const Gradient *g, Tile tile,
                        GLOBAL const char *tensor)
{
    const TensorStrides s = which == SRC ? g->src : g->dst;
    const u32 thread = THREAD_ID;

    /* Neighbouring threads read neighbouring bytes. Those that write shared memory together take
     * rows 4 apart, which lie in different banks. */
    const bool along_channels = which == SRC ? SRC_ALONG_CHANNELS : DST_ALONG_CHANNELS;
    l->pixel = along_channels ? thread / 32 * 8 + thread / 8 % 4 + (thread & 4) : thread % 32;
    l->slot = along_channels ? thread % 4 : thread / 32;
    l->base = tensor + (s64)tile.set * g->merge * s.group * SIZE_OF(TYPE);

    UNROLL
    for (int i = 0; i < PIECES(which); i++) {
        int tap = 0, member = tile.row * TILE_ROWS + piece_element(which, l, i);
        bool inside = member < g->set_oc;
        if (which == SRC) {
            tap = tile.column * TILE_COLUMNS + piece_element(which, l, i);
            member = peel(&tap, g->set_ic);
            inside = tap < g->tap_count;
        }
        const Point k = tap_at(g, tap);
        const u32 channel = MERGED ? peel(&member, which == SRC ? g->ic : g->oc) : member;
        u32 index = channel * s.channel + (MERGED ? (u32)member * (u32)s.group : 0);
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++) {
            l->piece[i].axis[a] = which == SRC ? k.axis[a] * g->axis[a].spacing : 0;
            index += l->piece[i].axis[a] * s.axis[a];
        }
        l->piece[i].index = (int)index;
        if (!inside)
            l->piece[i].axis[2] = OUTSIDE;
    }
}

DEVICE LOCAL uint4 *staged_chunk(int which, const Loader *l, LOCAL uint4 *stage, int chunk)
{
    return stage + START(which) + l->pixel * PITCH(which) + l->slot + 4 * chunk;
}

DEVICE void start_loads(int which, Loader *l, const Gradient *g, int step, LOCAL uint4 *stage)
{
    const TensorStrides s = which == SRC ? g->src : g->dst;
    const int pixel = step * STAGE_PIXELS + l->pixel;
    Point at = which == SRC ? window_of(g, output_at(g, pixel)) : output_at(g, pixel);
    int index = 0;

    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++)
        index += at.axis[a] * s.axis[a];
    GLOBAL const char *origin = l->base + (at.batch * s.batch + index) * SIZE_OF(TYPE);
    if (pixel >= g->pixels)
        at.axis[2] = OUTSIDE;

    UNROLL
    for (int i = 0; i < PIECES(which); i++) {
        GLOBAL const char *from = origin + (s64)l->piece[i].index * SIZE_OF(TYPE);
        bool inside = which == SRC || at.axis[2] + l->piece[i].axis[2] >= 0;
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++)
            if (which == SRC)
                inside &= (u32)(at.axis[a] + l->piece[i].axis[a]) < (u32)g->axis[a].in;

        if (IS_ASYNC(which)) {
            copy_async(PIECE_BYTES(which),
                       (LOCAL char *)staged_chunk(which, l, stage, i / CHUNK_PIECES(which)) +
                           i % CHUNK_PIECES(which) * PIECE_BYTES(which),
                       from, inside);
        } else {
            l->held[i] = zero_vector();
            if (inside)
                l->held[i] = load_vector(PIECE_BYTES(which), from);
        }
    }
}

/* Joins the pieces only now, so that nothing has waited for a load before. */
DEVICE void finish_loads(int which, const Loader *l, LOCAL uint4 *stage)
{
    if (IS_ASYNC(which))
        return;
    UNROLL
    for (int chunk = 0; chunk < ROW_CHUNKS(which) / 4; chunk++) {
        Vector v = zero_vector();
        UNROLL
        for (int byte = 0; byte < 16; byte += PIECE_BYTES(which) < 4 ? 2 : 4) {
            const Vector piece = l->held[chunk * CHUNK_PIECES(which) + byte / PIECE_BYTES(which)];
            v.word[byte / 4] += piece.word[byte % PIECE_BYTES(which) / 4] << (byte % 4 * 8);
        }
        *staged_chunk(which, l, stage, chunk) = from_vector(v);
    }
}

DEVICE void store_tile(const Gradient *g, Tile tile, GLOBAL char *sums, int row, int column,
                       float acc[A_FRAGMENTS][B_FRAGMENTS][4])
{
    Line rows[2 * A_FRAGMENTS];
    UNROLL
    for (int i = 0; i < 2 * A_FRAGMENTS; i++)
        rows[i] = row_line(g, tile.set, tile.row * TILE_ROWS + row + 8 * i);
    UNROLL
    for (int j = 0; j < 2 * B_FRAGMENTS; j += STORE_WIDTH) {
        int tap = tile.column * TILE_COLUMNS + column + j / 2 * 8 + j % 2;
        const int channel = peel(&tap, g->set_ic);
        const Line line = column_line(g, tap, channel);
        UNROLL
        for (int i = 0; i < 2 * A_FRAGMENTS; i++)
            store_sums(sums, rows[i], line, &acc[i / 2][j / 2][i % 2 * 2 + j % 2]);
    }
}

KERNEL(THREADS, BLOCKS_PER_UNIT)
gradient_gemm(const Gradient gradient, BUFFER(src), BUFFER(dst), BUFFER(sums))
{
    SHARED(shared, STAGES * STAGE_SIZE * 16);
    const Gradient g = gradient;
    const Tile tile = tile_of_block(&g);
    const u32 lane = (u32)THREAD_ID % 32, warp = (u32)THREAD_ID / 32;
    const int warp_row = warp / COLUMN_WARPS * 16 * A_FRAGMENTS;
    const int warp_column = warp % COLUMN_WARPS * 8 * B_FRAGMENTS;
    float acc[A_FRAGMENTS][B_FRAGMENTS][4] = {{{0.0f}}};
    Loader src, dst;

    open_loader(SRC, &src, &g, tile, ADDRESS(src));
    open_loader(DST, &dst, &g, tile, ADDRESS(dst));
    await_previous_launch();

    /* The first STAGES - 1 rounds only load. */
    int filling = 0;
    NO_UNROLL
    for (int step = 1 - STAGES; step < tile.steps; step++) {
        const int ahead = step + STAGES - 1, reading = filling + 1 == STAGES ? 0 : filling + 1;
        LOCAL uint4 *const to = shared + filling * STAGE_SIZE;
        LOCAL const uint4 *const from = shared + reading * STAGE_SIZE;

        AWAIT_COPIES(STAGES - 2);
        BARRIER();
        if (ahead < tile.steps) {
            start_loads(DST, &dst, &g, tile.first_step + ahead, to);
            start_loads(SRC, &src, &g, tile.first_step + ahead, to);
        }
        commit_copies();
        if (step >= 0) {
            UNROLL_STEPS
            for (int k = 0; k < STAGE_PIXELS; k += STEP_PIXELS)
                gradient_step(acc, from + k * PITCH(DST) + warp_row / IN_CHUNK, PITCH(DST),
                              from + START(SRC) + k * PITCH(SRC) + warp_column / IN_CHUNK,
                              PITCH(SRC), lane);
        }
        if (ahead < tile.steps) {
            finish_loads(DST, &dst, to);
            finish_loads(SRC, &src, to);
        }
        filling = reading;
    }
    store_tile(&g, tile, ADDRESS(sums) + tile.part * g.part_bytes, warp_row + lane / 4,
               warp_column + lane % 4 * 2, acc);
}
