/* The src zero point's share for an epilogue that works on fragments. Outputs fall into CLASSES
 * kinds of border; a warpgroup keeps each class's share of its channels in shared memory, and each
 * pixel's class. See cvy_gemm_borders_t for the classes' edges.
 *
 * Nothing here may delay the products: the table's entries are fetched ahead of them, listed while
 * the first are under way, and looked up during the last. */

#define CLASSES (CLASSES_D * CLASSES_H * CLASSES_W)

#if CLASSES

#define ON_AXIS(name, axis) ((axis) == 0 ? name##_D : (axis) == 1 ? name##_H : name##_W)
#define EDGE(list, axis, class_index) (ON_AXIS(list, axis) >> 4 * (class_index) & 15)
#define CLASS_PITCH 80 /* words; two classes' shares of a warp's channels take all banks */
#define RUN_PIXELS 32

typedef struct {
    u8 classes[256];   /* in the order in which lanes read them; see class_slot */
    u8 has_border[16]; /* for each run of pixels */
    u32 shares[GROUP_BLOCKS][CLASSES][CLASS_PITCH];
} BorderTable;

/* The entries of the precompute convolution's table where edges cross, for a thread's channel. */
typedef struct {
    u32 at[EDGES_D][EDGES_H][EDGES_W];
} Corners;

/* Many corners would not fit beside the accumulators, and gathering leaves time enough. */
#define LISTS_LATE (FEED != FEED_GATHER && EDGES_D * EDGES_H * EDGES_W <= 27)

/* For the blocks from channel `first` of a set on. */
DEVICE void fetch_corners(const Gemm *g, const ZeroPoints *z, int set, int first, u32 thread,
                          Corners *corners)
{
    const int channel = first + (int)(thread % (64 * GROUP_BLOCKS));
    const u32 *table = z->table + set * g->set_oc + min(channel, g->set_oc - 1);
    const int (*edges)[MAX_EDGES] = z->borders.edges;

    UNROLL
    for (int i = 0; i < EDGES_D * EDGES_H * EDGES_W; i++) {
        const int d = i / EDGES_W / EDGES_H, h = i / EDGES_W % EDGES_H, w = i % EDGES_W;
        corners->at[d][h][w] = table[(u32)(edges[0][d] + edges[1][h] + edges[2][w])];
    }
}

/* Keeps the compiler from hoisting their uses out of the main loop, where they would wait. */
DEVICE const Corners *hold_corners(Corners *corners)
{
    UNROLL
    for (int i = 0; i < EDGES_D * EDGES_H * EDGES_W; i++)
        asm volatile(
            ""
            : "+r"(corners->at[i / EDGES_W / EDGES_H][i / EDGES_W % EDGES_H][i % EDGES_W]));
    return corners;
}

DEVICE u32 sum_on_w(const Corners *corners, int d, int h, int class_w)
{
    const int high = EDGE(HIGH_EDGES, 2, class_w);
    return corners->at[d][h][EDGE(LOW_EDGES, 2, class_w)] -
           (high < EDGES_W ? corners->at[d][h][high] : 0u);
}

DEVICE u32 sum_on_h(const Corners *corners, int d, int class_h, int class_w)
{
    const int high = EDGE(HIGH_EDGES, 1, class_h);
    return sum_on_w(corners, d, EDGE(LOW_EDGES, 1, class_h), class_w) -
           (high < EDGES_H ? sum_on_w(corners, d, high, class_w) : 0u);
}

DEVICE void list_shares(const Corners *corners, u32 factor, BorderTable *table, u32 thread)
{
    if (thread >= 64 * GROUP_BLOCKS)
        return;
    UNROLL
    for (int i = 0; i < CLASSES; i++) {
        const int d = i / CLASSES_W / CLASSES_H, h = i / CLASSES_W % CLASSES_H, w = i % CLASSES_W;
        const int high = EDGE(HIGH_EDGES, 0, d);
        const u32 sum = sum_on_h(corners, EDGE(LOW_EDGES, 0, d), h, w) -
                        (high < EDGES_D ? sum_on_h(corners, high, h, w) : 0u);
        table->shares[GROUP_BLOCKS > 1 ? thread / 64 : 0][i][thread % 64] = factor * sum;
    }
}

/* A lane's pixels of a run lie side by side. */
DEVICE u32 class_slot(u32 pixel)
{
    return pixel / 32 * 32 + pixel % 8 / 2 * 8 + pixel / 8 % 4 * 2 + pixel % 2;
}

DEVICE void list_classes(const Gemm *g, const ZeroPoints *z, BorderTable *table, int position,
                         u32 thread)
{
    UNROLL
    for (int first = 0; first < OWN_PIXELS; first += 128) {
        const Point at = point_at(g, position + first + thread);
        int class_index = 0;
        UNROLL
        for (int i = 0; i < 3; i++) {
            class_index *= ON_AXIS(CLASSES, i);
            UNROLL
            for (int c = 1; c < ON_AXIS(CLASSES, i); c++)
                class_index += at.axis[i] >= z->borders.class_start[i][c];
        }
        table->classes[class_slot(first + thread)] = class_index;
        if (SPARSE_BORDERS) {
            const bool any = __any_sync(~0u, class_index != z->borders.interior_class);
            if (thread % RUN_PIXELS == 0)
                table->has_border[(first + thread) / RUN_PIXELS] = any;
        }
    }
}

/* The shares of the run from `first` on, in the order of the accumulators. */
DEVICE void look_up_run(const BorderTable *table, int block, int first, u32 thread, u32 *shares)
{
    const uint2 classes = ((const uint2 *)table->classes)[first / 8 + thread % 4];

    UNROLL
    for (int i = 0; i < RUN_PIXELS / 4; i++) {
        if (first + 4 * i >= OWN_PIXELS)
            break;
        const u32 class_index = __byte_perm(i < 4 ? classes.x : classes.y, 0, 0x4440 + i % 4);
        const uint2 pair = ((const uint2 *)table->shares[block][class_index])[thread / 4];
        shares[i / 2 * 4 + i % 2] = pair.x;
        shares[i / 2 * 4 + i % 2 + 2] = pair.y;
    }
}

/* What is looked up ahead of the sums: the shares of the first block's EARLY_PIXELS or, where few
 * runs have a border, which ones do. */
typedef struct {
    u32 shares[EARLY_PIXELS ? EARLY_PIXELS / 2 : 1];
    u32 has_border[2];
} EarlyShares;

DEVICE void look_up_early(const BorderTable *table, u32 thread, EarlyShares *early)
{
    UNROLL
    for (int i = 0; SPARSE_BORDERS && i < 2; i++)
        early->has_border[i] = ((const u32 *)table->has_border)[i];
    UNROLL
    for (int first = 0; first < EARLY_PIXELS; first += RUN_PIXELS)
        look_up_run(table, 0, first, thread, early->shares + first / 2);
}

DEVICE void subtract_run(acc_t *acc, int first, const u32 *shares)
{
    UNROLL
    for (int i = 0; i < RUN_PIXELS / 2; i++) {
        if (first + 2 * i < OWN_PIXELS)
            acc[first / 2 + i] = subtract_share(acc[first / 2 + i], shares[i]);
    }
}

/* `interior` are the shares of a lane's two channels where every tap is inside src. */
DEVICE void subtract_shares(const BorderTable *table, const EarlyShares *early,
                            const u32 interior[2], int block, u32 thread, acc_t *acc)
{
    UNROLL
    for (int first = 0; first < OWN_PIXELS; first += RUN_PIXELS) {
        const bool is_early = block == 0 && first < EARLY_PIXELS;
        u32 shares[RUN_PIXELS / 2];

        if (SPARSE_BORDERS && !(early->has_border[first / 128] >> first % 128 / 4 & 1)) {
            UNROLL
            for (int i = 0; i < RUN_PIXELS / 2; i++)
                shares[i] = interior[i / 2 % 2];
            subtract_run(acc, first, shares);
        } else if (is_early) {
            subtract_run(acc, first, early->shares + first / 2);
        } else {
            look_up_run(table, block, first, thread, shares);
            subtract_run(acc, first, shares);
        }
    }
}

#endif
