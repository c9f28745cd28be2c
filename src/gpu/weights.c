#include "gpu/weights.h"

#include <string.h>

enum { FAMILY_GEMM = 0x100, FAMILY_DEPTHWISE, FORM_VERSION = 1 };

enum {
    FEW_CHANNELS = 4,     /* up to here, taps are folded */
    MAX_FOLD_BYTES = 128, /* a folded tap is one pipeline stage at most */
    FMA_MERGED_ROWS = 16, /* the FMA step's narrowest tile */
};

static bool is_gemm(const cvy_weights_t *weights)
{
    return weights->layout == CVY_PACKED && weights->packing.family == FAMILY_GEMM;
}

static cvy_gpu_gemm_form_t gemm_form_of(const cvy_packing_t *packing)
{
    cvy_gpu_gemm_form_t form;
    memcpy(&form, packing->blocks, sizeof form);
    return form;
}

static cvy_dtype_t stored_type(const cvy_weights_t *weights)
{
    return is_gemm(weights) ? (cvy_dtype_t)gemm_form_of(&weights->packing).dtype : weights->dtype;
}

bool cvy_gpu_knows_packing(const cvy_packing_t *packing)
{
    return (packing->family == FAMILY_GEMM || packing->family == FAMILY_DEPTHWISE) &&
           packing->version == FORM_VERSION;
}

cvy_gpu_weights_view_t cvy_gpu_weights_view(const cvy_problem_t *p, const cvy_weights_t *weights)
{
    cvy_gpu_weights_view_t view = {.merge = 1, .fold = 1, .rows_in_group = p->oc};

    if (weights->layout != CVY_PACKED) {
        view.group = weights->stride.group;
        view.oc = weights->stride.oc;
        view.ic = weights->stride.ic;
        memcpy(view.axis, weights->stride.axis, sizeof view.axis);
        return view;
    }
    if (!is_gemm(weights)) {
        view.group = 1;
        view.axis[2] = cvy_gpu_depthwise_pitch(p);
        view.axis[1] = view.axis[2] * p->axis[2].kernel;
        view.axis[0] = view.axis[1] * p->axis[1].kernel;
        return view;
    }

    const cvy_gpu_gemm_form_t form = gemm_form_of(&weights->packing);
    const int64_t in_chunk = CVY_GPU_CHUNK_BYTES / (int64_t)cvy_dtype_size(stored_type(weights));
    view.group = p->ic;
    view.ic = 1;
    view.axis[2] = form.chunks * in_chunk;
    view.axis[1] = view.axis[2] * form.taps_w;
    view.axis[0] = view.axis[1] * p->axis[1].kernel;
    view.merge = form.merge;
    view.fold = form.fold;
    view.blocks = div_up(form.merge * p->oc, CVY_GPU_BLOCK_ROWS);
    view.row_chunks = view.axis[0] * p->axis[0].kernel / in_chunk;
    return view;
}

int64_t cvy_gpu_form_bytes(const cvy_problem_t *p, const cvy_weights_t *weights)
{
    const cvy_gpu_weights_view_t view = cvy_gpu_weights_view(p, weights);

    if (!is_gemm(weights))
        return view.axis[0] * p->axis[0].kernel * (int64_t)cvy_dtype_size(weights->dtype);
    return p->groups / view.merge * view.blocks * view.row_chunks * CVY_GPU_BLOCK_ROWS *
           CVY_GPU_CHUNK_BYTES;
}

static cvy_status_t use_form(cvy_pd_t *pd, cvy_packing_t packing)
{
    const cvy_weights_t weights = {
        .dtype = pd->problem.weights.dtype, .layout = CVY_PACKED, .packing = packing};

    packing.version = FORM_VERSION;
    packing.size = cvy_gpu_form_bytes(&pd->problem, &weights);
    return cvy_pd_use_packed_weights(pd, packing);
}

static int64_t choose_merge(const cvy_problem_t *p, int64_t rows)
{
    int64_t merge = max64(1, rows / max64(p->ic, p->oc));
    while (p->groups % merge)
        merge--;
    return merge;
}

/* A multiple of the stride where that is possible: a folded tap then reads what the next tap read
 * for an earlier pixel, and the two can share it. */
static int64_t choose_fold(const cvy_axis_t *w, int64_t pixel_bytes)
{
    const int64_t strides = max64(1, CVY_GPU_CHUNK_BYTES / pixel_bytes / w->stride);
    return min64(min64(w->kernel, strides * w->stride), MAX_FOLD_BYTES / pixel_bytes);
}

static cvy_gpu_gemm_form_t choose_gemm_form(const cvy_problem_t *p, bool for_matrix_units)
{
    const cvy_dtype_t dtype = is_int8(p->src.dtype) ? p->weights.dtype : p->src.dtype;
    const cvy_axis_t *w = &p->axis[2];
    const int64_t merge = choose_merge(p, for_matrix_units ? CVY_GPU_BLOCK_ROWS : FMA_MERGED_ROWS);
    const int64_t pixel_bytes = merge * p->ic * (int64_t)cvy_dtype_size(dtype);
    const bool folds = merge * p->ic <= FEW_CHANNELS && w->spacing == 1;
    const int64_t fold = folds ? choose_fold(w, pixel_bytes) : 1;
    int64_t chunks = div_up(fold * pixel_bytes, CVY_GPU_CHUNK_BYTES);
    int64_t taps_w = div_up(w->kernel, fold);

    if (for_matrix_units && folds && chunks == 1 && taps_w > 1)
        taps_w = round_up(taps_w, 2);
    else if (for_matrix_units) /* the copy engine's rows are 32, 64 or 128 bytes */
        chunks = round_up(chunks, chunks > 2 ? 4 : 2);
    return (cvy_gpu_gemm_form_t){(int32_t)dtype,  (int32_t)merge,
                                 (int32_t)fold,   (int32_t)chunks,
                                 (int32_t)taps_w, for_matrix_units && dtype == CVY_F32};
}

bool cvy_gpu_fits_gemm_form(const cvy_problem_t *p)
{
    const int64_t limit = INT64_C(1) << 24;
    return p->ic < limit && tap_count(p) < limit && tap_count(p) * (p->ic + 64) < 16 * limit &&
           p->groups * p->oc < limit && p->groups * p->ic < limit;
}

cvy_status_t cvy_gpu_use_gemm_weights(cvy_pd_t *pd, bool for_matrix_units,
                                      cvy_gpu_gemm_form_t *form)
{
    cvy_packing_t packing = {.family = FAMILY_GEMM};

    *form = choose_gemm_form(&pd->problem, for_matrix_units);
    memcpy(packing.blocks, form, sizeof *form);
    return use_form(pd, packing);
}

cvy_status_t cvy_gpu_use_depthwise_weights(cvy_pd_t *pd)
{
    return use_form(pd, (cvy_packing_t){.family = FAMILY_DEPTHWISE});
}

cvy_status_t cvy_gpu_use_any_weights(cvy_pd_t *pd)
{
    const cvy_weights_t *weights = &pd->problem.weights;

    if (weights->layout == CVY_PACKED && cvy_gpu_knows_packing(&weights->packing))
        return use_form(pd, weights->packing);
    return cvy_pd_use_strided_weights(pd);
}

void cvy_gpu_include_weights(cvy_text_t *source, const cvy_weights_t *weights)
{
    cvy_gpu_define(source, "GEMM_FORM", is_gemm(weights));
    cvy_gpu_define(source, "STORED_TYPE", stored_type(weights));
    cvy_gpu_define(source, "STORES_TF32", is_gemm(weights) && gemm_form_of(&weights->packing).tf32);
    cvy_gpu_include(source, cvy_kernel_weights);
}
