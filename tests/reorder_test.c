/* Reorders between layouts and types. */
#include <math.h>
#include <stdlib.h>

#include "support/random_layer.h"

enum { QUANTS = 4 }; /* src_scale, dst_scale, src_zero_point, dst_zero_point */

typedef struct {
    cvy_md_t src, dst;
    cvy_quant_t quants[QUANTS];
    const double *values, *quant_values[QUANTS];
} job_t;

static int64_t value_count(const cvy_md_t *md, int mask)
{
    int64_t count = 1;

    for (int d = 0; d < md->ndims; d++)
        count *= mask >> d & 1 ? md->dims[d] : 1;
    return count;
}

static cvy_status_t check_reorder(const device_t *on, const job_t *job, const double *expected)
{
    const cvy_attr_t attr = {.src_scale = job->quants[0],
                             .dst_scale = job->quants[1],
                             .src_zero_point = job->quants[2],
                             .dst_zero_point = job->quants[3]};
    cvy_args_t args = {};
    cvy_memory_t *quants[] = {&args.src_scale, &args.dst_scale, &args.src_zero_point,
                              &args.dst_zero_point};
    double *found = new_values(&job->dst);
    cvy_status_t status = upload(on, &args.src, &job->src, job->values);

    for (int i = 0; i < QUANTS && status == CVY_SUCCESS; i++) {
        const cvy_md_t md = cvy_md(job->quants[i].dtype, CVY_CHANNELS_FIRST,
                                   CVY_DIMS(value_count(&job->src, job->quants[i].mask)));

        if (md.dtype != CVY_UNDEF)
            status = upload(on, quants[i], &md, job->quant_values[i]);
    }
    if (status == CVY_SUCCESS)
        status = upload(on, &args.dst, &job->dst, nullptr);
    if (status == CVY_SUCCESS)
        status = reorder(on, &args, &attr);
    if (status == CVY_SUCCESS)
        status = download(on, &args.dst, found);
    if (status == CVY_SUCCESS)
        status = compare(&job->dst, found, expected, 0, 0);
    for (int i = 0; i < QUANTS; i++)
        discard(on, quants[i]);
    discard(on, &args.src);
    discard(on, &args.dst);
    free(found);
    return status;
}

/* The scale or zero point of the element with logical index `i`. */
static double quant_at(const job_t *job, int which, int64_t i)
{
    int64_t index = 0;
    int64_t size = 1;

    if (job->quants[which].dtype == CVY_UNDEF)
        return which < 2 ? 1 : 0;
    for (int d = job->src.ndims - 1; d >= 0; i /= job->src.dims[d--]) {
        if (job->quants[which].mask >> d & 1) {
            index += i % job->src.dims[d] * size;
            size *= job->src.dims[d];
        }
    }
    return job->quant_values[which][index];
}

static job_t random_job(random_t *random)
{
    job_t job = {.src.ndims = (int)between(random, 1, CVY_MAX_DIMS)};
    const int ndims = job.src.ndims;

    for (int d = 0; d < ndims; d++)
        job.src.dims[d] =
            d == 1 ? 6 * between(random, 1, 2) : between(random, 1, ndims > 3 ? 4 : 40);
    if (ndims == 1)
        job.src.dims[0] *= 500; /* longer than one task */
    job.dst = job.src;
    job.src.dtype = (cvy_dtype_t)between(random, CVY_F32, CVY_U8);
    job.dst.dtype =
        percent(random, 40) ? job.src.dtype : (cvy_dtype_t)between(random, CVY_F32, CVY_U8);
    random_layout(random, &job.src, ndims > 1 ? between(random, 1, 3) : 1);
    random_layout(random, &job.dst, ndims > 1 ? between(random, 1, 3) : 1);
    if (percent(random, 30)) { /* so that dimensions can be joined into long rows */
        cvy_dims_t dims = {.ndims = ndims};

        memcpy(dims.dims, job.src.dims, sizeof dims.dims);
        dims.dims[ndims - 1] *= cvy_md_elements(&job.src) < 500 ? 23 : 1;
        job.dst = cvy_md(job.dst.dtype, CVY_CHANNELS_FIRST, dims);
        job.src = cvy_md(job.src.dtype, CVY_CHANNELS_FIRST, dims);
    }
    for (int i = percent(random, 50) ? 0 : QUANTS; i < QUANTS; i++) {
        if (percent(random, 60))
            job.quants[i] = (cvy_quant_t){
                .dtype = i < 2 ? CVY_F32 : (cvy_dtype_t)between(random, CVY_S32, CVY_U8),
                .mask = (int)between(random, 0, (1 << ndims) - 1)};
    }
    return job;
}

/* The values are such that every step is exact, even in bf16. */
static cvy_status_t follows_the_formula(const device_t *on, uint64_t seed)
{
    random_t random = {seed};
    job_t job = random_job(&random);
    const int64_t count = cvy_md_elements(&job.src);
    double *values = must_allocate((QUANTS + 2) * (size_t)count * sizeof *values);
    double *expected = values + (QUANTS + 1) * count;

    for (int64_t i = 0; i < (QUANTS + 1) * count; i++)
        values[i] = (double)(i < 2 * count ? between(&random, 1, 2) : between(&random, 0, 30));
    for (int i = 0; i < QUANTS; i++)
        job.quant_values[i] = values + i * count;
    job.values = values + QUANTS * count;
    for (int64_t i = 0; i < count; i++) {
        const double x =
            quant_at(&job, 0, i) * (job.values[i] - quant_at(&job, 2, i)) / quant_at(&job, 1, i) +
            quant_at(&job, 3, i);

        expected[i] = job.dst.dtype < CVY_S32 ? x : rint(job.dst.dtype == CVY_U8 ? fmax(x, 0) : x);
    }

    const cvy_status_t status = check_reorder(on, &job, expected);

    free(values);
    return status;
}

START_TEST(random_reorders_follow_the_formula)
{
    check_property(follows_the_formula, 30);
}

#define ASSERT_CONVERTS(from, to, given, expected)                                                 \
    ASSERT_OK(check_reorder(&device,                                                               \
                            &(job_t){.src = cvy_md_vector(from, COUNT_OF(given)),                  \
                                     .dst = cvy_md_vector(to, COUNT_OF(given)),                    \
                                     .values = (given)},                                           \
                            expected))

START_TEST(narrowing_rounds_half_to_even_and_saturates)
{
    const double x[] = {0.5, 1.5, -2.5, 257, 259, 2049, 2051, 65519, 65520, -3e9, 0x3p-25, NAN};
    const double u8[] = {0, 2, 0, 255, 255, 255, 255, 255, 255, 0, 0, 0};
    const double s8[] = {0, 2, -2, 127, 127, 127, 127, 127, 127, -128, 0, 0};
    const double s32[] = {0, 2, -2, 257, 259, 2049, 2051, 65519, 65520, INT32_MIN, 0, 0};
    const double f16[] = {0.5,  1.5,   -2.5,     257,       259,     2048,
                          2052, 65504, INFINITY, -INFINITY, 0x1p-23, NAN};
    const double bf16[] = {0.5,  1.5,   -2.5,  256,      260,     2048,
                           2048, 65536, 65536, -0xb3p24, 0x3p-25, NAN};

    ASSERT_CONVERTS(CVY_F32, CVY_U8, x, u8);
    ASSERT_CONVERTS(CVY_F32, CVY_S8, x, s8);
    ASSERT_CONVERTS(CVY_F32, CVY_S32, x, s32);
    ASSERT_CONVERTS(CVY_F32, CVY_F16, x, f16);
    ASSERT_CONVERTS(CVY_F32, CVY_BF16, x, bf16);
}

START_TEST(s32_is_copied_exactly)
{
    const double x[] = {INT32_MAX - 1, INT32_MIN + 1, (1 << 24) + 1};

    ASSERT_CONVERTS(CVY_S32, CVY_S32, x, x);
}

START_TEST(inconsistent_reorders_are_refused)
{
    const cvy_md_t md = cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(2, 3));
    const cvy_md_t wider = cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(2, 4));
    const cvy_md_t any = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(2, 3));
    const cvy_md_t folded = cvy_md_strided(CVY_F32, CVY_DIMS(2, 3), CVY_DIMS(2, 1));
    const cvy_attr_t attr = {.weights_scale.dtype = CVY_F32};
    cvy_pd_t *pd = nullptr;

#define REFUSED(dst, attr, words)                                                                  \
    ASSERT_FAILS(cvy_reorder_pd_create(&pd, device.engine, &md, dst, attr), CVY_INVALID_ARGUMENT,  \
                 words)
    REFUSED(&wider, nullptr, "dst.dims[1] is 4, expected src's 3");
    REFUSED(&any, nullptr, "dst.layout is CVY_ANY");
    REFUSED(&folded, nullptr, "dst.strides[0] is 2, expected at least 3");
    REFUSED(&md, &attr, "attr.weights_scale is set, expected none");
}

SUITE(reorder, random_reorders_follow_the_formula, narrowing_rounds_half_to_even_and_saturates,
      s32_is_copied_exactly, inconsistent_reorders_are_refused)
