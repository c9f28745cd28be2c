/* The layout of what DLPack 1 passes in a capsule. tests/python/test_dlpack.py exchanges tensors
 * with NumPy and PyTorch through it. */
#ifndef PYTHON_DLPACK_ABI_H
#define PYTHON_DLPACK_ABI_H

#include <stdint.h>

typedef struct {
    void *data;
    int32_t device_type, device_index;
    int32_t ndims;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; null if dense */
    uint64_t byte_offset;
} dl_tensor_t;

/* In a capsule named "dltensor". */
typedef struct dl_unversioned {
    dl_tensor_t tensor;
    void *context;
    void (*release)(struct dl_unversioned *self);
} dl_unversioned_t;

/* In a capsule named "dltensor_versioned". */
typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*release)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor_t tensor;
} dl_versioned_t;

#endif
