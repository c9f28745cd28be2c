/* A convolution as the matrix product dst[channel][position] = weights[channel][k] *
 * src[k][position], for each set of merged groups: the tiles, and how src is read. Both main loops
 * build on this.
 *
 * Output channels are the rows, since the matrix units take any multiple of 8 columns, and since a
 * thread then needs the bias and scales of few channels. Positions number the output pixels, over
 * the whole batch, on a grid whose rows may be wider than dst's; the surplus is never stored. */

#define CHUNK_ELEMENTS (16 / SIZE_OF(SRC_TYPE))

typedef struct {
    int in, kernel_size, stride, spacing, pad;
} Axis;

/* See cvy_gemm_args_t in jit/gemm.h. */
typedef struct {
    Strides src, dst;
    Divisor grid[3], channel_tiles, tiles_in_set, group_oc;
    Axis axis[3];
    u32 pixel_bytes;
    int batch, positions, out_w, tile_count;
    int set_ic, set_oc, blocks, chunks, taps_w, row_chunks;
} Gemm;

typedef struct {
    int set;
    int channel;  /* the first, within the set */
    int position; /* the first */
} Tile;

/* Channels vary fastest, so blocks that run together share their part of src in L2. */
DEVICE Tile tile_at(const Gemm *g, int index)
{
    Tile tile;
    tile.set = peel(&index, g->channel_tiles);
    tile.channel = peel(&tile.set, g->tiles_in_set) * TILE_CHANNELS;
    tile.position = index * TILE_PIXELS;
    return tile;
}

typedef struct {
    int batch, axis[3];
} Point;

DEVICE Point point_at(const Gemm *g, int position)
{
    Point at;
    UNROLL
    for (int i = 2; i >= 0; i--)
        at.axis[i] = i >= 3 - AXES ? peel(&position, g->grid[i]) : 0;
    at.batch = position;
    return at;
}

/* Where a position's first tap falls in src. */
DEVICE Point window_at(const Gemm *g, int position)
{
    Point at = point_at(g, position);
    UNROLL
    for (int i = 3 - AXES; i < 3; i++)
        at.axis[i] = at.axis[i] * g->axis[i].stride - g->axis[i].pad;
    return at;
}

/* The index of a chunk of the weights, in units of 64 rows by 16 bytes. A block past the set's last
 * repeats that one, and its results are dropped. */
DEVICE s64 weights_chunk(const Gemm *g, int set, int block, int chunk)
{
    return (s64)(set * g->blocks + min(block, g->blocks - 1)) * g->row_chunks + chunk;
}
