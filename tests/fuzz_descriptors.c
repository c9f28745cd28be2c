/* A libFuzzer target for the descriptor API. It builds a consistent convolution, whose sizes may
 * be extreme, and spoils some fields. The CPU runs what is accepted and small, and fuzz_device.c's
 * GPU generates its kernels. */
#include <convoy.h>
#include <stdlib.h>
#include <string.h>

enum { POST_OPS = 3, MAX_BYTES = 1 << 14, MAX_SCRATCHPAD = 1 << 24, MAX_WORK = 1 << 22 };

typedef struct {
    const uint8_t *data;
    size_t size;
} input_t;

typedef struct {
    cvy_conv_desc_t conv;
    cvy_post_op_t post_ops[POST_OPS];
    cvy_quant_t quants[6];
} request_t;

static unsigned next(input_t *input, unsigned limit)
{
    if (input->size == 0)
        return 0;
    input->size--;
    return *input->data++ % limit;
}

/* Mostly small; else next to a power of two. It wraps, as do the sizes made from it. */
static uint64_t number(input_t *input)
{
    const unsigned byte = next(input, 256);

    return byte < 192 ? byte % 12 : (UINT64_C(1) << (byte - 192)) + next(input, 3) - 1;
}

static cvy_md_t start_md(input_t *input, cvy_dtype_t dtype, uint64_t first, uint64_t second)
{
    return cvy_md(dtype, (cvy_layout_t)((CVY_ANY + next(input, 3)) % 4),
                  CVY_DIMS((int64_t)first, (int64_t)second));
}

static void add_axis(input_t *input, cvy_conv_desc_t *conv)
{
    const int axis = conv->src.ndims - 2;
    const uint64_t in = 1 + number(input);
    const uint64_t kernel = 1 + number(input);
    const uint64_t stride = 1 + number(input) % INT32_MAX;
    const uint64_t dilation = number(input);
    const uint64_t begin = number(input);
    const uint64_t end = next(input, 8) == 1 ? -number(input) : number(input);
    const uint64_t extent = (kernel - 1) * (dilation + 1) + 1;

    conv->strides[axis] = (int64_t)stride;
    conv->dilations[axis] = (int64_t)dilation;
    conv->pad_begin[axis] = (int64_t)begin;
    conv->pad_end[axis] = (int64_t)end;
    conv->src.dims[conv->src.ndims++] = (int64_t)in;
    conv->weights.dims[conv->weights.ndims++] = (int64_t)kernel;
    conv->dst.dims[conv->dst.ndims++] =
        (int64_t)(conv->kind == CVY_DECONVOLUTION ? (in - 1) * stride + extent - begin - end
                                                  : (in + begin + end - extent) / stride + 1);
}

static void describe(input_t *input, request_t *request)
{
    cvy_conv_desc_t *conv = &request->conv;
    const cvy_dtype_t dtype = (cvy_dtype_t)(CVY_F32 + next(input, CVY_U8));
    const uint64_t batch = number(input) ^ 1;
    const uint64_t groups = 1 + number(input);
    const uint64_t ic = 1 + number(input);
    const uint64_t oc = 1 + number(input);

    conv->prop = (cvy_prop_t)next(input, 3);
    conv->kind = (cvy_conv_kind_t)next(input, 2);
    conv->algorithm = (cvy_algorithm_t)next(input, 3);
    conv->src = start_md(input, dtype, batch, groups * ic);
    conv->dst = start_md(input, dtype, batch, groups * oc);
    conv->weights = start_md(input, dtype, groups, oc);
    conv->weights.dims[conv->weights.ndims++] = (int64_t)ic;
    conv->bias = cvy_md((cvy_dtype_t)next(input, CVY_S8), CVY_ANY, CVY_DIMS(conv->dst.dims[1]));
    for (unsigned axes = 1 + next(input, 3); axes > 0; axes--)
        add_axis(input, conv);
    for (int i = 0; i < POST_OPS; i++) {
        request->post_ops[i].kind = (cvy_post_op_kind_t)next(input, CVY_PRELU + 1);
        request->post_ops[i].operand = conv->prop == CVY_BACKWARD_DATA ? conv->src : conv->dst;
    }
    for (int i = 0; i < 6; i++) {
        if (next(input, 2))
            request->quants[i] =
                (cvy_quant_t){i < 3 ? CVY_F32 : CVY_S32, (int)next(input, 6), 0, 0};
    }
    for (unsigned spoiled = next(input, 8); spoiled > 0; spoiled--) {
        const size_t word = (next(input, 256) * 256 + next(input, 256)) % (sizeof *request / 4);
        const uint32_t value = (uint32_t)number(input);

        memcpy((char *)request + 4 * word, &value, sizeof value);
    }
}

static double elements(const cvy_md_t *md)
{
    double count = 1;

    for (int d = 0; d < md->ndims; d++)
        count *= (double)md->dims[d];
    return count;
}

/* Exactly as large as the descriptor says, so that the sanitizer sees any step outside. */
static int provide(cvy_memory_t *memory, cvy_md_t md, size_t limit)
{
    const size_t bytes = cvy_md_size(&md);

    memory->md = md;
    if (bytes > limit || (bytes > 0 && elements(&md) > (double)limit))
        return 0;
    memory->handle = bytes > 0 ? calloc(1, bytes) : nullptr;
    return 1;
}

/* Only creates the primitive if there is no stream. */
static void run(cvy_pd_t *pd, cvy_stream_t *stream, const cvy_attr_t *attr)
{
    cvy_memory_t operands[POST_OPS] = {};
    cvy_args_t args = {.operands = operands};
    cvy_memory_t *const fields[] = {&args.src,
                                    &args.weights,
                                    &args.bias,
                                    &args.dst,
                                    &args.src_scale,
                                    &args.weights_scale,
                                    &args.dst_scale,
                                    &args.src_zero_point,
                                    &args.weights_zero_point,
                                    &args.dst_zero_point,
                                    &args.scratchpad};
    cvy_primitive_t *primitive = nullptr;
    int is_small = 1;

    for (cvy_arg_t arg = CVY_ARG_SRC; arg <= CVY_ARG_SCRATCHPAD; arg++)
        is_small &= provide(fields[arg], cvy_pd_md(pd, arg),
                            arg == CVY_ARG_SCRATCHPAD ? MAX_SCRATCHPAD : MAX_BYTES);
    for (int i = 0; i < attr->post_op_count; i++) {
        cvy_md_t md = attr->post_ops[i].operand;

        md.layout = md.layout == CVY_ANY ? CVY_CHANNELS_LAST : md.layout;
        is_small &= provide(&operands[i], md, MAX_BYTES);
    }
    /* Small tensors can still take 2^28 multiplications, which would pass for a hang. */
    is_small &=
        elements(&args.weights.md) * (elements(&args.src.md) + elements(&args.dst.md)) <= MAX_WORK;
    if (cvy_primitive_create(&primitive, pd) == CVY_SUCCESS && stream && is_small)
        cvy_primitive_execute(primitive, stream, &args);
    cvy_primitive_destroy(primitive);
    for (int arg = 0; arg <= CVY_ARG_SCRATCHPAD; arg++)
        free(fields[arg]->handle);
    for (int i = 0; i < POST_OPS; i++)
        free(operands[i].handle);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static cvy_engine_t *cpu, *gpu;
    static cvy_stream_t *cpu_stream;
    input_t input = {data, size};
    request_t request = {};
    cvy_pd_iterator_t *iterator = nullptr;
    cvy_pd_t *pd = nullptr;
    cvy_md_t form;

    if (!cpu && (cvy_engine_create(&cpu, &(cvy_engine_desc_t){.threads = 2}) ||
                 cvy_engine_create(&gpu, &(cvy_engine_desc_t){.kind = CVY_GPU}) ||
                 cvy_stream_create(&cpu_stream, cpu)))
        abort();

    cvy_engine_t *engine = next(&input, 2) ? gpu : cpu;
    cvy_stream_t *stream = engine == cpu ? cpu_stream : nullptr;

    describe(&input, &request);

    const cvy_quant_t *q = request.quants;
    const int post_op_count = (int)next(&input, POST_OPS + 1);
    const cvy_attr_t attr = {
        request.post_ops,    post_op_count, CVY_FPMATH_STRICT, q[0], q[1], q[2], q[3], q[4], q[5],
        .user_scratchpad = 1};
    const cvy_attr_t quantize = {.dst_scale = q[2], .dst_zero_point = q[5], .user_scratchpad = 1};

    cvy_pd_iterator_create(&iterator, engine, &request.conv, &attr);
    while (cvy_pd_iterator_next(iterator, &pd) == CVY_SUCCESS) {
        run(pd, stream, &attr);
        cvy_pd_destroy(pd);
    }
    cvy_pd_iterator_destroy(iterator);
    if (cvy_conv_weights_md(&form, engine, &request.conv, &attr) == CVY_SUCCESS &&
        cvy_reorder_pd_create(&pd, engine, &request.conv.weights, &form, &quantize) == CVY_SUCCESS)
        run(pd, stream, &quantize);
    cvy_pd_destroy(pd);
    return 0;
}
