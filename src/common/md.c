#include "common/md.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [CVY_UNDEF] = {"undef", 0}, [CVY_F32] = {"f32", 4}, [CVY_F16] = {"f16", 2},
    [CVY_BF16] = {"bf16", 2},   [CVY_S32] = {"s32", 4}, [CVY_S8] = {"s8", 1},
    [CVY_U8] = {"u8", 1},
};

size_t cvy_dtype_size(cvy_dtype_t dtype)
{
    return (unsigned)dtype < COUNT_OF(dtypes) ? dtypes[dtype].size : 0;
}

const char *cvy_dtype_name(cvy_dtype_t dtype)
{
    return (unsigned)dtype < COUNT_OF(dtypes) ? dtypes[dtype].name : "unknown";
}

/* Wraps on sizes that cvy_md_check will refuse. Returns the number of elements. */
static int64_t dense_strides(int ndims, const int64_t *dims, bool channels_last, int64_t *strides)
{
    uint64_t size = 1;

    channels_last = channels_last && ndims > 2;
    if (channels_last) {
        strides[1] = 1;
        size = (uint64_t)max64(dims[1], 1);
    }
    for (int d = ndims - 1; d >= 0; d--) {
        if (d != 1 || !channels_last) {
            strides[d] = (int64_t)size;
            size *= (uint64_t)max64(dims[d], 1);
        }
    }
    return (int64_t)size;
}

cvy_md_t cvy_md(cvy_dtype_t dtype, cvy_layout_t layout, cvy_dims_t dims)
{
    cvy_md_t md = {.dtype = dtype, .layout = layout, .ndims = dims.ndims};

    memcpy(md.dims, dims.dims, sizeof md.dims);
    return md;
}

cvy_md_t cvy_md_strided(cvy_dtype_t dtype, cvy_dims_t dims, cvy_dims_t strides)
{
    cvy_md_t md = cvy_md(dtype, CVY_STRIDED, dims);

    for (int d = 0; d < CVY_MAX_DIMS && d < dims.ndims; d++)
        md.strides[d] = d < strides.ndims ? strides.dims[d] : -1; /* a missing one is refused */
    return md;
}

cvy_md_t cvy_md_group_major(cvy_dtype_t dtype, cvy_layout_t layout, cvy_dims_t dims, int64_t groups)
{
    cvy_md_t md = cvy_md(dtype, CVY_STRIDED, dims);

    md.groups = groups;
    if (dims.ndims >= 2 && dims.ndims <= CVY_MAX_DIMS) {
        dims.dims[1] /= max64(groups, 1);
        md.group_stride =
            dense_strides(dims.ndims, dims.dims, layout == CVY_CHANNELS_LAST, md.strides);
    }
    return md;
}

/* ---- Checks ---- */

cvy_status_t cvy_check_reserved(const int64_t *reserved, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        EXPECT(reserved[i] == 0, "%s.reserved[%d] is %" PRId64 ", expected 0", name, i,
               reserved[i]);
    return CVY_SUCCESS;
}

static cvy_status_t check_dims(const cvy_md_t *md, const char *name)
{
    int64_t elements = 1;

    EXPECT(md->ndims >= 1 && md->ndims <= CVY_MAX_DIMS, "%s.ndims is %d, expected 1 to %d", name,
           md->ndims, CVY_MAX_DIMS);
    for (int d = 0; d < md->ndims; d++) {
        const int64_t most = CVY_MAX_ELEMENTS / elements;

        EXPECT(md->dims[d] >= 0, "%s.dims[%d] is %" PRId64 ", expected 0 or more", name, d,
               md->dims[d]);
        EXPECT(md->dims[d] <= most,
               "%s.dims[%d] is %" PRId64 ", expected at most %" PRId64
               ": the size overflows 2^48 elements",
               name, d, md->dims[d], most);
        elements *= max64(md->dims[d], 1);
    }
    return CVY_SUCCESS;
}

static bool is_split(const cvy_md_t *md)
{
    return md->layout == CVY_STRIDED && md->groups > 1;
}

/* The elements that strides[d] steps through. */
static int64_t run_length(const cvy_md_t *md, int d)
{
    return d == 1 && is_split(md) ? md->dims[1] / md->groups : md->dims[d];
}

static cvy_status_t check_stride(int64_t stride, int64_t count, int64_t *span, const char *name,
                                 const char *field)
{
    const int64_t most = count > 1 ? (CVY_MAX_ELEMENTS - *span) / (count - 1) : INT64_MAX;

    EXPECT(stride >= 0, "%s.%s is %" PRId64 ", expected 0 or more", name, field, stride);
    EXPECT(stride <= most,
           "%s.%s is %" PRId64 ", expected at most %" PRId64 ": the span overflows 2^48 elements",
           name, field, stride, most);
    *span += stride * max64(count - 1, 0);
    return CVY_SUCCESS;
}

static const char *const stride_names[CVY_MAX_DIMS + 1] = {
    "strides[0]", "strides[1]", "strides[2]",   "strides[3]",
    "strides[4]", "strides[5]", "group_stride",
};

static cvy_status_t check_strides(const cvy_md_t *md, const char *name)
{
    int64_t span = 1;

    EXPECT(md->groups >= 0, "%s.groups is %" PRId64 ", expected 0 or more", name, md->groups);
    if (is_split(md)) {
        EXPECT(md->ndims >= 2, "%s.ndims is %d, expected 2 or more with groups", name, md->ndims);
        EXPECT(md->dims[1] % md->groups == 0,
               "%s.groups is %" PRId64 ", expected a divisor of the %" PRId64 " channels", name,
               md->groups, md->dims[1]);
        TRY(check_stride(md->group_stride, md->groups, &span, name, stride_names[CVY_MAX_DIMS]));
    }
    for (int d = 0; d < md->ndims; d++)
        TRY(check_stride(md->strides[d], run_length(md, d), &span, name, stride_names[d]));
    return CVY_SUCCESS;
}

uint64_t cvy_hash_words(uint64_t hash, const int64_t *words, int count)
{
    for (int i = 0; i < count; i++)
        hash = (hash ^ (uint64_t)words[i]) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t cvy_packing_check(const cvy_md_t *md)
{
    int64_t words[offsetof(cvy_packing_t, check) / sizeof(int64_t)];
    /* Weights of one group are the same with a G dimension as without. */
    const int first = md->ndims == md->packing.axes + INT64_C(3) && md->dims[0] == 1;

    memcpy(words, &md->packing, sizeof words);
    return cvy_hash_words(cvy_hash_words(md->dtype, words, COUNT_OF(words)), md->dims + first,
                          md->ndims - first);
}

cvy_status_t cvy_md_check(const cvy_md_t *md, const char *name)
{
    const int size = (int)cvy_dtype_size(md->dtype);

    EXPECT(size != 0, "%s.dtype is %d (%s), expected a data type", name, (int)md->dtype,
           cvy_dtype_name(md->dtype));
    EXPECT((unsigned)md->layout <= CVY_PACKED, "%s.layout is %d, expected a cvy_layout_t", name,
           (int)md->layout);
    EXPECT(md->alignment == 0 ||
               (md->alignment >= size && (md->alignment & (md->alignment - 1)) == 0),
           "%s.alignment is %d, expected 0 or a power of two from the element's %d bytes on", name,
           md->alignment, size);
    TRY(cvy_check_reserved(md->reserved, COUNT_OF(md->reserved), name));
    TRY(check_dims(md, name));
    if (md->layout == CVY_STRIDED)
        return check_strides(md, name);
    EXPECT(md->groups == 0 || md->groups == 1,
           "%s.groups is %" PRId64 ", expected 0 unless the layout is CVY_STRIDED", name,
           md->groups);
    EXPECT(md->layout != CVY_PACKED || md->packing.check == cvy_packing_check(md),
           "%s.packing was not made for this type and these dimensions, expected a descriptor "
           "from cvy_pd_md or cvy_conv_weights_md",
           name);
    return CVY_SUCCESS;
}

cvy_status_t cvy_md_check_writable(const cvy_md_t *md, const char *name)
{
    int64_t counts[CVY_MAX_DIMS + 1] = {[CVY_MAX_DIMS] = md->groups};
    int64_t strides[CVY_MAX_DIMS + 1] = {[CVY_MAX_DIMS] = md->group_stride};

    if (md->layout != CVY_STRIDED || cvy_md_elements(md) == 0)
        return CVY_SUCCESS;
    for (int d = 0; d < md->ndims; d++) {
        counts[d] = run_length(md, d);
        strides[d] = md->strides[d];
    }
    /* From the smallest stride up, each must step over all that the smaller ones span. */
    for (int64_t span = 1;;) {
        int next = -1;

        for (int d = 0; d <= CVY_MAX_DIMS; d++) {
            if (counts[d] > 1 && (next < 0 || strides[d] < strides[next]))
                next = d;
        }
        if (next < 0)
            return CVY_SUCCESS;
        EXPECT(strides[next] >= span,
               "%s.%s is %" PRId64 ", expected at least %" PRId64
               ": elements of a destination may not overlap",
               name, stride_names[next], strides[next], span);
        span += (counts[next] - 1) * strides[next];
        counts[next] = 0;
    }
}

/* ---- The resolved form ---- */

/* Sets ndims, dims, layout and the strides of a zeroed `to`. */
static void resolve_strides(const cvy_md_t *md, cvy_md_t *to)
{
    const size_t bytes = (size_t)md->ndims * sizeof(int64_t);

    to->ndims = md->ndims;
    memcpy(to->dims, md->dims, bytes);
    to->layout = md->layout > CVY_STRIDED ? md->layout : CVY_STRIDED;
    if (md->layout < CVY_STRIDED)
        dense_strides(md->ndims, md->dims, md->layout == CVY_CHANNELS_LAST, to->strides);
    if (md->layout == CVY_STRIDED)
        memcpy(to->strides, md->strides, bytes);
    if (!is_split(md))
        return;
    if (md->groups == md->dims[1]) {
        to->strides[1] = md->group_stride;
    } else if ((uint64_t)md->group_stride !=
               (uint64_t)run_length(md, 1) * (uint64_t)md->strides[1]) {
        to->groups = md->groups;
        to->group_stride = md->group_stride;
    }
}

cvy_md_t cvy_md_resolve(const cvy_md_t *md, int default_alignment)
{
    cvy_md_t resolved = {.dtype = md->dtype, .alignment = md->alignment};

    if (resolved.alignment == 0)
        resolved.alignment = (int)max64(default_alignment, (int64_t)cvy_dtype_size(md->dtype));
    if (md->layout == CVY_PACKED)
        resolved.packing = md->packing;
    resolve_strides(md, &resolved);
    return resolved;
}

cvy_md_t cvy_md_dense(const cvy_md_t *shape, cvy_dtype_t dtype)
{
    cvy_md_t md = {.dtype = dtype, .layout = CVY_STRIDED, .ndims = shape->ndims, .alignment = 64};

    memcpy(md.dims, shape->dims, sizeof md.dims);
    dense_strides(md.ndims, md.dims, false, md.strides);
    return md;
}

cvy_md_t cvy_md_vector(cvy_dtype_t dtype, int64_t count)
{
    const cvy_md_t md = cvy_md(dtype, CVY_CHANNELS_FIRST, CVY_DIMS(count));

    return cvy_md_resolve(&md, 1);
}

int64_t cvy_md_elements(const cvy_md_t *md)
{
    int64_t elements = 1;

    for (int d = 0; d < md->ndims; d++)
        elements *= md->dims[d];
    return elements;
}

int64_t cvy_md_span(const cvy_md_t *md)
{
    int64_t span = 1 + max64(md->groups - 1, 0) * md->group_stride;

    if (md->layout == CVY_PACKED)
        return md->packing.size;
    if (md->layout == CVY_ANY || cvy_md_elements(md) == 0)
        return 0;
    for (int d = 0; d < md->ndims; d++)
        span += (run_length(md, d) - 1) * md->strides[d];
    return span * (int64_t)cvy_dtype_size(md->dtype);
}

size_t cvy_md_size(const cvy_md_t *md)
{
    if (!md || md->dtype == CVY_UNDEF || cvy_md_check(md, "md") != CVY_SUCCESS)
        return 0;

    const cvy_md_t resolved = cvy_md_resolve(md, 1);

    return (size_t)cvy_md_span(&resolved);
}

/* ---- An execution's descriptors ---- */

static cvy_status_t check_same_strides(const cvy_md_t *found, const cvy_md_t *expected,
                                       const char *name)
{
    cvy_md_t plain;

    plain.groups = plain.group_stride = 0;
    resolve_strides(found, &plain);
    if (cvy_md_elements(expected) == 0)
        return CVY_SUCCESS;
    EXPECT(plain.groups == expected->groups, "%s.md.groups is %" PRId64 ", expected %" PRId64, name,
           found->groups, expected->groups);
    EXPECT(plain.group_stride == expected->group_stride,
           "%s.md.group_stride is %" PRId64 ", expected %" PRId64, name, plain.group_stride,
           expected->group_stride);
    for (int d = 0; d < expected->ndims; d++)
        EXPECT(expected->dims[d] == 1 || plain.strides[d] == expected->strides[d],
               "%s.md.strides[%d] is %" PRId64 ", expected %" PRId64, name, d, plain.strides[d],
               expected->strides[d]);
    return CVY_SUCCESS;
}

cvy_status_t cvy_md_check_same(const cvy_md_t *found, const cvy_md_t *expected, const char *name)
{
    EXPECT(found->dtype == expected->dtype, "%s.md.dtype is %s, expected %s", name,
           cvy_dtype_name(found->dtype), cvy_dtype_name(expected->dtype));
    EXPECT(found->ndims == expected->ndims, "%s.md.ndims is %d, expected %d", name, found->ndims,
           expected->ndims);
    for (int d = 0; d < expected->ndims; d++)
        EXPECT(found->dims[d] == expected->dims[d],
               "%s.md.dims[%d] is %" PRId64 ", expected %" PRId64, name, d, found->dims[d],
               expected->dims[d]);
    EXPECT(found->layout != CVY_ANY,
           "%s.md.layout is CVY_ANY, expected the descriptor that cvy_pd_md gives", name);
    if (expected->layout != CVY_PACKED) {
        EXPECT((unsigned)found->layout <= CVY_STRIDED,
               "%s.md.layout is packed or unknown (%d), expected plain", name, (int)found->layout);
        return check_same_strides(found, expected, name);
    }
    EXPECT(found->layout == CVY_PACKED,
           "%s.md.layout is plain, expected CVY_PACKED: reorder to the descriptor that cvy_pd_md "
           "gives",
           name);
    EXPECT(memcmp(&found->packing, &expected->packing, sizeof found->packing) == 0,
           "%s.md.packing is another form (family %d, version %d), expected the one that cvy_pd_md "
           "gives (family %d, version %d)",
           name, found->packing.family, found->packing.version, expected->packing.family,
           expected->packing.version);
    return CVY_SUCCESS;
}
