/* Times oneDNN's CPU convolution on shape files, taking benchdnn's flags, left to right.
 *
 * Prints `perf,NAME,IMPL,MILLISECONDS` per problem. With a fixed layout it reports the faster of
 * running in place and reordering to oneDNN's favourite layout and back. */
#include <dnnl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../shape.h"
#include "../words.h"

#define OK(call)                                                                                   \
    do {                                                                                           \
        if ((call) != dnnl_success) {                                                              \
            fprintf(stderr, "failed: %s\n", #call);                                                \
            exit(EXIT_FAILED);                                                                     \
        }                                                                                          \
    } while (0)

enum { MIN_RUNS = 3, TIMING_MS = 60, IMPL_CHARS = 96, ACTIVATIONS = 2 };

typedef struct {
    dnnl_primitive_t primitive;
    int count;
    dnnl_exec_arg_t args[12];
} step_t;

typedef struct {
    const shape_t *shape;
    bool backward_data, backward_weights;
    dnnl_data_type_t type;
    dnnl_dims_t src_dims, dst_dims, strides, dilations, pad_begin, pad_end;
    dnnl_memory_desc_t src, weights, bias, dst;
} layer_t;

/* The words in force are those in [first_flag, last_flag). */
static char **first_flag, **last_flag;
static dnnl_engine_t engine;
static dnnl_stream_t stream;

static const char *flag(const char *prefix, const char *fallback)
{
    for (char **word = first_flag; word < last_flag; word++)
        if (strncmp(*word, prefix, strlen(prefix)) == 0)
            fallback = *word + strlen(prefix);
    return fallback;
}

static dnnl_memory_desc_t describe(int ndims, const dnnl_dim_t *dims, dnnl_data_type_t type,
                                   dnnl_format_tag_t tag)
{
    dnnl_memory_desc_t md;
    dnnl_dims_t all = {};
    memcpy(all, dims, (size_t)ndims * sizeof *dims);
    OK(dnnl_memory_desc_create_with_tag(&md, ndims, all, type, tag));
    return md;
}

static dnnl_memory_t filled(const_dnnl_memory_desc_t md)
{
    dnnl_memory_t memory;
    dnnl_data_type_t type;
    void *data;
    OK(dnnl_memory_create(&memory, md, engine, DNNL_MEMORY_ALLOCATE));
    OK(dnnl_memory_get_data_handle(memory, &data));
    OK(dnnl_memory_desc_query(md, dnnl_query_data_type, &type));
    for (size_t i = 0, n = dnnl_memory_desc_get_size(md) / dnnl_data_type_size(type); i < n; i++) {
        unsigned noise = (unsigned)(i + 1) * 2654435761U >> 16;
        if (type == dnnl_f32)
            ((float *)data)[i] = (float)noise / 32768 - 1;
        else if (type == dnnl_s32)
            ((int32_t *)data)[i] = (int32_t)(1 + noise % 100);
        else if (type == dnnl_bf16)
            ((uint16_t *)data)[i] = (uint16_t)(0x3e00 | (noise & 0x81ff));
        else
            ((uint8_t *)data)[i] = (uint8_t)noise;
    }
    return memory;
}

static void bind(step_t *step, int arg, dnnl_memory_t memory)
{
    step->args[step->count++] = (dnnl_exec_arg_t){arg, memory};
}

static step_t reorder(dnnl_memory_t from, dnnl_memory_t to)
{
    const_dnnl_memory_desc_t a, b;
    dnnl_primitive_desc_t pd;
    step_t step = {};
    OK(dnnl_memory_get_memory_desc(from, &a));
    OK(dnnl_memory_get_memory_desc(to, &b));
    OK(dnnl_reorder_primitive_desc_create(&pd, a, engine, b, engine, nullptr));
    OK(dnnl_primitive_create(&step.primitive, pd));
    bind(&step, DNNL_ARG_FROM, from);
    bind(&step, DNNL_ARG_TO, to);
    return step;
}

/* The fastest run of the steps, which it then frees. Only the first step owns its memories. */
static double fastest_ms(step_t *steps, int count)
{
    double best = INFINITY, begin = now_ms();
    for (int run = 0; run < MIN_RUNS || now_ms() - begin < TIMING_MS; run++) {
        double start = now_ms();
        for (const step_t *step = steps; step < steps + count; step++)
            OK(dnnl_primitive_execute(step->primitive, stream, step->count, step->args));
        OK(dnnl_stream_wait(stream));
        best = fmin(best, now_ms() - start);
    }
    for (int s = 0; s < count; s++)
        dnnl_primitive_destroy(steps[s].primitive);
    for (int a = 0; a < steps[0].count; a++)
        dnnl_memory_destroy(steps[0].args[a].memory);
    return best;
}

static layer_t describe_layer(const shape_t *shape, dnnl_format_tag_t tag)
{
    const char *dt = flag("--dt=", "f32"), *dir = flag("--dir=", "FWD_I");
    bool int8 = strchr(dt, '8'), grouped = shape->groups > 1;
    dnnl_dim_t mb = strtol(flag("--mb=", "1"), nullptr, 10);
    layer_t l = {
        .shape = shape,
        .backward_data = strcmp(dir, "BWD_D") == 0,
        .backward_weights = strcmp(dir, "BWD_W") == 0,
        .type = int8         ? dnnl_u8
                : *dt == 'b' ? dnnl_bf16
                             : dnnl_f32,
        .src_dims = {mb, shape->ic},
        .dst_dims = {mb, shape->oc},
    };
    dnnl_dims_t weights = {shape->groups, shape->oc / shape->groups, shape->ic / shape->groups};
    for (int a = 0; a < shape->axes; a++) {
        const axis_t *axis = &shape->axis[3 - shape->axes + a];
        l.src_dims[2 + a] = axis->in;
        l.dst_dims[2 + a] = axis->out;
        weights[3 + a] = axis->kernel;
        l.strides[a] = axis->stride;
        l.dilations[a] = axis->dilation;
        l.pad_begin[a] = axis->pad_begin;
        l.pad_end[a] = axis->pad_end;
    }
    int ndims = shape->axes + 2;
    l.src = describe(ndims, l.src_dims, l.type, tag);
    l.dst = describe(ndims, l.dst_dims, l.type, tag);
    l.weights =
        describe(ndims + grouped, weights + !grouped, int8 ? dnnl_s8 : l.type, dnnl_format_tag_any);
    if (*flag("--bia-dt=", ""))
        l.bias = describe(1, &shape->oc, dnnl_f32, dnnl_x);
    return l;
}

/* The attributes of compare.py's suites. Their arguments go into `conv`. */
static dnnl_primitive_attr_t make_attr(const shape_t *shape, step_t *conv)
{
    dnnl_primitive_attr_t attr;
    OK(dnnl_primitive_attr_create(&attr));
    if (*flag("--attr-post-ops=", "")) {
        dnnl_post_ops_t ops;
        OK(dnnl_post_ops_create(&ops));
        OK(dnnl_post_ops_append_eltwise(ops, dnnl_eltwise_relu, 0, 0));
        OK(dnnl_primitive_attr_set_post_ops(attr, ops));
    }
    if (*flag("--attr-scales=", "")) {
        OK(dnnl_primitive_attr_set_scales_mask(attr, DNNL_ARG_WEIGHTS, shape->groups > 1 ? 3 : 1));
        bind(conv, DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS,
             filled(describe(1, &shape->oc, dnnl_f32, dnnl_x)));
    }
    for (int side = 0; side < 2 && *flag("--attr-zero-points=", ""); side++) {
        int arg = side ? DNNL_ARG_DST : DNNL_ARG_SRC;
        OK(dnnl_primitive_attr_set_zero_points_mask(attr, arg, 0));
        bind(conv, DNNL_ARG_ATTR_ZERO_POINTS | arg,
             filled(describe(1, &(dnnl_dim_t){1}, dnnl_s32, dnnl_x)));
    }
    return attr;
}

static dnnl_primitive_desc_t make_pd(const layer_t *l, dnnl_primitive_attr_t attr)
{
    dnnl_primitive_desc_t pd, forward;
    if (l->shape->deconv) {
        OK(dnnl_deconvolution_forward_primitive_desc_create(
            &pd, engine, dnnl_forward_inference, dnnl_deconvolution_direct, l->src, l->weights,
            l->bias, l->dst, l->strides, l->dilations, l->pad_begin, l->pad_end, attr));
        return pd;
    }
    bool training = l->backward_data || l->backward_weights;
    OK(dnnl_convolution_forward_primitive_desc_create(
        &forward, engine, training ? dnnl_forward_training : dnnl_forward_inference,
        dnnl_convolution_auto, l->src, l->weights, l->bias, l->dst, l->strides, l->dilations,
        l->pad_begin, l->pad_end, attr));
    pd = forward;
    if (l->backward_data)
        OK(dnnl_convolution_backward_data_primitive_desc_create(
            &pd, engine, dnnl_convolution_auto, l->src, l->weights, l->dst, l->strides,
            l->dilations, l->pad_begin, l->pad_end, forward, attr));
    if (l->backward_weights)
        OK(dnnl_convolution_backward_weights_primitive_desc_create(
            &pd, engine, dnnl_convolution_auto, l->src, l->weights, nullptr, l->dst, l->strides,
            l->dilations, l->pad_begin, l->pad_end, forward, attr));
    return pd;
}

static double measure(const shape_t *shape, dnnl_format_tag_t user_tag, bool through_reorders,
                      char *impl)
{
    layer_t l = describe_layer(shape, through_reorders ? dnnl_format_tag_any : user_tag);
    step_t steps[3] = {}, *conv = steps;
    if (l.bias)
        bind(conv, DNNL_ARG_BIAS, filled(l.bias));
    dnnl_primitive_desc_t pd = make_pd(&l, make_attr(shape, conv));
    OK(dnnl_primitive_create(&conv->primitive, pd));
    const char *name;
    OK(dnnl_primitive_desc_query(pd, dnnl_query_impl_info_str, 0, &name));
    snprintf(impl, IMPL_CHARS, "%.80s%s", name, through_reorders ? "+reorders" : "");

    bool forward = !l.backward_data && !l.backward_weights;
    int count = 1, args[] = {l.backward_data ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC,
                             forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST,
                             l.backward_weights ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS};
    dnnl_memory_t outer[ACTIVATIONS] = {};
    for (int a = 0; a < COUNT(args); a++) {
        dnnl_memory_t memory =
            filled(dnnl_primitive_desc_query_md(pd, dnnl_query_exec_arg_md, args[a]));
        bind(conv, args[a], memory);
        if (!through_reorders || a >= ACTIVATIONS)
            continue;
        outer[a] = filled(describe(shape->axes + 2, a ? l.dst_dims : l.src_dims, l.type, user_tag));
        bool is_output = a ? forward : l.backward_data;
        steps[count++] = is_output ? reorder(memory, outer[a]) : reorder(outer[a], memory);
    }
    double ms = fastest_ms(steps, count);
    for (int a = 0; a < ACTIVATIONS; a++)
        dnnl_memory_destroy(outer[a]);
    return ms;
}

static bool time_problem(const char *word)
{
    static const dnnl_format_tag_t first[] = {dnnl_ncw, dnnl_nchw, dnnl_ncdhw};
    static const dnnl_format_tag_t last[] = {dnnl_nwc, dnnl_nhwc, dnnl_ndhwc};
    shape_t shape;
    if (!shape_parse(&shape, word, flag("--deconv", nullptr)))
        return false;
    const char *name = flag("--stag=", "any");
    bool any = strcmp(name, "any") == 0;
    dnnl_format_tag_t tag =
        any ? dnnl_format_tag_any : (strcmp(name, "abx") == 0 ? first : last)[shape.axes - 1];
    char impl[2][IMPL_CHARS];
    double in_place = measure(&shape, tag, false, impl[0]);
    double reordered = any ? INFINITY : measure(&shape, tag, true, impl[1]);
    printf("perf,%s,%s,%.6f\n", shape.name, impl[reordered < in_place], fmin(in_place, reordered));
    return true;
}

static bool time_batch(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return COMPLAIN("cannot be read");
    word_reader_t reader = word_reader(file);
    word_status_t status;
    do
        status = read_word(&reader);
    while (status == WORD_READ && time_problem(reader.word.chars));
    text_free(&reader.word);
    fclose(file);
    return status == WORD_END;
}

int main(int argc, char **argv)
{
    OK(dnnl_engine_create(&engine, dnnl_cpu, 0));
    OK(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
    for (first_flag = last_flag = argv + 1; last_flag < argv + argc; last_flag++) {
        if (strncmp(*last_flag, "--batch=", strlen("--batch=")) == 0 &&
            !time_batch(*last_flag + strlen("--batch="))) {
            fprintf(stderr, "%s: %s\n", *last_flag, complaint());
            return EXIT_WRONG_CALL;
        }
    }
    return 0;
}
