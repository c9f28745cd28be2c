/* Reads chunks of the src matrix with ordinary loads, from any layout. */

#define SET_IC (MERGE * GROUP_IC)
#define PIECES (CHUNK_ELEMENTS / SRC_VECTOR)
#define PIECE_BYTES (SRC_VECTOR * SIZE_OF(SRC_TYPE))

typedef struct {
    GLOBAL const char *origin; /* of the first tap, which may lie outside src */
    int axis[3];
} Window;

DEVICE Window open_window(const Gemm *g, GLOBAL const char *src, int set, int position)
{
    const Point at = window_at(g, position);
    s64 index = at.batch * g->src.batch + (s64)set * MERGE * g->src.group;
    Window window;

    UNROLL
    for (int i = 0; i < 3; i++) {
        index += at.axis[i] * g->src.axis[i];
        window.axis[i] = at.axis[i];
    }
    window.origin = src + index * SIZE_OF(SRC_TYPE);
    if (at.batch >= g->batch)
        window.axis[2] = -(1 << 30);
    return window;
}

/* One chunk of a row of the weights. */
typedef struct {
    int kd, kh, tap, chunk;
} Column;

/* A chunk is read in PIECES vectors. Returns whether this one is data, and not zero. */
DEVICE bool locate_piece(const Gemm *g, Window window, Column k, int piece, GLOBAL const char **at)
{
    const u32 element = k.chunk * CHUNK_ELEMENTS + piece * SRC_VECTOR;
    const u32 folded = FOLD > 1 ? element / SET_IC : 0, channel = element - folded * SET_IC;
    const int d = k.kd * SPACING_D, h = k.kh * SPACING_H, w = (k.tap * FOLD + folded) * SPACING_W;
    int index = d * (int)g->src.axis[0] + h * (int)g->src.axis[1] + w * SRC_STRIDE_W;

    if (SRC_SPLITS_GROUPS)
        index += channel / GROUP_IC * (int)g->src.group;
    index += (SRC_SPLITS_GROUPS ? channel % GROUP_IC : channel) *
             (SRC_CHANNELS_LAST ? 1 : (int)g->src.channel);
    *at = window.origin + (s64)index * SIZE_OF(SRC_TYPE);

    const bool padded_tap = FOLD * SET_IC != CHUNKS * CHUNK_ELEMENTS;
    return (!padded_tap || element < FOLD * SET_IC) &
           (AXES < 3 || (u32)(window.axis[0] + d) < (u32)g->axis[0].in) &
           (AXES < 2 || (u32)(window.axis[1] + h) < (u32)g->axis[1].in) &
           ((u32)(window.axis[2] + w) < (u32)g->axis[2].in);
}

/* A chunk on its way. Its pieces are joined only when it is put down, so that nothing waits for a
 * load until then. */
typedef struct {
    Vector piece[PIECES];
} Gathered;

/* Every byte of the padding is `padding`. */
DEVICE Gathered gather_chunk(const Gemm *g, Window window, Column k, bool wanted, u32 padding)
{
    Gathered chunk;
    UNROLL
    for (int i = 0; i < PIECES; i++) {
        GLOBAL const char *at;
        chunk.piece[i] = zero_vector();
        UNROLL
        for (int j = 0; j * 4 < PIECE_BYTES; j++)
            chunk.piece[i].word[j] = padding * (0x01010101u >> 8 * (4 - min(PIECE_BYTES, 4)));
        if (locate_piece(g, window, k, i, &at) & wanted)
            chunk.piece[i] = load_vector(PIECE_BYTES, at);
    }
    return chunk;
}

DEVICE Vector join_pieces(const Gathered *chunk)
{
    Vector v = zero_vector();
    UNROLL
    for (int i = 0; i < PIECES; i++) {
        UNROLL
        for (int j = 0; j * 4 < PIECE_BYTES; j++)
            v.word[i * PIECE_BYTES / 4 + j] += chunk->piece[i].word[j] << (i * PIECE_BYTES % 4 * 8);
    }
    return v;
}
