#include "gpu/source.h"

void cvy_gpu_define(cvy_text_t *source, const char *name, int64_t value)
{
    cvy_text_append(source, "#define %s %" PRId64 "\n", name, value);
}

void cvy_gpu_define_all(cvy_text_t *source, const cvy_gpu_constant_t *constants, int count)
{
    for (int i = 0; i < count; i++)
        cvy_gpu_define(source, constants[i].name, constants[i].value);
}

void cvy_gpu_include(cvy_text_t *source, const char *file)
{
    cvy_text_append_string(source, file);
    cvy_text_append_string(source, "\n");
}

cvy_text_t cvy_gpu_begin_source(const cvy_engine_t *engine)
{
    static const char *const dialects[] = {
        [CVY_DIALECT_OPENCL] = "DIALECT_OPENCL",
        [CVY_DIALECT_CUDA] = "DIALECT_CUDA",
        [CVY_DIALECT_HIP] = "DIALECT_HIP",
    };
    static const char *const types[] = {
        [CVY_UNDEF] = "UNDEF", [CVY_F32] = "F32", [CVY_F16] = "F16", [CVY_BF16] = "BF16",
        [CVY_S32] = "S32",     [CVY_S8] = "S8",   [CVY_U8] = "U8",
    };
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(engine);
    cvy_text_t source = {};

    cvy_text_reserve(&source, 96 << 10); /* so that no source has to grow */
    cvy_gpu_define(&source, dialects[traits->dialect], 1);
    cvy_gpu_define(&source, "SM", traits->sm);
    for (int type = 0; type < COUNT_OF(types); type++)
        cvy_gpu_define(&source, types[type], type);
    cvy_gpu_include(&source, cvy_kernel_dialect);
    cvy_gpu_include(&source, cvy_kernel_types);
    return source;
}

cvy_status_t cvy_gpu_create_kernel(cvy_primitive_t *primitive, cvy_text_t *source,
                                   const char *entry, int shared_bytes)
{
    cvy_gpu_kernel_t *kernel = nullptr;

    TRY(cvy_gpu_compile(primitive->pd->engine, source, entry, shared_bytes, &kernel));
    primitive->state = kernel;
    return CVY_SUCCESS;
}

void cvy_gpu_destroy_kernel(cvy_primitive_t *primitive)
{
    cvy_gpu_kernel_release(primitive->state);
}

bool cvy_gpu_can_overlap(const cvy_engine_t *engine)
{
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(engine);
    return traits->dialect == CVY_DIALECT_CUDA && traits->sm >= 90;
}

cvy_gpu_divisor_t cvy_gpu_divisor(int64_t value)
{
    uint32_t shift = 0;
    while ((INT64_C(1) << shift) < value)
        shift++;
    const int64_t excess = (INT64_C(1) << shift) - value;
    return (cvy_gpu_divisor_t){(int32_t)value, (uint32_t)((excess << 32) / value + 1), shift};
}

int cvy_gpu_channel_vector(const cvy_activation_t *tensor, int64_t group_channels, int64_t channels)
{
    if (tensor->stride.channel != 1)
        return 1;

    const int64_t size = (int64_t)cvy_dtype_size(tensor->dtype);
    int64_t multiples = 16 / size | tensor->alignment / size | channels | tensor->stride.batch;
    for (int i = 0; i < 3; i++)
        multiples |= tensor->stride.axis[i];
    if (cvy_gpu_splits_groups(tensor, group_channels))
        multiples |= group_channels | tensor->stride.group;
    return (int)(multiples & -multiples);
}
