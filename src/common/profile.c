#include "common/profile.h"

#include "common/os.h"
#include "common/verbose.h"

static const char *const post_op_names[] = {
    [CVY_RELU] = "relu",
    [CVY_ABS] = "abs",
    [CVY_CLIP] = "clip",
    [CVY_CLIP_V2] = "clip_v2",
    [CVY_ELU] = "elu",
    [CVY_EXP] = "exp",
    [CVY_GELU_ERF] = "gelu_erf",
    [CVY_GELU_TANH] = "gelu_tanh",
    [CVY_HARDSIGMOID] = "hardsigmoid",
    [CVY_HARDSWISH] = "hardswish",
    [CVY_LINEAR] = "linear",
    [CVY_LOG] = "log",
    [CVY_LOGISTIC] = "logistic",
    [CVY_MISH] = "mish",
    [CVY_POW] = "pow",
    [CVY_ROUND] = "round",
    [CVY_SOFT_RELU] = "soft_relu",
    [CVY_SQRT] = "sqrt",
    [CVY_SQUARE] = "square",
    [CVY_SWISH] = "swish",
    [CVY_TANH] = "tanh",
    [CVY_SUM] = "sum",
    [CVY_ADD] = "add",
    [CVY_SUB] = "sub",
    [CVY_MUL] = "mul",
    [CVY_DIV] = "div",
    [CVY_MIN] = "min",
    [CVY_MAX] = "max",
    [CVY_EQ] = "eq",
    [CVY_NE] = "ne",
    [CVY_LT] = "lt",
    [CVY_LE] = "le",
    [CVY_GT] = "gt",
    [CVY_GE] = "ge",
    [CVY_PRELU] = "prelu",
};

static bool is_dense(const cvy_md_t *md, cvy_layout_t layout)
{
    cvy_md_t dense = *md;

    dense.layout = layout;
    dense = cvy_md_resolve(&dense, 1);
    for (int d = 0; d < md->ndims; d++) {
        if (md->dims[d] > 1 && md->strides[d] != dense.strides[d])
            return false;
    }
    return true;
}

/* null where it takes strides. benchdnn has none for split groups, so those come out dense. */
static const char *tag_of(const cvy_md_t *md)
{
    if (md->layout == CVY_PACKED)
        return "any";
    if (md->groups > 1)
        return md->strides[1] == 1 ? "gnxc" : "gncx";
    if (is_dense(md, CVY_CHANNELS_LAST))
        return "axb";
    return is_dense(md, CVY_CHANNELS_FIRST) ? "abx" : nullptr;
}

static void write_tensors(cvy_text_t *line, const cvy_md_t *md)
{
    const cvy_md_t *const tensors[] = {&md[CVY_ARG_SRC], &md[CVY_ARG_WEIGHTS], &md[CVY_ARG_DST]};
    bool has_strides = false;

    for (int i = 0; i < COUNT_OF(tensors); i++)
        cvy_text_append(line, "%s%s", i ? ":" : " --dt=", cvy_dtype_name(tensors[i]->dtype));
    if (md[CVY_ARG_BIAS].dtype != CVY_UNDEF)
        cvy_text_append(line, " --bia-dt=%s", cvy_dtype_name(md[CVY_ARG_BIAS].dtype));
    for (int i = 0; i < COUNT_OF(tensors); i++) {
        const char *tag = tag_of(tensors[i]);

        if (tag)
            cvy_text_append(line, " --%ctag=%s", "swd"[i], tag);
        else
            has_strides = true;
    }
    for (int i = 0; has_strides && i < COUNT_OF(tensors); i++) {
        cvy_text_append(line, i ? ":" : " --strides=");
        for (int d = 0; !tag_of(tensors[i]) && d < tensors[i]->ndims; d++)
            cvy_text_append(line, "%s%" PRId64, d ? "x" : "", tensors[i]->strides[d]);
    }
}

/* The three arguments from `first` on. Their values stay on the device, so benchdnn picks some. */
static void write_quants(cvy_text_t *line, const cvy_signature_t *signature, int first,
                         const char *option)
{
    static const char *const names[] = {"src", "wei", "dst"};

    for (int i = 0; i < COUNT_OF(names); i++) {
        const cvy_md_t *md = &signature->md[first + i];
        const char *single = signature->on_host[first + i] ? "host_scalar:1" : "common:1";

        if (md->dtype == CVY_UNDEF)
            continue;
        cvy_text_append(line, "%s%s:%s", option, names[i], md->dims[0] > 1 ? "per_oc" : single);
        if (is_int8(md->dtype))
            cvy_text_append(line, ":%s", cvy_dtype_name(md->dtype));
        option = "+";
    }
}

static void write_post_op(cvy_text_t *line, const cvy_step_t *step, const cvy_md_t *operand)
{
    const char *dtype = cvy_dtype_name(step->operand.dtype);
    int mask = 0;

    for (int d = 0; d < operand->ndims; d++)
        mask |= (operand->dims[d] > 1) << d;
    cvy_text_append(line, "%s", post_op_names[step->kind]);
    if (step->kind == CVY_PRELU)
        cvy_text_append(line, ":%d", mask);
    else if (step->kind >= CVY_ADD)
        cvy_text_append(line, ":%s:%d:%s", dtype, mask, operand->strides[1] == 1 ? "axb" : "abx");
    else if (step->kind == CVY_SUM)
        cvy_text_append(line, ":%.9g:%d:%s", (double)step->scale, step->zero_point, dtype);
    else if (step->alpha != 0 || step->beta != 0)
        cvy_text_append(line, ":%.9g:%.9g", (double)step->alpha, (double)step->beta);
}

static void write_attributes(cvy_text_t *line, const cvy_pd_t *pd)
{
    static const char *const fpmaths[] = {"strict", "tf32", "bf16", "f16", "any"};
    const cvy_problem_t *p = &pd->problem;

    if (p->algorithm != CVY_DIRECT)
        cvy_text_append(line, " --alg=%s", p->algorithm == CVY_AUTO ? "auto" : "wino");
    if (p->fpmath != CVY_FPMATH_STRICT)
        cvy_text_append(line, " --attr-fpmath=%s", fpmaths[p->fpmath]);
    if (pd->signature->user_scratchpad)
        cvy_text_append(line, " --attr-scratchpad=user");
    write_quants(line, pd->signature, CVY_ARG_SRC_SCALE, " --attr-scales=");
    write_quants(line, pd->signature, CVY_ARG_SRC_ZERO_POINT, " --attr-zero-points=");
    for (int i = 0; i < p->step_count; i++) {
        cvy_text_append(line, i ? "+" : " --attr-post-ops=");
        write_post_op(line, &p->steps[i], &pd->signature->operands[i]);
    }
}

static void write_sizes(cvy_text_t *line, const cvy_pd_t *pd)
{
    const cvy_md_t *src = &pd->signature->md[CVY_ARG_SRC];
    const cvy_md_t *dst = &pd->signature->md[CVY_ARG_DST];

    cvy_text_append(line, " ");
    if (pd->signature->md[CVY_ARG_WEIGHTS].ndims > src->ndims)
        cvy_text_append(line, "g%" PRId64, pd->problem.groups);
    cvy_text_append(line, "mb%" PRId64 "_ic%" PRId64 "oc%" PRId64, src->dims[0], src->dims[1],
                    dst->dims[1]);
    for (int d = 2; d < src->ndims; d++) {
        const int axis = d + 3 - src->ndims;
        const cvy_axis_t *a = &pd->problem.axis[axis];
        const int64_t values[] = {src->dims[d], dst->dims[d],   a->kernel,
                                  a->stride,    a->spacing - 1, a->pad};

        for (int i = 0; i < COUNT_OF(values); i++)
            cvy_text_append(line, "%s%c%c%" PRId64, i ? "" : "_", "ioksdp"[i], "dhw"[axis],
                            values[i]);
    }
}

void cvy_write_benchdnn_line(cvy_text_t *line, const cvy_pd_t *pd)
{
    static const char *const runtimes[] = {"auto", "cuda", "hip", "ocl", "ocl-cpu"};
    static const char *const directions[][2] = {
        {"FWD_I", "FWD_B"}, {"BWD_D", "BWD_D"}, {"BWD_W", "BWD_WB"}};
    const cvy_signature_t *signature = pd->signature;
    const cvy_engine_info_t *info = &pd->engine->info;

    cvy_text_append(line, "--%sconv --reset", signature->kind == CVY_DECONVOLUTION ? "de" : "");
    if (info->kind == CVY_GPU)
        cvy_text_append(line, " --engine=gpu --gpu-runtime=%s", runtimes[info->runtime]);
    cvy_text_append(line, " --dir=%s", directions[signature->prop][pd->problem.bias != CVY_UNDEF]);
    write_tensors(line, signature->md);
    write_attributes(line, pd);
    write_sizes(line, pd);
}

/* A comment, since benchdnn runs no reorders. */
static void write_reorder_line(cvy_text_t *line, const cvy_pd_t *pd)
{
    const cvy_md_t *src = &pd->signature->md[CVY_ARG_SRC];

    cvy_text_append(line, "# convoy: reorder %s:%s", cvy_dtype_name(src->dtype),
                    cvy_dtype_name(pd->reorder.dst.dtype));
    for (int d = 0; d < src->ndims; d++)
        cvy_text_append(line, "%c%" PRId64, d ? 'x' : ' ', src->dims[d]);
}

cvy_status_t cvy_run_profiled(const cvy_primitive_t *primitive, cvy_exec_t *exec)
{
    const cvy_pd_t *pd = primitive->pd;
    cvy_text_t line = {};

    TRY(cvy_stream_wait(exec->stream));

    const double start = cvy_os_milliseconds();

    TRY(cvy_run(primitive, exec));
    TRY(cvy_stream_wait(exec->stream));

    const double ms = cvy_os_milliseconds() - start;

    if (pd->is_reorder)
        write_reorder_line(&line, pd);
    else
        cvy_write_benchdnn_line(&line, pd);
    if (line.status == CVY_SUCCESS) /* the execution stands even if its report is lost */
        cvy_log("%s # %s %.4f ms", line.data, pd->name, ms);
    cvy_text_release(&line);
    return CVY_SUCCESS;
}
