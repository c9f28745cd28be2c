/* Backward-weights as a product of matrices, for each set of merged groups: a row for each of dst's
 * channels, a column for each tap and channel of src, and the pixels reduced. A block computes one
 * tile of it, over one split of the pixels. */

#define FIRST_AXIS (3 - AXES)

typedef struct {
    int in, stride, spacing, pad;
    Divisor out, taps;
} GradientAxis;

typedef struct {
    s64 batch, group;
    int channel, axis[3];
} TensorStrides;

typedef struct {
    TensorStrides src, dst;
    s64 part_bytes;
    struct {
        int group, oc, ic, axis[3];
    } sums;
    GradientAxis axis[3];
    int pixels, split_steps, longer_splits, merge, set_oc, tap_count;
    Divisor ic, oc, set_ic, column_tiles, row_tiles, sets;
} Gradient;

typedef struct {
    int row, column, set, part; /* the first two count tiles */
    int first_step, steps;
} Tile;

/* The tiles of a split are neighbours, so that they meet their operands in the L2 cache. A CLUSTER
 * of blocks takes several splits of one tile, and leaves one part of the sums. */
DEVICE Tile tile_of_block(const Gradient *g)
{
    Tile tile;
    tile.part = (u32)BLOCK_ID / CLUSTER;
    tile.column = peel(&tile.part, g->column_tiles);
    tile.row = peel(&tile.part, g->row_tiles);
    tile.set = peel(&tile.part, g->sets);

    const int split = tile.part * CLUSTER + (u32)BLOCK_ID % CLUSTER;
    tile.first_step = split * g->split_steps + min(split, g->longer_splits);
    tile.steps = g->split_steps + (split < g->longer_splits);
    return tile;
}

typedef struct {
    int batch, axis[3];
} Point;

DEVICE Point output_at(const Gradient *g, int pixel)
{
    Point at = {pixel, {0, 0, 0}};
    UNROLL
    for (int i = 2; i >= FIRST_AXIS; i--)
        at.axis[i] = peel(&at.batch, g->axis[i].out);
    return at;
}

/* Where in src the first tap of an output lies. */
DEVICE Point window_of(const Gradient *g, Point at)
{
    UNROLL
    for (int i = FIRST_AXIS; i < 3; i++)
        at.axis[i] = at.axis[i] * g->axis[i].stride - g->axis[i].pad;
    return at;
}

DEVICE Point tap_at(const Gradient *g, int tap)
{
    Point k = {0, {0, 0, 0}};
    UNROLL
    for (int i = 2; i >= FIRST_AXIS; i--)
        k.axis[i] = peel(&tap, g->axis[i].taps);
    return k;
}

/* A row or a column of the sums. Where they cross is a weight only if both belong to the same
 * member of the set; outside the matrix, `member` matches nothing. */
typedef struct {
    int index, member;
} Line;

DEVICE Line row_line(const Gradient *g, int set, int row)
{
    int member = row;
    const int oc = MERGED ? peel(&member, g->oc) : row;
    if (!MERGED)
        member = 0;
    const Line line = {(int)((u32)(set * g->merge + member) * g->sums.group + (u32)oc * g->sums.oc),
                       row < g->set_oc ? member : -1};
    return line;
}

DEVICE Line column_line(const Gradient *g, int tap, int channel)
{
    const Point k = tap_at(g, tap);
    int member = channel;
    u32 index = (u32)(MERGED ? peel(&member, g->ic) : channel) * g->sums.ic;
    UNROLL
    for (int i = FIRST_AXIS; i < 3; i++)
        index += k.axis[i] * g->sums.axis[i];
    const bool inside = tap < g->tap_count && channel < g->set_ic.value;
    const Line line = {(int)index, !inside ? -2 : MERGED ? member : 0};
    return line;
}

/* STORE_WIDTH sums, of neighbouring channels of src. */
DEVICE void store_sums(GLOBAL char *sums, Line row, Line column, const float *x)
{
    if (row.member == column.member)
        store_vector(STORE_WIDTH * SIZE_OF(SUM_TYPE),
                     sums + (s64)(row.index + column.index) * SIZE_OF(SUM_TYPE),
                     floats_to_vector(SUM_TYPE, x, STORE_WIDTH));
}
