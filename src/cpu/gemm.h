/* Forward convolution as a GEMM whose rows are outputs, each with the address of its inputs and a
 * mask of the taps that it has, so that nothing is unfolded. A task walks boxes of outputs; for
 * each it makes passes over boxes of taps and runs of channels, and each pass serves several
 * panels. */
#ifndef CVY_CPU_GEMM_H
#define CVY_CPU_GEMM_H

#include "cpu/correction.h"
#include "cpu/epilogue.h"
#include "cpu/form.h"
#include "cpu/split.h"
#include "cpu/window.h"

typedef struct {
    cvy_form_t form;
    cvy_gemm_fn *kernel;
    cvy_shape_t box, taps; /* the largest */
    int64_t depth, panels; /* of a pass */
    bool folded;           /* the taps along W are one run of units, with its padding in memory */
    bool fuses, needs_input_sums;
    bool groups_borders; /* so the rows are in no order */
    int tile_rows;
    int64_t a_ahead, c_ahead; /* see cvy_gemm_t */
    cvy_window_t window;
    cvy_split_t split; /* pixels by panels */
    cvy_scratch_t scratch;
    struct {
        size_t rows, masks, window, sums, input_sums, borders, terms;
    } at;
    int64_t panel_sums; /* bytes between the sums of two panels; 0 if there is one pass */
} cvy_gemm_plan_t;

typedef struct {
    const cvy_pd_t *pd;
    const cvy_gemm_plan_t *config;
    const cvy_exec_t *exec;
    cvy_tensor_t src;
    cvy_epilogue_t epilogue;
} cvy_gemm_job_t;

/* All that a box's rows depend on: its size, and how far its inputs reach into the padding. */
typedef struct {
    int64_t count[CVY_BOX_AXES], before[3], after[3];
} cvy_outline_t;

typedef struct {
    const cvy_gemm_job_t *job;
    char *scratch;
    cvy_box_t box;
    int64_t pixel; /* the box's first */
    cvy_outline_t outline;
    cvy_box_t reach; /* see taps_in_reach */
    cvy_borders_t borders;
    cvy_range_t term_channels; /* whose terms for those are in scratch */
    cvy_box_t listed_taps;     /* what `rows` and `taps` are for */
    cvy_row_t *rows;
    cvy_tap_t taps[CVY_MAX_TAPS];
    int tap_count;
    bool rows_alike;
} cvy_gemm_task_t;

static inline const cvy_int8_gemm_t *int8_gemm(const cvy_pd_t *pd)
{
    return pd->problem.src.dtype == CVY_U8 ? &pd_isa(pd)->int8->u8 : &pd_isa(pd)->int8->s8;
}

cvy_form_t cvy_gemm_form(const cvy_pd_t *pd);

/* The implementation's init. */
cvy_status_t cvy_plan_gemm(cvy_pd_t *pd);

/* Follows a change of t->box. Most boxes are like the one before, and keep its rows. */
void cvy_enter_box(cvy_gemm_task_t *t);

/* Lists some of the taps in reach, and the box's rows for them. */
void cvy_list_rows(cvy_gemm_task_t *t, const cvy_box_t *taps);

#endif
