/* Verification must catch each fault that a convolution is prone to, and pass honest arithmetic.
 * The linker sends the driver's calls through this file, which spoils them on the CPU engine. */
#include <stdlib.h>

#include "driver.h"
#include "number.h"

typedef enum {
    NO_FAULT,
    DROPPED_TAP,
    SHIFTED_PAD,
    UNWRITTEN_OUTPUT,
    WRITE_BEFORE,
    WRITE_AFTER,
    WRITE_IN_GAP,
    WRITE_AFTER_SRC,
    READ_BEFORE,
    WRONG_BIAS_GRADIENT,
    SLIGHTLY_OFF,
    LOST_DEVICE,
    /* From here on, multiply() stands in for the library. */
    HONEST,
    MATRIX_UNIT,
    F16_ACCUMULATION,
    TF32_INPUTS,
    BF16_INPUTS,
    TRUNCATED_OUTPUT,
    HALVED_WEIGHTS,
    SATURATING_PAIRS,
    THROUGH_F32,
} fault_t;

static fault_t fault;

cvy_status_t __real_cvy_pd_iterator_create(cvy_pd_iterator_t **iterator, cvy_engine_t *engine,
                                           const cvy_conv_desc_t *conv, const cvy_attr_t *attr);
cvy_status_t __real_cvy_primitive_execute(const cvy_primitive_t *primitive, cvy_stream_t *stream,
                                          const cvy_args_t *args);

cvy_status_t __wrap_cvy_pd_iterator_create(cvy_pd_iterator_t **iterator, cvy_engine_t *engine,
                                           const cvy_conv_desc_t *conv, const cvy_attr_t *attr)
{
    cvy_conv_desc_t spoiled = *conv;
    spoiled.pad_begin[0] += fault == SHIFTED_PAD;
    spoiled.pad_end[0] -= fault == SHIFTED_PAD;
    return __real_cvy_pd_iterator_create(iterator, engine, &spoiled, attr);
}

static unsigned char *start_of(const cvy_memory_t *memory)
{
    return (unsigned char *)memory->handle + memory->offset;
}

static unsigned char *end_of(const cvy_memory_t *memory)
{
    return start_of(memory) + cvy_md_size(&memory->md);
}

static double element(const cvy_memory_t *memory, int64_t index)
{
    double value =
        number_value(memory->md.dtype, load_number(memory->md.dtype, start_of(memory), index));
    int dropped = fault == TF32_INPUTS ? 13 : fault == BF16_INPUTS ? 16 : 0;
    return dropped ? round_mantissa((float)value, dropped) : value;
}

static float toward_zero(double value)
{
    float nearest = (float)value;
    return fabsf(nearest) > fabs(value) ? nextafterf(nearest, 0) : nearest;
}

/* As tensor cores do, the narrow accumulators round only once for each 16 products. */
static double real_sum(const cvy_args_t *args, int64_t x, int64_t w, int64_t depth)
{
    int64_t step = fault == F16_ACCUMULATION || fault == MATRIX_UNIT ? 16 : 1;
    double sum = 0;
    for (int64_t i = 0; i < depth; i++) {
        sum += element(&args->src, x + i) * element(&args->weights, w + i);
        if ((i + 1) % step == 0)
            sum = fault == F16_ACCUMULATION ? round_to_f16((float)sum)
                  : fault == MATRIX_UNIT    ? toward_zero(sum)
                                            : (float)sum;
    }
    return sum;
}

static double integer_sum(const cvy_args_t *args, int64_t x, int64_t w, int64_t depth)
{
    double sum = 0;
    for (int64_t i = 0; i < depth; i += 2) {
        double pair = 0;
        for (int64_t j = i; j < i + 2; j++) {
            double weight = element(&args->weights, w + j);
            pair += element(&args->src, x + j) *
                    (fault == HALVED_WEIGHTS ? 2 * rint(weight / 2) : weight);
        }
        sum += fault == SATURATING_PAIRS ? CLAMP(pair, INT16_MIN, INT16_MAX) : pair;
    }
    return fault == THROUGH_F32 ? (float)sum : sum;
}

/* A 1D, 1x1, channels-last convolution, with a scale on the weights or none. */
static void multiply(const cvy_args_t *args)
{
    cvy_dtype_t dtype = args->dst.md.dtype;
    int64_t ic = args->src.md.dims[1], oc = args->dst.md.dims[1];
    for (int64_t i = 0; i < args->dst.md.dims[2] * oc; i++) {
        double sum = (is_integer(args->src.md.dtype) ? integer_sum : real_sum)(args, i / oc * ic,
                                                                               i % oc * ic, ic);
        if (args->weights_scale.handle)
            sum = (float)sum * (float)element(&args->weights_scale, i % oc);
        number_t result = nearest_number(dtype, sum);
        if (fault == TRUNCATED_OUTPUT && is_integer(dtype))
            result = nearest_number(dtype, trunc(sum));
        else if (fault == TRUNCATED_OUTPUT)
            result.real = (float)sum; /* of which bf16 keeps the high half */
        store_number(dtype, start_of(&args->dst), i, result);
    }
}

cvy_status_t __wrap_cvy_primitive_execute(const cvy_primitive_t *primitive, cvy_stream_t *stream,
                                          const cvy_args_t *args)
{
    if (fault >= HONEST) {
        multiply(args);
        return CVY_SUCCESS;
    }
    if (fault == NO_FAULT || fault == LOST_DEVICE)
        return fault ? CVY_RUNTIME_ERROR : __real_cvy_primitive_execute(primitive, stream, args);

    size_t bytes = cvy_dtype_size(args->dst.md.dtype);
    unsigned char last[sizeof(float)];
    memcpy(last, end_of(&args->dst) - bytes, bytes);
    if (fault == DROPPED_TAP)
        memset(end_of(&args->weights) - sizeof(float), 0, sizeof(float));
    cvy_status_t status = __real_cvy_primitive_execute(primitive, stream, args);
    switch (fault) {
    case UNWRITTEN_OUTPUT: memcpy(end_of(&args->dst) - bytes, last, bytes); break;
    case WRITE_BEFORE: start_of(&args->dst)[-1] = 0; break;
    case WRITE_AFTER: end_of(&args->dst)[100] = 0; break;
    case WRITE_IN_GAP: start_of(&args->dst)[bytes * args->dst.md.dims[1]] = 0; break;
    case WRITE_AFTER_SRC: *end_of(&args->src) = 0; break;
    case READ_BEFORE: *(float *)start_of(&args->dst) += (float)(0 * element(&args->src, -1)); break;
    case WRONG_BIAS_GRADIENT: *(float *)start_of(&args->bias) *= 1.001F; break;
    case SLIGHTLY_OFF:
        for (float *y = (float *)start_of(&args->dst); y < (float *)end_of(&args->dst); y++)
            *y = isnan(*y) ? 0 : *y + (fabsf(*y) + 1) * 1e-4F;
        break;
    default: break;
    }
    return status;
}

#define SPATIAL "--wtag=abx mb1ic64oc8_ih6kh3ph1"
#define MATRIX(ic) "--dir=FWD_D --stag=axb --wtag=abx --dtag=axb mb1ic" #ic "oc16_iw16kw1"

static const struct {
    fault_t fault;
    const char *line, *message; /* no message: it must pass */
} trials[] = {
    {NO_FAULT, "--dt=f32,f16,bf16,u8:s8:s32 " SPATIAL, nullptr},
    {NO_FAULT, "--dir=FWD_B,FWD_D --dt=f32:f32:s32,f16:f16:s32 " SPATIAL, nullptr},
    {NO_FAULT, "--dir=BWD_WB mb2ic8oc64_ih1oh32kh2ph1", nullptr},
    {DROPPED_TAP, "--dir=FWD_D --dt=f32:f32:s32 " SPATIAL, "are wrong"},
    {DROPPED_TAP, SPATIAL, "(n=0, c=7, h="},
    {DROPPED_TAP, "--dt=bf16 " SPATIAL, "are wrong"},
    {DROPPED_TAP, "--alg=auto --attr-post-ops=gelu_erf " SPATIAL, "are wrong"},
    {DROPPED_TAP, "--attr-fpmath=bf16 " SPATIAL, "are wrong"},
    {DROPPED_TAP, "--dt=u8:s8:u8 --attr-scales=wei:per_oc " SPATIAL, "are wrong"},
    {DROPPED_TAP, "--dir=BWD_D " SPATIAL, "elements of src are wrong"},
    {SHIFTED_PAD, SPATIAL, "are wrong"},
    {SHIFTED_PAD, "--deconv " SPATIAL, "are wrong"},
    {SHIFTED_PAD, "--dir=BWD_W " SPATIAL, "(g=0, o=0, i=0, kh=0, kw=0) got"},
    {UNWRITTEN_OUTPUT, SPATIAL, "1 of 288 elements of dst are wrong\n    (n=0, c=7, h=5, w=5) got"},
    {UNWRITTEN_OUTPUT, "--dt=u8:s8:u8 " SPATIAL, "1 of 288"},
    {UNWRITTEN_OUTPUT, "--attr-post-ops=sum " SPATIAL, "1 of 288"},
    {UNWRITTEN_OUTPUT, "--verify-with=gpu-ref " SPATIAL, "ref left"},
    {WRITE_BEFORE, SPATIAL, "outside the elements of dst, at byte -1 "},
    {WRITE_AFTER, SPATIAL, "outside the elements of dst, at byte 1252 "},
    {WRITE_IN_GAP, "--strides=::360x1x60x10 " SPATIAL, "outside the elements of dst, at byte 32 "},
    {WRITE_AFTER_SRC, SPATIAL, "outside the elements of src"},
    {READ_BEFORE, SPATIAL, "nan"},
    {WRONG_BIAS_GRADIENT, "--dir=BWD_WB " SPATIAL, "1 of 8 elements of bias"},

    {HONEST, "--dt=f32,f16,bf16,u8:s8:s32,s8:s8:s32 " MATRIX(4608), nullptr},
    {HONEST, "--dt=u8:s8:s8 --attr-scales=wei:per_oc " MATRIX(64), nullptr},
    {MATRIX_UNIT, "--dt=f16:f16:f32 " MATRIX(18432), nullptr},
    {F16_ACCUMULATION, "--dt=f16 " MATRIX(64), "decimals"},
    {F16_ACCUMULATION, "--dt=f16 " MATRIX(18432), "decimals"},
    {TF32_INPUTS, MATRIX(4), "decimals"},
    {TF32_INPUTS, MATRIX(18432), "decimals"},
    {TF32_INPUTS, "--alg=auto " MATRIX(4608), "decimals"},
    {TF32_INPUTS, "--attr-fpmath=tf32 " MATRIX(4608), nullptr},
    {BF16_INPUTS, "--attr-fpmath=tf32 " MATRIX(576), "decimals"},
    {BF16_INPUTS, "--attr-fpmath=bf16 " MATRIX(576), nullptr},
    {TRUNCATED_OUTPUT, "--dt=bf16 " MATRIX(64), "decimals"},
    {TRUNCATED_OUTPUT, "--dt=u8:s8:s8 --attr-scales=wei:per_oc " MATRIX(64), "are wrong"},
    {HALVED_WEIGHTS, "--dt=s8:s8:s32 " MATRIX(16), "are wrong"},
    {HALVED_WEIGHTS, "--dt=u8:s8:s8 --attr-scales=wei:per_oc --data=decimals " MATRIX(64), "wrong"},
    {SATURATING_PAIRS, "--dt=u8:s8:s32 " MATRIX(16), "decimals"},
    {SATURATING_PAIRS, "--dt=u8:s8:s8 --attr-scales=wei:per_oc " MATRIX(64), "decimals"},
    {THROUGH_F32, "--dt=u8:s8:s32 " MATRIX(576), "decimals"},
    {THROUGH_F32, "--dt=s8:s8:s32 " MATRIX(1152), "decimals"},
};

static int run_with(fault_t injected, const char *line)
{
    fault = injected;
    int status = benchdnn("%s", line);
    fault = NO_FAULT;
    return status;
}

START_TEST(faults_fail_and_honest_arithmetic_passes)
{
    const char *message = trials[_i].message;
    int status = run_with(trials[_i].fault, trials[_i].line);
    ck_assert_msg(status == (message != nullptr), "exit status %d after:\n%.1500s", status, output);
    ASSERT_HAS(output, message ? message : "skipped:0 failed:0");
}
END_TEST

static const char *const post_ops[] = {
    "abs",
    "clip:-1:1",
    "elu:1",
    "exp",
    "gelu_erf",
    "gelu_tanh",
    "hardsigmoid:0.2:0.5",
    "hardswish:0.2:0.5",
    "linear:2:1",
    "log",
    "logistic",
    "mish",
    "pow:1:-1",
    "relu",
    "relu:0.1",
    "round",
    "soft_relu:1",
    "sqrt",
    "square",
    "swish:1",
    "tanh",
    "sum:0.5:1",
    "add:f16",
    "sub:f32:per_oc",
    "mul:s8",
    "div:f32:per_tensor",
    "min:f32",
    "max:f32",
    "eq:f32",
    "lt:f32",
    "prelu:per_oc",
};

/* An interval that has grown too wide would pass anything. */
START_TEST(no_post_op_loosens_the_bound)
{
    text_t line = {};
    text_add(&line, "--data=decimals --attr-post-ops=%s mb1ic8oc10iw100kw1", post_ops[_i]);
    ck_assert_int_eq(run_with(SLIGHTLY_OFF, line.chars), 1);
    text_free(&line);
    ASSERT_HAS(output, "data set:\n");
    ck_assert_int_gt(strtol(strstr(output, "data set:\n") + strlen("data set:"), nullptr, 10), 900);
}
END_TEST

START_TEST(a_failure_has_a_line_that_reproduces_it_alone)
{
    ck_assert_int_eq(run_with(DROPPED_TAP, "--impl=all --dt=f32,f16 --start=1 " SPATIAL), 1);
    const char *last = output;
    for (const char *line = output; (line = strstr(line, "1:FAILED __REPRO: ")); line++)
        last = line + strlen("1:FAILED __REPRO: ");
    char *failure = strndup(last, (size_t)(strstr(last, "tests:") - last));
    char *repro = strndup(failure, strcspn(failure, "\n"));
    ck_assert_int_eq(run_with(DROPPED_TAP, repro), 1);
    ASSERT_HAS(output, failure);
    ASSERT_HAS(output, "tests:1 ");
    free(repro);
    free(failure);
}
END_TEST

START_TEST(a_lost_device_names_its_case_and_stops_the_run)
{
    ck_assert_int_eq(run_with(LOST_DEVICE, "--impl=all,ref --dt=f16,f32 " SPATIAL), 1);
    ASSERT_HAS(output, "0:FAILED __REPRO: --conv --dt=f16 --wtag=abx --impl=ref");
    ASSERT_HAS(output, "the device is lost");
    ASSERT_HAS(output, "tests:1 passed:0 skipped:0 failed:1");
}
END_TEST

void add_faults_tests(TCase *tests)
{
    tcase_add_loop_test(tests, faults_fail_and_honest_arithmetic_passes, 0, COUNT(trials));
    tcase_add_loop_test(tests, no_post_op_loosens_the_bound, 0, COUNT(post_ops));
    tcase_add_test(tests, a_failure_has_a_line_that_reproduces_it_alone);
    tcase_add_test(tests, a_lost_device_names_its_case_and_stops_the_run);
}
