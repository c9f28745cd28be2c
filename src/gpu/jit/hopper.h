/* Implicit GEMM with wgmma: hopper_config.c lists what fits, hopper_cost.c predicts each one's
 * time, and hopper.c generates and launches kernels/hopper.cl, which explains the terms. */
#ifndef CVY_GPU_JIT_HOPPER_H
#define CVY_GPU_JIT_HOPPER_H

#include "gpu/jit/gemm.h"
#include "gpu/jit/ranking.h"

enum { CVY_MAX_TMA_STEP = 8 }; /* the copy engine's largest stride */

/* How src reaches shared memory. */
typedef enum {
    CVY_FEED_ROWS,    /* the copy engine reads a plain matrix */
    CVY_FEED_WINDOWS, /* the copy engine in im2col mode */
    CVY_FEED_GATHER,  /* producer warps */
} cvy_feed_t;

/* How results leave it; see kernels/hopper_store.cl. */
typedef enum {
    CVY_STORE_STAGED,
    CVY_STORE_TRANSPOSED,
    CVY_STORE_BULK,   /* transposed, and written by the copy engine */
    CVY_STORE_PLANES, /* channels first */
} cvy_store_t;

typedef struct {
    /* These name the kernel, and are in the order in which the search decides them. */
    cvy_feed_t feed;
    int src_run, dst_run; /* pixels in one access, with channels first */
    int stage_rows, stage_taps, stage_chunks, tap_shift;
    int pixels, group_blocks, team_groups, teams;
    int split;
    cvy_store_t store;
    int blocks_per_unit, producer_threads;
    bool paired, resident, skips_padding, sparse_borders;

    /* These follow from the above and the problem. */
    bool moves_registers;      /* from the producers to the consumers */
    bool lists_borders;        /* see kernels/hopper_borders.cl */
    bool by_channel;           /* see kernels/hopper_gather.cl */
    bool pads_with_zero_point; /* likewise */
    bool has_residual;         /* see kernels/hopper_store.cl */
    int store_channels;        /* of a block; fewer than 64 where no more exist */
    int span, own_pixels, early_pixels, batch_pixels, stages;
    int steps; /* of a tile, padding included */
    int blocks;
    int fitting_blocks; /* on a multiprocessor, by an estimate of their registers */
    int64_t width, tiles;
    struct {
        int src_stage, weights_stage, buffer;
        int buffers_at, borders_at, sums_at, src_at, weights_at, total;
    } bytes;
} cvy_hopper_config_t;

static inline int cvy_hopper_tile_blocks(const cvy_hopper_config_t *c)
{
    return c->group_blocks * c->team_groups;
}

static inline int cvy_hopper_consumer_groups(const cvy_hopper_config_t *c)
{
    return c->team_groups * c->teams;
}

static inline int cvy_hopper_step_columns(const cvy_hopper_config_t *c)
{
    return c->stage_rows * c->stage_taps * c->stage_chunks;
}

/* The im2col box on an axis with `count` positions: its upper corner, from src's last element. */
static inline int64_t cvy_hopper_upper_corner(const cvy_axis_t *axis, int64_t count)
{
    return (count - 1) * axis->stride - axis->pad - (axis->in - 1);
}

/* Given a stage's taps, sets what follows from the layouts: the width, the feed, the store short of
 * CVY_STORE_BULK, and their details. The runs are 1 unless `with_runs`. */
void cvy_hopper_suit_layouts(const cvy_problem_t *p, const cvy_gemm_t *gemm, bool with_runs,
                             cvy_hopper_config_t *c);

/* What the cost model needs of a problem, whatever the configuration. */
typedef struct {
    double units, l2_bytes;
    double src_bytes, weights_bytes;
    double dst_bytes;    /* with those of the post-ops' operands */
    double piece_bytes;  /* of one gathering load */
    double src_fill;     /* the share of a tap's chunks that is data */
    double dst_size;     /* of an element */
    double useful_steps; /* the share that is left when tiles skip padding */
} cvy_hopper_load_t;

cvy_hopper_load_t cvy_hopper_load(const cvy_pd_t *pd, const cvy_gemm_t *gemm);

/* In pd->config. */
typedef struct {
    cvy_gemm_t gemm;
    cvy_hopper_load_t load;
    cvy_hopper_config_t config;
    cvy_gemm_args_t args;
} cvy_hopper_plan_t;

static_assert(sizeof(cvy_hopper_plan_t) <= CVY_CONFIG_BYTES, "the plan lives in the pd");

/* Both need the plan's gemm and load. */
void cvy_hopper_search(cvy_ranking_t *ranking, const cvy_pd_t *pd);
double cvy_hopper_predict(const cvy_pd_t *pd, const void *config);

#endif
