/* A block's copy of a rectangle of pixels into shared memory, with zeros for what lies outside the
 * tensor. A tile that is computed from such patches has LINES of RUN positions, which lie one below
 * the other or, in a tile of one row, side by side. */

#define THREADS 128
#define RUN 16

/* Constants. */
typedef struct {
    int rows, columns, channels;
    int pitch; /* bytes from one pixel to the next */
    int element_bytes;
    int vector;          /* channels in one load */
    bool channels_first; /* in the tensor */
} Patch;

/* An activation's plane, from some channel on. */
typedef struct {
    GLOBAL const char *first;
    s64 row_stride, column_stride, channel_stride;
    int height, width, channels;
} Plane;

/* See cvy_patch_args_t in jit/patch.h. */
typedef struct {
    Strides src, dst;
    Divisor channel_tiles, tiles[3];
    int in[3], out[3], pad[3];
    int channels, tile_count;
} Tiling;

typedef struct {
    int batch, axis[3]; /* of its first position */
} Tile;

DEVICE Tile tile_at(const Tiling *t, int index)
{
    Tile tile;
    tile.axis[2] = peel(&index, t->tiles[2]) * TILE_W;
    tile.axis[1] = peel(&index, t->tiles[1]) * TILE_H;
    tile.axis[0] = peel(&index, t->tiles[0]);
    tile.batch = index;
    return tile;
}

/* `tensor` is at the first of its `channels`. */
DEVICE Plane plane_at(GLOBAL const char *tensor, int type, Strides s, const int *size, int batch,
                      int depth, int channels)
{
    const Plane plane = {tensor + (batch * s.batch + depth * s.axis[0]) * SIZE_OF(type),
                         s.axis[1],
                         s.axis[2],
                         s.channel,
                         size[1],
                         size[2],
                         channels};
    return plane;
}

DEVICE void put_piece(int bytes, LOCAL char *to, Vector v)
{
    if (bytes == 2)
        *(LOCAL u16 *)to = (u16)v.word[0];
    UNROLL
    for (int i = 0; i < bytes / 4; i++)
        ((LOCAL u32 *)to)[i] = v.word[i];
}

/* Neighbouring threads read neighbouring bytes. A thread takes one piece of a row, and the same of
 * the rows below it, which costs little arithmetic. Pieces that pass through registers do so in
 * batches, so that their loads are under way together. */
DEVICE void fetch_patch(Patch p, Plane plane, int top, int left, LOCAL uint4 *patch)
{
    const u32 pieces = p.channels / p.vector, in_row = p.columns * pieces;
    const u32 rows_at_once = min(max(THREADS / in_row, 1u), (u32)p.rows);
    const u32 turns = (p.rows + rows_at_once - 1) / rows_at_once;
    const u32 count = (in_row + THREADS - 1) / THREADS * turns;
    const int bytes = p.vector * p.element_bytes;
    const bool is_async = SM >= 80 && bytes >= 4;
    GLOBAL const char *from = plane.first;

    UNROLL_LOADS
    for (u32 first = 0; first < count; first += LOAD_BATCH) {
        LOCAL char *to[LOAD_BATCH];
        Vector held[LOAD_BATCH];
        bool exists[LOAD_BATCH];

        UNROLL
        for (u32 j = 0; j < LOAD_BATCH; j++) {
            const u32 turn = (first + j) % turns, item = (first + j) / turns * THREADS + THREAD_ID;
            const u32 i = item % in_row, row = item / in_row + turn * rows_at_once;
            const u32 column = p.channels_first ? i % p.columns : i / pieces;
            const int channel = (p.channels_first ? i / p.columns : i % pieces) * p.vector;
            const int h = top + row, w = left + column;

            exists[j] = first + j < count && item < rows_at_once * in_row &&
                        ((turn + 1) * rows_at_once <= p.rows || row < p.rows);

            const bool wanted = exists[j] & ((u32)h < (u32)plane.height) &
                                ((u32)w < (u32)plane.width) & (channel < plane.channels);

            if (turn > 0)
                from += rows_at_once * plane.row_stride * p.element_bytes;
            else
                from = plane.first + (h * plane.row_stride + w * plane.column_stride +
                                      channel * (p.channels_first ? plane.channel_stride : 1)) *
                                         p.element_bytes;
            to[j] = (LOCAL char *)patch + (item / in_row * p.columns + column) * p.pitch +
                    channel * p.element_bytes;
            to[j] += turn * rows_at_once * p.columns * p.pitch;
            held[j] = zero_vector();
            if (!is_async && wanted)
                held[j] = load_vector(bytes, from);
            if (is_async && exists[j])
                copy_async(bytes, to[j], from, wanted);
        }
        UNROLL
        for (int j = 0; j < LOAD_BATCH; j++) {
            if (!is_async && exists[j])
                put_piece(bytes, to[j], held[j]);
        }
    }
}

DEVICE void await_patches(void)
{
    commit_copies();
    AWAIT_COPIES(0);
    BARRIER();
}
