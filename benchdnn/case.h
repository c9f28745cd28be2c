/* One problem with one value of every option. */
#ifndef BENCHDNN_CASE_H
#define BENCHDNN_CASE_H

#include "shape.h"
#include "tag.h"

typedef enum { MODE_C, MODE_P, MODE_CP, MODE_I, MODE_L, MODE_R } run_mode_t;
typedef enum { FWD_B, FWD_D, FWD_I, BWD_D, BWD_W, BWD_WB } direction_t;
typedef enum { COLD_NONE, COLD_WEIGHTS, COLD_ALL } cold_cache_t;
typedef enum { INTEGERS, DECIMALS, BOTH_DATA_SETS } data_set_t;

/* Indexes the per-tensor options, in the order of the library's scale and zero-point arguments. */
enum { SRC, WEI, DST };

/* A mask with these values depends on the tensor. */
enum { MASK_PER_OC = -1, MASK_ALL = -2 };

typedef struct {
    cvy_dtype_t dtype; /* CVY_UNDEF: none */
    int mask;
    bool host_scalar, has_value;
    double value;
} quant_t;

typedef struct {
    cvy_post_op_kind_t kind;
    float alpha, beta, scale;
    int32_t zero_point;
    cvy_dtype_t dtype; /* of the operand, or what a sum reads dst as */
    int mask;
    tag_t tag;
} post_op_t;

typedef struct {
    int count;
    int64_t values[CVY_MAX_DIMS];
} strides_t;

enum { MAX_SETTING_CHARS = 512 };
typedef char setting_t[MAX_SETTING_CHARS];

/* Fields that hold an enumeration are `int`, so that one parser can fill them all. */
typedef struct {
    /* What to compute. */
    shape_t shape;
    int direction, algorithm, fpmath, user_scratchpad, tune;
    cvy_dtype_t dtype[3], bias_dtype;
    cvy_dtype_t accumulator; /* the type that the case demands, if any */
    tag_t tag[3];
    strides_t strides[3];
    int64_t batch;
    quant_t scales[3], zero_points[3];
    post_op_t post_ops[CVY_MAX_POST_OPS];
    int post_op_count;
    const char *unsupported; /* what the case asks for that Convoy lacks */

    /* Where and how. */
    bool auto_engine;
    int engine_kind, runtime, mode, gpu_ref, data_set, cold_cache;
    int64_t device_index, candidates, verbosity, fixed_times;
    double max_ms;
    setting_t impl, skip_impl, global_impl, global_skip_impl, perf_template;

    /* For the run as a whole. */
    int64_t start, sample, seed;
    int table, roofline;
    double peak_gflops, peak_gbps;
    setting_t csv_path, report_path;

    int64_t index;
    const char *options; /* those that reproduce it, each followed by a blank */
    const char *file;    /* the batch file that holds the problem, or "" */
} case_t;

static inline bool case_verifies(const case_t *c)
{
    return c->mode == MODE_C || c->mode == MODE_CP;
}

static inline bool case_times(const case_t *c)
{
    return c->mode == MODE_P || c->mode == MODE_CP;
}

#endif
