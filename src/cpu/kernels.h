/* What drivers ask of micro-kernels. Kernels multiply 32-bit units, and all strides are in bytes.
 */
#ifndef CVY_CPU_KERNELS_H
#define CVY_CPU_KERNELS_H

#include <math.h>

#include "cpu/box.h"

enum {
    CVY_UNIT_BYTES = 4,
    CVY_CACHE_LINE = 64,
    CVY_MAX_LANES = 16,
    CVY_PANEL_VECTORS = 4, /* the most that a GEMM tile has */
    CVY_MAX_PANEL = CVY_MAX_LANES * CVY_PANEL_VECTORS,
    CVY_MAX_TAPS = 64,    /* of one GEMM, which has a mask of them for each row */
    CVY_MAX_DEPTH = 2048, /* of a GEMM in which some row lacks a tap */
    CVY_MAX_LANEWISE_TAPS = 1024,
    CVY_PLANAR_VECTORS = 4, /* in a tile of cvy_planar_t */
    CVY_STRIP = 8,          /* outputs that a lanewise kernel holds */
    CVY_MAX_UPSAMPLING_TAPS = 5,
    CVY_POINTS = 6, /* of a Winograd transform along one axis */
};

/* What a unit holds: one channel converted or widened, several as they are, or two of 8 bits
 * widened to 16. */
typedef enum { CVY_UNIT_F32, CVY_UNIT_S32, CVY_UNIT_BF16, CVY_UNIT_INT8, CVY_UNIT_S16 } cvy_unit_t;

static inline int unit_channels(cvy_unit_t unit)
{
    return unit == CVY_UNIT_INT8 ? 4 : unit == CVY_UNIT_BF16 || unit == CVY_UNIT_S16 ? 2 : 1;
}

/* Equally spaced pixels of a tensor. */
typedef struct {
    char *data;
    cvy_dtype_t dtype;
    int64_t pixel, channel;
} cvy_run_t;

/* Pixels of contiguous units. */
typedef struct {
    char *data;
    int64_t pitch;
    int64_t pixels, channels;
} cvy_tile_t;

/* A post-op's operand for a tile. */
typedef struct {
    const char *data;
    int64_t pitch;
    bool integer; /* s32, not f32 */
} cvy_operand_t;

static inline cvy_unit_t widened_unit(cvy_dtype_t dtype)
{
    return is_int8(dtype) || dtype == CVY_S32 ? CVY_UNIT_S32 : CVY_UNIT_F32;
}

/* Copies a run to a tile, filling a pixel's last unit with zeros. A unit of one channel is the
 * type's widened_unit. `zero_points`, one per channel or null, are subtracted from CVY_UNIT_S32. */
typedef void cvy_stage_fn(const cvy_tile_t *to, cvy_unit_t unit, const cvy_run_t *from,
                          const int32_t *zero_points);

/* clamp(x * scale * scales[c] + bias_scale * biases[c] + shift, low, high) */
typedef struct {
    bool integer;                 /* x is s32 */
    bool exact;                   /* x goes to s32 as it is */
    const float *scales, *biases; /* null: ones, zeros */
    float scale, bias_scale, shift;
    float low, high; /* within the range of an 8-bit destination */
} cvy_affine_t;

#define CVY_IDENTITY                                                                               \
    ((cvy_affine_t){.scale = 1, .bias_scale = 1, .low = -INFINITY, .high = INFINITY})

/* What a multiplying kernel does to its sums before it stores them. */
typedef struct {
    const char *bias; /* one unit per column, or null */
    float low, high;  /* for floating sums */
    /* They are stored as bf16 if the inputs are, or as bytes through `affine`, from `channel` on.
     */
    bool narrows;
    const cvy_affine_t *affine;
    int64_t channel;
} cvy_fused_t;

#define CVY_UNFUSED ((cvy_fused_t){.low = -INFINITY, .high = INFINITY})

typedef struct {
    int64_t a, c, bias; /* offsets; the last is for integer sums alone */
    uint64_t taps;      /* bit t: tap t is inside the input */
} cvy_row_t;

typedef struct {
    int64_t a, b; /* offsets */
} cvy_tap_t;

/* Batch-reduce GEMM: c[row][column] = sum over the row's taps and k < depth of
 *   a[row.a + tap.a + k * a_step] * b[tap.b + k * b_step][column]
 * It reads b in whole vectors. */
typedef struct {
    const char *a, *b;
    char *c;
    const cvy_row_t *rows;
    const cvy_tap_t *taps;
    int64_t row_count, depth, a_step, b_step;
    /* What to prefetch, or 0: how far on the next call's b is, and some later row's a and c. */
    int64_t a_ahead, b_ahead, c_ahead;
    int64_t ahead_step; /* bytes to prefetch at b_ahead for each step of the depth; 0: b_step */
    uint64_t skipped;   /* taps that no row has, whatever it says */
    int columns;        /* at most a panel */
    bool rows_alike;    /* all have the same taps */
    bool accumulate;    /* adds what c held */
    cvy_fused_t fused;
    /* null, or floats laid out like c, added between the bias and the clamp. */
    const char *residual;
    /* With `factors`, an integer sum gains input_sums[row] * factors[column]. */
    const uint32_t *input_sums, *factors;
} cvy_gemm_t;

/* Of the GEMM's main tile. Each row needs a general register. */
static inline int tile_rows(int panel_vectors, int vectors)
{
    return (int)min64(6 * panel_vectors / vectors, 12);
}

/* The most vectors in a tile of floats. With few registers there is room for one more than usual,
 * so that an odd one need not be a panel of its own. */
static inline int widest_panel(int panel_vectors)
{
    return (int)max64(panel_vectors, 3);
}

typedef void cvy_gemm_fn(const cvy_gemm_t *gemm);

/* sums[output][i] = sum over the taps of src[tap.a + i] * weights[output][tap.b], in floats. It
 * goes on to the end of a tile, beyond `bytes`. */
typedef struct {
    const char *src, *weights[CVY_PANEL_VECTORS];
    const char *bias; /* a float for each output, or null */
    char *sums;
    const cvy_tap_t *taps;
    int64_t tap_count, sums_step, bytes;
    int outputs;     /* at most widest_panel */
    bool accumulate; /* adds what the sums held, in place of the bias */
} cvy_planar_t;

/* Channels-last pixels, by their distance from a box's first output and from the first tap. */
typedef struct {
    int64_t output[CVY_BOX_AXES], tap[3];
} cvy_steps_t;

/* One for each of some channels, or null. */
typedef struct {
    const int32_t *src, *weights;
} cvy_zero_points_t;

/* Each byte serves so few taps of a dense row that widening it beforehand would not pay. */
static inline bool reads_bytes(int64_t kernel, int64_t stride)
{
    return kernel / 2 <= stride;
}

/* A convolution of a box in which a vector, or block, holds whole groups. */
typedef struct {
    const cvy_box_t *box;
    const cvy_axis_t *axis;
    const char *src;
    const cvy_steps_t *src_steps;
    char *dst;
    const int64_t *dst_steps;
    char *weights; /* [block][tap][ic][lanes] */
    int64_t groups;
    int ic, oc, block_groups;
    /* Of src. Only a depthwise forward convolution takes CVY_UNIT_INT8, by reads_bytes, or
     * CVY_UNIT_BF16 other than as pairs. */
    cvy_unit_t unit;
    bool bf16_pairs; /* the weights are CVY_UNIT_BF16 too, and `ic` counts units */
    char *taps;      /* for integers, room for a copy of the weights; else null */
    bool signed_bytes;
    /* The zero points are such that bytes may be multiplied as floats, or that s32
     * inputs come in pairs; see cvy_view_t. */
    bool small_integers;
    bool gradient; /* adds to the weights the products of src and dst */
    /* Depthwise and dense, with stride 2 and up to CVY_MAX_UPSAMPLING_TAPS along W. src is then
     * where the first image's first input would be, and the steps are between inputs. */
    bool transposed;
    bool prefetches;               /* the next row of src and dst */
    cvy_zero_points_t zero_points; /* CVY_UNIT_S32 has lost src's already */
    cvy_fused_t fused;
} cvy_lanewise_t;

/* A Winograd tile as pixels: two axes, each either transformed or of size 1. */
typedef struct {
    char *data;
    int64_t step[2];
    int size[2];        /* 1, or 2 to CVY_POINTS */
    unsigned inside[2]; /* bit i: position i exists; the others read as zero and are not written */
    int64_t channels;   /* in units */
} cvy_patch_t;

/* Between a patch and its points, which lie `step` apart and are padded to whole vectors. */
typedef void cvy_transform_fn(const cvy_patch_t *patch, char *points, int64_t step);

/* A correlation is reduce(spread(input) * evaluate(taps)); see kernels/points.h. */
typedef struct {
    cvy_transform_fn *spread, *evaluate;
    void (*reduce)(const cvy_patch_t *patch, const char *points, int64_t step,
                   const cvy_fused_t *fused);
} cvy_transforms_t;

/* The most by which evaluating an axis of integer taps enlarges them. */
static inline int cvy_tap_growth(int taps)
{
    return taps == 1 ? 1 : (int)max64(15, max64(5 * taps, (1 << taps) - 1));
}

typedef struct {
    int lanes, panel_vectors;
    cvy_stage_fn *stage;
    /* The tile's first channel is `channel` in the affine map's arrays. */
    void (*finish)(const cvy_tile_t *from, const cvy_affine_t *affine, int64_t channel,
                   const cvy_run_t *to);
    void (*post_op)(const cvy_tile_t *from, const cvy_step_t *step, const cvy_operand_t *operand,
                    const cvy_tile_t *to);
    /* Each pixel of `to` gains factor * from, modulo 2^32. */
    void (*add_scaled)(const cvy_tile_t *to, const int32_t *from, uint32_t factor);
    cvy_gemm_fn *gemm;
    /* The same GEMM for as many columns as a panel has vectors, with vectors along the depth. So b
     * is [depth / lanes][column][lanes], padded with zeros. */
    cvy_gemm_fn *dots;
    void (*lanewise)(const cvy_lanewise_t *job);
    void (*planar)(const cvy_planar_t *job);
    /* Gives each unit the lower half of the one `next` bytes on as its upper half. */
    void (*pair_up)(char *units, int64_t bytes, int64_t next);
    cvy_transforms_t floats, integers;
} cvy_kernels_t;

typedef struct {
    cvy_gemm_fn *gemm, *dots;
    /* Gives each row the sum of what it reads of a. Writes whole vectors. */
    void (*sum_inputs)(const cvy_gemm_t *gemm, uint32_t *sums);
} cvy_int8_gemm_t;

/* For processors with bf16 products, and for src in CVY_UNIT_BF16. */
typedef struct {
    cvy_gemm_fn *gemm;
    void (*lanewise)(const cvy_lanewise_t *job);
} cvy_bf16_kernels_t;

/* GEMMs of u8 or s8 in a, and s8 in b. Processors with dot products lack one of the two, so for the
 * source type `shifted` the kernel multiplies by b + 128. The others take both sides widened, since
 * x86's pmaddubsw would saturate. */
typedef struct {
    cvy_int8_gemm_t u8, s8;
    cvy_unit_t unit;
    cvy_dtype_t shifted;
    cvy_gemm_fn *s16; /* for Winograd */
    int s16_cost;     /* of a step, in those of u8 */
} cvy_int8_kernels_t;

#endif
