#include "support/tensor.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/md.h"
#include "cpu/element.h"

enum { MARGIN = 256, POISON = 0xff };

void *must_allocate(size_t bytes)
{
    void *memory = calloc(bytes + 1, 1);

    if (!memory) {
        fprintf(stderr, "the test could not allocate %zu bytes\n", bytes);
        abort();
    }
    return memory;
}

double *new_values(const cvy_md_t *md)
{
    return must_allocate((size_t)cvy_md_elements(md) * sizeof(double));
}

int64_t element_offset(const cvy_md_t *md, int64_t i)
{
    int64_t offset = 0;

    for (int d = md->ndims - 1; d >= 0; d--) {
        int64_t coordinate = i % md->dims[d];

        if (d == 1 && md->groups > 1) {
            offset += coordinate / (md->dims[1] / md->groups) * md->group_stride;
            coordinate %= md->dims[1] / md->groups;
        }
        offset += coordinate * md->strides[d];
        i /= md->dims[d];
    }
    return offset;
}

static size_t buffer_bytes(const cvy_memory_t *memory)
{
    return memory->offset + cvy_md_size(&memory->md) + MARGIN;
}

cvy_status_t upload(const device_t *on, cvy_memory_t *memory, const cvy_md_t *md,
                    const double *values)
{
    const cvy_md_t resolved =
        cvy_md_resolve(md, cvy_engine_info(on->engine)->kind == CVY_GPU ? 16 : 1);

    *memory = (cvy_memory_t){.md = *md, .offset = MARGIN + (size_t)resolved.alignment};

    const size_t bytes = buffer_bytes(memory);

    TRY(cvy_buffer_create(&memory->handle, on->engine, bytes));

    char *image = memset(must_allocate(bytes), POISON, bytes);
    void *data = image + memory->offset;

    for (int64_t i = 0, count = values ? cvy_md_elements(md) : 0; i < count; i++) {
        if (md->dtype == CVY_S32)
            ((int32_t *)data)[element_offset(&resolved, i)] = (int32_t)values[i];
        else
            store_element(md->dtype, data, element_offset(&resolved, i), (float)values[i]);
    }

    const cvy_status_t status = cvy_buffer_write(on->stream, memory->handle, 0, image, bytes);

    free(image);
    return status;
}

/* Leaves poison where the values were. */
static void extract(const cvy_md_t *md, char *data, double *values)
{
    const cvy_md_t resolved = cvy_md_resolve(md, 1);
    const size_t size = cvy_dtype_size(md->dtype);

    if (!values) {
        memset(data, POISON, cvy_md_size(md));
        return;
    }
    for (int64_t i = 0, count = cvy_md_elements(md); i < count; i++) {
        char *element = data + (size_t)element_offset(&resolved, i) * size;

        values[i] = md->dtype == CVY_S32 ? (double)load_integer(CVY_S32, element, 0)
                                         : (double)load_element(md->dtype, element, 0);
        memset(element, POISON, size);
    }
}

cvy_status_t download(const device_t *on, const cvy_memory_t *memory, double *values)
{
    const size_t bytes = buffer_bytes(memory);
    char *image = must_allocate(bytes);
    cvy_status_t status = cvy_buffer_read(on->stream, memory->handle, 0, image, bytes);

    extract(&memory->md, image + memory->offset, values);
    for (size_t i = 0; i < bytes && status == CVY_SUCCESS; i++) {
        if ((uint8_t)image[i] != POISON)
            status = FAIL(CVY_RUNTIME_ERROR, "byte %td, outside a tensor of %zu, was written",
                          (ptrdiff_t)(i - memory->offset), cvy_md_size(&memory->md));
    }
    free(image);
    return status;
}

void discard(const device_t *on, cvy_memory_t *memory)
{
    cvy_buffer_destroy(on->engine, memory->handle);
    memory->handle = nullptr;
}

cvy_status_t reorder(const device_t *on, const cvy_args_t *args, const cvy_attr_t *attr)
{
    cvy_pd_t *pd = nullptr;
    cvy_primitive_t *primitive = nullptr;
    cvy_status_t status =
        cvy_reorder_pd_create(&pd, on->engine, &args->src.md, &args->dst.md, attr);

    if (status == CVY_SUCCESS)
        status = cvy_primitive_create(&primitive, pd);
    if (status == CVY_SUCCESS)
        status = cvy_primitive_execute(primitive, on->stream, args);
    cvy_primitive_destroy(primitive);
    cvy_pd_destroy(pd);
    return status;
}

cvy_status_t compare(const cvy_md_t *md, const double *found, const double *expected,
                     double absolute, double relative)
{
    for (int64_t i = 0, count = cvy_md_elements(md); i < count; i++) {
        if (found[i] == expected[i] || (isnan(found[i]) && isnan(expected[i])) ||
            (isfinite(expected[i]) &&
             fabs(found[i] - expected[i]) <= absolute + relative * fabs(expected[i])))
            continue;
        cvy_set_error("] is %.10g, expected %.10g", found[i], expected[i]);
        for (int d = md->ndims - 1; d >= 0; i /= md->dims[d--])
            cvy_set_error("%s%" PRId64 "%s", d ? ", " : "element [", i % md->dims[d],
                          cvy_last_error());
        return CVY_RUNTIME_ERROR;
    }
    return CVY_SUCCESS;
}
