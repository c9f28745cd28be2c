/* Copies between plain layouts and types, and quantizes. A task is a run along the dimension that
 * is innermost in dst. */
#include "cpu/element.h"
#include "cpu/parallel.h"

enum { MAX_RUN = 4096, TASK_ELEMENTS = 1 << 15 };
enum { SRC, DST, SRC_SCALE, DST_SCALE, SRC_ZERO_POINT, DST_ZERO_POINT, ARRAY_COUNT };

/* A tensor, or the scales or zero points of one, with stride 0 where they don't vary. */
typedef struct {
    cvy_dtype_t dtype;
    int64_t strides[CVY_MAX_DIMS];
    int64_t group_channels, group_stride;
} array_t;

typedef struct {
    array_t arrays[ARRAY_COUNT];
    int64_t dims[CVY_MAX_DIMS];   /* with those that continue the innermost fused into it */
    int order[CVY_MAX_DIMS];      /* the dimensions, innermost first */
    int64_t counts[CVY_MAX_DIMS]; /* in that order; the first counts runs */
    int64_t run;                  /* its longest */
    bool quantizes;
} config_t;

static_assert(sizeof(config_t) <= CVY_CONFIG_BYTES, "the configuration must fit");

typedef struct {
    const cvy_pd_t *pd;
    void *data[ARRAY_COUNT];
} job_t;

static array_t tensor_array(const cvy_md_t *md)
{
    array_t array = {.dtype = md->dtype, .group_stride = md->group_stride};

    memcpy(array.strides, md->strides, sizeof array.strides);
    array.group_channels = md->groups > 1 ? md->dims[1] / md->groups : 0;
    return array;
}

static array_t quant_array(const cvy_quant_t *quant, const cvy_md_t *md)
{
    array_t array = {.dtype = quant->dtype};
    int64_t size = 1;

    for (int d = md->ndims - 1; d >= 0; d--) {
        if (quant->mask >> d & 1) {
            array.strides[d] = size;
            size *= md->dims[d];
        }
    }
    return array;
}

static int64_t sort_key(const cvy_md_t *md, int d)
{
    return md->dims[d] > 1 ? md->strides[d] : INT64_MAX;
}

static bool continues(const config_t *config, int inner, int outer)
{
    for (int i = 0; i < ARRAY_COUNT; i++) {
        const array_t *array = &config->arrays[i];

        if ((array->group_channels > 0 && (inner == 1 || outer == 1)) ||
            array->strides[outer] != array->strides[inner] * config->dims[inner])
            return false;
    }
    return config->dims[outer] > 1;
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_reorder_problem_t *r = &pd->reorder;
    config_t *config = (config_t *)pd->config;
    array_t *arrays = config->arrays;

    REQUIRE(pd, r->dst.layout == CVY_STRIDED, "dst is packed");

    arrays[SRC] = tensor_array(&r->src);
    arrays[DST] = tensor_array(&r->dst);
    arrays[SRC_SCALE] = quant_array(&r->src_scale, &r->src);
    arrays[DST_SCALE] = quant_array(&r->dst_scale, &r->src);
    arrays[SRC_ZERO_POINT] = quant_array(&r->src_zero_point, &r->src);
    arrays[DST_ZERO_POINT] = quant_array(&r->dst_zero_point, &r->src);
    for (int i = SRC_SCALE; i < ARRAY_COUNT; i++)
        config->quantizes |= arrays[i].dtype != CVY_UNDEF;
    for (int d = 0; d < r->dst.ndims; d++) {
        int at = d;

        for (; at > 0 && sort_key(&r->dst, config->order[at - 1]) > sort_key(&r->dst, d); at--)
            config->order[at] = config->order[at - 1];
        config->order[at] = d;
    }
    memcpy(config->dims, r->dst.dims, sizeof config->dims);
    for (int i = 1; i < r->dst.ndims && continues(config, config->order[0], config->order[i]);
         i++) {
        config->dims[config->order[0]] *= config->dims[config->order[i]];
        config->dims[config->order[i]] = 1;
    }
    for (int i = 0; i < r->dst.ndims; i++)
        config->counts[i] = config->dims[config->order[i]];

    /* A run of channels may not cross from one group into the next. */
    const int64_t shared = gcd64(arrays[SRC].group_channels, arrays[DST].group_channels);

    config->run = config->order[0] == 1 && shared > 0 ? shared : min64(config->counts[0], MAX_RUN);
    config->counts[0] = div_up(config->counts[0], config->run);
    return CVY_SUCCESS;
}

static int64_t offset_of(const array_t *array, const int64_t *index)
{
    int64_t offset = 0;

    for (int d = 0; d < CVY_MAX_DIMS; d++) {
        if (d == 1 && array->group_channels > 0)
            offset += index[1] / array->group_channels * array->group_stride +
                      index[1] % array->group_channels * array->strides[1];
        else
            offset += index[d] * array->strides[d];
    }
    return offset;
}

/* Inlined with a constant size, which makes each copy one move. */
static inline void copy_elements(char *to, int64_t to_step, const char *from, int64_t from_step,
                                 int64_t count, int64_t size)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

static void copy_run(const job_t *job, const int64_t *at, const int64_t *step, int64_t count)
{
    const int64_t size = (int64_t)cvy_dtype_size(job->pd->reorder.dst.dtype);
    const char *from = (const char *)job->data[SRC] + at[SRC] * size;
    char *to = (char *)job->data[DST] + at[DST] * size;

    if (step[SRC] == 1 && step[DST] == 1)
        memcpy(to, from, (size_t)(count * size));
    else if (size == 4)
        copy_elements(to, step[DST], from, step[SRC], count, 4);
    else if (size == 2)
        copy_elements(to, step[DST], from, step[SRC], count, 2);
    else
        copy_elements(to, step[DST], from, step[SRC], count, 1);
}

static void convert_run(const job_t *job, const int64_t *at, const int64_t *step, int64_t count)
{
    const array_t *arrays = ((const config_t *)job->pd->config)->arrays;

#define HAS(array) (arrays[array].dtype != CVY_UNDEF)
#define LOAD(array) load_element(arrays[array].dtype, job->data[array], at[array] + i * step[array])
    for (int64_t i = 0; i < count; i++) {
        float x = LOAD(SRC);

        if (HAS(SRC_ZERO_POINT))
            x -= LOAD(SRC_ZERO_POINT);
        if (HAS(SRC_SCALE))
            x *= LOAD(SRC_SCALE);
        if (HAS(DST_SCALE))
            x /= LOAD(DST_SCALE);
        if (HAS(DST_ZERO_POINT))
            x += LOAD(DST_ZERO_POINT);
        store_element(arrays[DST].dtype, job->data[DST], at[DST] + i * step[DST], x);
    }
#undef HAS
#undef LOAD
}

static void reorder_runs(int64_t begin, int64_t end, void *context)
{
    const job_t *job = context;
    const cvy_reorder_problem_t *r = &job->pd->reorder;
    const config_t *config = (const config_t *)job->pd->config;
    const int inner = config->order[0];
    const int array_count = config->quantizes ? ARRAY_COUNT : DST + 1;
    int64_t index[CVY_MAX_DIMS] = {};
    int64_t at[ARRAY_COUNT] = {};
    int64_t step[ARRAY_COUNT] = {};

    for (int64_t run = begin; run < end; run++) {
        int64_t rest = run;

        for (int i = 0; i < r->dst.ndims; i++) {
            index[config->order[i]] = rest % config->counts[i];
            rest /= config->counts[i];
        }
        index[inner] *= config->run;
        for (int i = 0; i < array_count; i++) {
            at[i] = offset_of(&config->arrays[i], index);
            step[i] = config->arrays[i].strides[inner];
        }

        const int64_t count = min64(config->run, config->dims[inner] - index[inner]);

        if (config->quantizes || r->src.dtype != r->dst.dtype)
            convert_run(job, at, step, count);
        else
            copy_run(job, at, step, count);
    }
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const config_t *config = (const config_t *)primitive->pd->config;
    job_t job = {primitive->pd,
                 {place_address(exec->src), place_address(exec->dst),
                  place_address(exec->src_scale), place_address(exec->dst_scale),
                  place_address(exec->src_zero_point), place_address(exec->dst_zero_point)}};
    int64_t runs = 1;

    for (int i = 0; i < primitive->pd->reorder.dst.ndims; i++)
        runs *= config->counts[i];
    cvy_parallel_ranges(exec, runs, TASK_ELEMENTS / config->run, reorder_runs, &job);
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_reorder = {.name = "reorder", .init = init, .execute = execute};
