/* The reorder between strided tensors: layout, type, scales and zero points. */
#include <string.h>

#include "gpu/generic.h"

/* As in kernels/reorder.cl. */
enum { SRC, DST, SRC_SCALE, DST_SCALE, SRC_ZERO_POINT, DST_ZERO_POINT, OPERAND_COUNT };

/* When a reorder transposes, a thread reads a whole memory sector of 32 bytes. */
enum { RUN_BYTES = 32, CHUNK = 8, WARP = 32, LAST = CVY_MAX_DIMS - 1 };

typedef struct {
    int64_t stride[CVY_MAX_DIMS], group_channels, group_jump, offset;
} operand_t;

typedef struct {
    int64_t items, run, channel_dim, dims[CVY_MAX_DIMS];
    int64_t runs, run_step, element_step;
    cvy_gpu_divisor_t divisors[CVY_MAX_DIMS];
    operand_t operand[OPERAND_COUNT];
} args_t;

static cvy_quant_t quant_of(const cvy_reorder_problem_t *r, int which)
{
    const cvy_quant_t all[OPERAND_COUNT] = {
        {.dtype = r->src.dtype}, {.dtype = r->dst.dtype}, r->src_scale, r->dst_scale,
        r->src_zero_point,       r->dst_zero_point,
    };

    return all[which];
}

static operand_t tensor_operand(const cvy_md_t *md)
{
    operand_t operand = {};

    memcpy(operand.stride, md->strides, (size_t)md->ndims * sizeof md->strides[0]);
    if (md->groups > 1) {
        operand.group_channels = md->dims[1] / md->groups;
        operand.group_jump = md->group_stride - operand.group_channels * md->strides[1];
    }
    return operand;
}

/* Dense over the dimensions in the mask. */
static operand_t quant_operand(const cvy_md_t *md, int mask)
{
    operand_t operand = {};
    int64_t stride = 1;

    for (int i = md->ndims - 1; i >= 0; i--) {
        if (mask >> i & 1) {
            operand.stride[i] = stride;
            stride *= md->dims[i];
        }
    }
    return operand;
}

static void swap(int64_t *array, int i, int j)
{
    const int64_t held = array[i];

    array[i] = array[j];
    array[j] = held;
}

static void swap_dims(args_t *args, int i, int j)
{
    swap(args->dims, i, j);
    for (int which = 0; which < OPERAND_COUNT; which++)
        swap(args->operand[which].stride, i, j);
    if (args->channel_dim == i || args->channel_dim == j)
        args->channel_dim = i + j - args->channel_dim;
}

/* Moves to `place` the dimension, of those up to it, along which an operand's stride is least. */
static void move_innermost(args_t *args, int which, int place)
{
    const int64_t *stride = args->operand[which].stride;
    int best = place;

    for (int i = 0; i < place; i++)
        if (args->dims[i] > 1 && (args->dims[best] == 1 || stride[i] < stride[best]))
            best = i;
    swap_dims(args, best, place);
}

static bool is_grouped(const args_t *args)
{
    return args->operand[SRC].group_jump || args->operand[DST].group_jump;
}

/* In every operand, `outer` goes on where `inner` ends. */
static bool continues(const args_t *args, int inner, int outer)
{
    for (const operand_t *o = args->operand; o < args->operand + OPERAND_COUNT; o++)
        if (o->stride[outer] != o->stride[inner] * args->dims[inner])
            return false;
    return !is_grouped(args) || (args->channel_dim != inner && args->channel_dim != outer);
}

/* A dimension that has been joined to another is left with size 1. */
static void join_dims(args_t *args)
{
    for (int inner = 0; inner < CVY_MAX_DIMS; inner++) {
        for (int outer = 0; outer < CVY_MAX_DIMS && args->dims[inner] > 1; outer++) {
            if (outer != inner && args->dims[outer] > 1 && continues(args, inner, outer)) {
                args->dims[inner] *= args->dims[outer];
                args->dims[outer] = 1;
                outer = -1;
            }
        }
    }
}

/* dst's innermost dimension goes last but one, and src's innermost of the others last. But where
 * both have the same, and it is long, it goes last, and a dimension of size 1 before it. */
static void plan_runs(args_t *args, int64_t src_size)
{
    const int64_t *stride = args->operand[SRC].stride;

    move_innermost(args, DST, LAST);
    move_innermost(args, SRC, LAST - 1);
    swap_dims(args, LAST - 1, LAST);
    for (int place = LAST - 2; place > 0; place--)
        move_innermost(args, DST, place);

    const bool transposes = args->dims[LAST] > 1 && stride[LAST] < stride[LAST - 1];

    args->run = args->run_step = transposes ? RUN_BYTES / src_size : CHUNK;
    args->runs = div_up(args->dims[LAST], args->run);
    args->element_step = 1;
    if (transposes || args->dims[LAST - 1] < CHUNK * WARP || args->dims[0] > 1)
        return;
    swap_dims(args, LAST - 1, LAST);
    swap_dims(args, 0, LAST - 1);
    args->runs = args->element_step = round_up(div_up(args->dims[LAST], CHUNK), WARP);
    args->run_step = 1;
}

static bool is_narrow(const args_t *args)
{
    return args->items > 0 && args->items <= INT32_MAX;
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_reorder_problem_t *r = &pd->reorder;
    args_t *args = (args_t *)pd->config;

    REQUIRE(pd, r->dst.layout == CVY_STRIDED, "dst is packed");

    *args = (args_t){.channel_dim = 1};
    for (int i = 0; i < CVY_MAX_DIMS; i++)
        args->dims[i] = i < r->src.ndims ? r->src.dims[i] : 1;
    args->operand[SRC] = tensor_operand(&r->src);
    args->operand[DST] = tensor_operand(&r->dst);
    for (int i = SRC_SCALE; i < OPERAND_COUNT; i++)
        args->operand[i] = quant_operand(&r->src, quant_of(r, i).mask);

    join_dims(args);
    plan_runs(args, (int64_t)cvy_dtype_size(r->src.dtype));
    args->items = args->runs;
    for (int i = 0; i < LAST; i++)
        args->items *= args->dims[i];
    for (int i = 0; i < CVY_MAX_DIMS && is_narrow(args); i++)
        args->divisors[i] = cvy_gpu_divisor(i == LAST ? args->runs : args->dims[i]);
    return CVY_SUCCESS;
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    static const char *const type_macros[OPERAND_COUNT] = {
        "SRC_TYPE",           "DST_TYPE", "SRC_SCALE_TYPE", "DST_SCALE_TYPE", "SRC_ZERO_POINT_TYPE",
        "DST_ZERO_POINT_TYPE"};
    cvy_text_t source = cvy_gpu_begin_item_source(primitive->pd->engine);
    const args_t *args = (const args_t *)primitive->pd->config;
    int host_scalars = 0;

    for (int i = 0; i < OPERAND_COUNT; i++) {
        const cvy_quant_t quant = quant_of(&primitive->pd->reorder, i);

        cvy_gpu_define(&source, type_macros[i], quant.dtype);
        host_scalars |= (quant.dtype && quant.host_scalar) << i;
    }
    cvy_gpu_define(&source, "HOST_SCALARS", host_scalars);
    cvy_gpu_define(&source, "MAX_DIMS", CVY_MAX_DIMS);
    cvy_gpu_define(&source, "CHUNK", CHUNK);
    cvy_gpu_define(&source, "NARROW", is_narrow(args));
    cvy_gpu_define(&source, "GROUPED", is_grouped(args));
    cvy_gpu_include(&source, cvy_kernel_reorder);
    return cvy_gpu_create_kernel(primitive, &source, "reorder", 0);
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    cvy_place_t places[OPERAND_COUNT] = {
        exec->src,           exec->dst, exec->src_scale, exec->dst_scale, exec->src_zero_point,
        exec->dst_zero_point};
    args_t args = *(const args_t *)primitive->pd->config;
    cvy_gpu_launch_t launch = cvy_gpu_item_launch(primitive->pd->engine, args.items);

    for (int i = 0; i < OPERAND_COUNT; i++) {
        const cvy_quant_t quant = quant_of(&primitive->pd->reorder, i);

        if (quant.dtype && quant.host_scalar)
            memcpy(&args.operand[i].offset, (const char *)places[i].handle + places[i].offset,
                   cvy_dtype_size(quant.dtype));
        else
            args.operand[i].offset = (int64_t)places[i].offset;
        if (!quant.dtype || quant.host_scalar)
            places[i].handle = nullptr;
        cvy_gpu_add_param(&launch, &places[i].handle, sizeof places[i].handle);
    }
    cvy_gpu_add_param(&launch, &args, sizeof args);
    return cvy_gpu_launch(exec->stream, primitive->state, &launch);
}

const cvy_impl_t cvy_gpu_reorder = {.name = "reorder",
                                    .init = init,
                                    .create = create,
                                    .execute = execute,
                                    .destroy = cvy_gpu_destroy_kernel};
