/* What int8's zero points take from an accumulator; see common/zero_points.h. The main loops
 * multiply raw values, with zeros for padding. With the sums over the taps inside src,
 *
 *   acc = sum(x * w) - sum(zx * w) - zw * sum(x - zx)
 *
 * The second term comes from the precompute convolution's table, and the third from pixel_sums.cl.
 * Bit i of BORDERS tells whether a tap on axis i ever falls in padding. */

#define HAS_SRC_ZERO_POINT (SRC_ZERO_POINT_TYPE != UNDEF)
#define HAS_WEIGHTS_ZERO_POINT (WEIGHTS_ZERO_POINT_TYPE != UNDEF)
#define HAS_BORDER(axis) (BORDERS >> (axis) & 1)

/* See cvy_gemm_borders_t in jit/gemm_zero_points.h. */
typedef struct {
    Divisor spacing[3];
    int groups, channels, interior_class;
    int class_start[3][MAX_CLASSES], edges[3][MAX_EDGES];
} Borders;

typedef struct {
    GLOBAL const u32 *table, *pixel_sums;
    Borders borders;
} ZeroPoints;

/* A launch takes longer for each parameter. */
#if BORDERS || HAS_WEIGHTS_ZERO_POINT
#define ZERO_POINT_PARAMS BUFFER(zp_table), BUFFER(pixel_sums), const Borders borders,
#define OPEN_ZERO_POINTS(z)                                                                        \
    const ZeroPoints zero_points = {(GLOBAL const u32 *)ADDRESS(zp_table),                         \
                                    (GLOBAL const u32 *)ADDRESS(pixel_sums), borders};             \
    const ZeroPoints *const z = &zero_points
#elif HAS_SRC_ZERO_POINT
#define ZERO_POINT_PARAMS BUFFER(zp_table),
#define OPEN_ZERO_POINTS(z)                                                                        \
    const ZeroPoints zero_points = {(GLOBAL const u32 *)ADDRESS(zp_table)};                        \
    const ZeroPoints *const z = &zero_points
#else
#define ZERO_POINT_PARAMS
#define OPEN_ZERO_POINTS(z) const ZeroPoints *const z = 0
#endif

typedef struct {
    int low[3], high[3];
} Taps;

DEVICE Taps all_taps(const Gemm *g)
{
    const Taps taps = {{0, 0, 0},
                       {g->axis[0].kernel_size, g->axis[1].kernel_size, g->axis[2].kernel_size}};
    return taps;
}

DEVICE int taps_before(const Gemm *g, const ZeroPoints *z, int axis, int distance)
{
    const Divisor spacing = z->borders.spacing[axis];
    return min(divide(max(distance, 0) + spacing.value - 1, spacing), g->axis[axis].kernel_size);
}

DEVICE Taps taps_inside(const Gemm *g, const ZeroPoints *z, Point window)
{
    Taps taps = all_taps(g);
    UNROLL
    for (int i = 0; i < 3; i++) {
        if (HAS_BORDER(i)) {
            taps.low[i] = taps_before(g, z, i, -window.axis[i]);
            taps.high[i] = taps_before(g, z, i, g->axis[i].in - window.axis[i]);
        }
    }
    return taps;
}

DEVICE bool is_interior(const Gemm *g, Taps taps)
{
    bool interior = true;
    UNROLL
    for (int i = 0; i < 3; i++)
        interior &= (taps.low[i] == 0) & (taps.high[i] == g->axis[i].kernel_size);
    return interior;
}

/* What the table's entries are multiplied by. */
DEVICE u32 share_factor(const Epilogue *e)
{
    return PER_CHANNEL >> SRC_ZERO_POINT & 1 ? 1u : (u32)src_zero_point(e, 0);
}

/* sum(zx * w) over a box of taps, by inclusion and exclusion of its corners. */
DEVICE u32 src_share(const Gemm *g, const Epilogue *e, const ZeroPoints *z, Taps taps, int channel)
{
    u32 sum = 0;

    UNROLL
    for (int corner = 0; HAS_SRC_ZERO_POINT && corner < 8; corner++) {
        bool exists = (corner & ~BORDERS) == 0;
        int tap = 0;
        UNROLL
        for (int i = 0; i < 3; i++) {
            const int k = corner >> i & 1 ? taps.high[i] : taps.low[i];
            exists &= !HAS_BORDER(i) || k < g->axis[i].kernel_size;
            tap = tap * g->axis[i].kernel_size + k;
        }
        const u32 entry = exists ? z->table[(s64)tap * z->borders.channels + channel] : 0u;
        sum += (corner ^ corner >> 1 ^ corner >> 2) & 1 ? 0u - entry : entry;
    }
    return sum * share_factor(e);
}

/* sum(x - zx) over a window, for the group of an output channel. */
DEVICE u32 window_sum(const Gemm *g, const ZeroPoints *z, Point window, Taps taps, int channel)
{
    GLOBAL const u32 *sums = z->pixel_sums + divide(channel, g->group_oc);
    u32 sum = 0;

    NO_UNROLL
    for (int kd = taps.low[0]; kd < taps.high[0]; kd++) {
        const s64 plane =
            (s64)window.batch * g->axis[0].in + window.axis[0] + kd * g->axis[0].spacing;
        NO_UNROLL
        for (int kh = taps.low[1]; kh < taps.high[1]; kh++) {
            const s64 row = plane * g->axis[1].in + window.axis[1] + kh * g->axis[1].spacing;
            NO_UNROLL
            for (int kw = taps.low[2]; kw < taps.high[2]; kw++)
                sum += sums[(row * g->axis[2].in + window.axis[2] + kw * g->axis[2].spacing) *
                            z->borders.groups];
        }
    }
    return sum;
}

#define subtract_share(acc, share) bits_to_acc(acc_to_bits(acc) - (share))
