/* The transform between an activation and a slab of its tiles, which is f32
 * [tile][depth][point][channel]: of src, or with WRITES_DST of the products. A thread takes VECTOR
 * channels of one tile. */

/* See args_t in jit/winograd_tiles.c. */
typedef struct {
    Strides stride;
    Divisor lanes, slab_tiles, depth, group_channels, tiles[2], spacing[2];
    int size[2], pad[2];
    int first_tile;
} Tiles;

#define POINT_BYTES ((s64)CHANNELS * 4)

typedef struct {
    int batch, channel, axis[3]; /* of its first element, which in src may be padding */
    s64 index;                   /* of that element in the activation */
    s64 slab_offset;             /* in bytes */
} Tile;

/* The thread's tile. Its channel is CHANNELS or more where it has none. */
DEVICE Tile find_tile(const Tiles *a)
{
    int item = BLOCK_ID * THREADS + THREAD_ID;
    const int lane = peel(&item, a->lanes), in_slab = peel(&item, a->slab_tiles);
    Tile t;

    t.axis[0] = peel(&item, a->depth);
    t.channel = (item * a->lanes.value + lane) * VECTOR;
    t.slab_offset = (in_slab * a->depth.value + t.axis[0]) * (POINTS * POINTS * POINT_BYTES) +
                    (s64)t.channel * 4;

    /* Under dilation, `spacing` tiles interleave to cover TILE * spacing neighbouring outputs. */
    t.batch = a->first_tile + in_slab;
    UNROLL
    for (int i = 1; i >= 0; i--) {
        int run = peel(&t.batch, a->tiles[i]);
        const int residue = peel(&run, a->spacing[i]);
        t.axis[i + 1] = run * TILE * a->spacing[i].value + residue - a->pad[i];
    }

    int group = t.channel;
    const int in_group = peel(&group, a->group_channels);
    t.index = t.batch * a->stride.batch + group * a->stride.group + in_group * a->stride.channel +
              t.axis[0] * a->stride.axis[0] + t.axis[1] * a->stride.axis[1] +
              t.axis[2] * a->stride.axis[2];
    return t;
}

/* Of the tile's row (i = 0) or column (i = 1) number n. */
DEVICE int coordinate(const Tiles *a, const Tile *t, int i, int n)
{
    return t->axis[i + 1] + n * a->spacing[i].value;
}

DEVICE bool is_inside(const Tiles *a, const Tile *t, int h, int w)
{
    return ((u32)coordinate(a, t, 0, h) < (u32)a->size[0]) &
           ((u32)coordinate(a, t, 1, w) < (u32)a->size[1]);
}

/* Between the tile's rows (i = 0) or columns (i = 1). */
DEVICE s64 step_bytes(const Tiles *a, int type, int i)
{
    return a->spacing[i].value * a->stride.axis[i + 1] * SIZE_OF(type);
}

DEVICE void put_point(float squares[VECTOR][POINTS][POINTS], int point, Vector v)
{
    UNROLL
    for (int c = 0; c < VECTOR; c++)
        squares[c][point / POINTS][point % POINTS] = __uint_as_float(v.word[c]);
}

#if !WRITES_DST

KERNEL(THREADS, BLOCKS_PER_UNIT) winograd_src(BUFFER(src), BUFFER(slab), const Tiles args)
{
    const Tiles a = args;
    const Tile t = find_tile(&a);
    GLOBAL const char *row = ADDRESS(src) + t.index * 4;
    float squares[VECTOR][POINTS][POINTS];

    await_previous_launch();
    if (t.channel >= CHANNELS)
        return;
    UNROLL
    for (int h = 0; h < POINTS; h++, row += step_bytes(&a, F32, 0)) {
        GLOBAL const char *from = row;
        UNROLL
        for (int w = 0; w < POINTS; w++, from += step_bytes(&a, F32, 1)) {
            Vector v = zero_vector();
            if (is_inside(&a, &t, h, w))
                v = load_vector(VECTOR * 4, from);
            put_point(squares, h * POINTS + w, v);
        }
    }
    UNROLL
    for (int c = 0; c < VECTOR; c++)
        TRANSFORM_SQUARE(transform_src, squares[c], POINTS, POINTS);
    UNROLL
    for (int i = 0; i < POINTS * POINTS; i++) {
        float x[VECTOR];
        UNROLL
        for (int c = 0; c < VECTOR; c++)
            x[c] = squares[c][i / POINTS][i % POINTS];
        store_vector(VECTOR * 4, ADDRESS(slab) + t.slab_offset + i * POINT_BYTES,
                     floats_to_vector(F32, x, VECTOR));
    }
}

#else

/* The row's operands are loaded together, as no load may pass a store to dst. */
DEVICE void store_row(const Tiles *a, const Epilogue *e, const Tile *t, const Channel *channels,
                      float squares[VECTOR][POINTS][POINTS], int h, GLOBAL char *to)
{
    Operands operands[TILE][VECTOR] = {{{{0u}}}};

    UNROLL
    for (int w = 0; w < TILE; w++) {
        const Site at = {
            t->batch, t->channel, {t->axis[0], coordinate(a, t, 0, h), coordinate(a, t, 1, w)}};
        if (is_inside(a, t, h, w))
            load_operands(e, at, VECTOR, operands[w]);
    }
    UNROLL
    for (int w = 0; w < TILE; w++, to += step_bytes(a, DST_TYPE, 1)) {
        float y[VECTOR];
        UNROLL
        for (int c = 0; c < VECTOR; c++)
            y[c] = finish(e, channels[c], squares[c][h][w], operands[w] + c);
        if (is_inside(a, t, h, w))
            store_vector(VECTOR * SIZE_OF(DST_TYPE), to, floats_to_vector(STORE_TYPE, y, VECTOR));
    }
}

KERNEL(THREADS, BLOCKS_PER_UNIT)
winograd_dst(BUFFER(dst), BUFFER(slab), const Tiles args, EPILOGUE_PARAMS)
{
    OPEN_EPILOGUE(e);
    const Tiles a = args;
    const Tile t = find_tile(&a);
    GLOBAL char *row = ADDRESS(dst) + t.index * SIZE_OF(DST_TYPE);
    float squares[VECTOR][POINTS][POINTS];
    Channel channels[VECTOR];

    await_previous_launch();
    if (t.channel >= CHANNELS)
        return;
    UNROLL
    for (int i = 0; i < POINTS * POINTS; i++)
        put_point(squares, i,
                  load_vector(VECTOR * 4, ADDRESS(slab) + t.slab_offset + i * POINT_BYTES));
    UNROLL
    for (int c = 0; c < VECTOR; c++) {
        channels[c] = load_channel(e, t.channel + c);
        TRANSFORM_SQUARE(transform_products, squares[c], POINTS, TILE);
    }
    UNROLL
    for (int h = 0; h < TILE; h++, row += step_bytes(&a, DST_TYPE, 0))
        store_row(&a, e, &t, channels, squares, h, row);
}

#endif
