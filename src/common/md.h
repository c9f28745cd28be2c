/* Checks on memory descriptors, and their one form inside the library. */
#ifndef CVY_COMMON_MD_H
#define CVY_COMMON_MD_H

#include "common/base.h"

#define INVALID(...) FAIL(CVY_INVALID_ARGUMENT, __VA_ARGS__)

/* Refuses a call whose `condition` is false. */
#define EXPECT(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return INVALID(__VA_ARGS__);                                                           \
    } while (0)

#define EXPECT_GIVEN(pointer) EXPECT((pointer) != nullptr, #pointer " is NULL")

/* The most elements that a tensor may hold or span, so that byte offsets and sums of a few fit. */
#define CVY_MAX_ELEMENTS (INT64_C(1) << 48)

/* Refuses a descriptor that is wrong in itself. `name` is the field that holds it. */
cvy_status_t cvy_md_check(const cvy_md_t *md, const char *name);
/* Refuses a resolved descriptor in which two elements may share an address. */
cvy_status_t cvy_md_check_writable(const cvy_md_t *md, const char *name);
cvy_status_t cvy_check_reserved(const int64_t *reserved, int count, const char *name);

/* A checked descriptor with its strides and alignment explicit: CVY_STRIDED, unless it is CVY_ANY
 * or CVY_PACKED, and with `groups` 0 unless C needs two strides. */
cvy_md_t cvy_md_resolve(const cvy_md_t *md, int default_alignment);
/* Resolved and dense, in logical order, aligned as the scratchpad is. */
cvy_md_t cvy_md_dense(const cvy_md_t *shape, cvy_dtype_t dtype);
/* Resolved and dense, with one dimension. */
cvy_md_t cvy_md_vector(cvy_dtype_t dtype, int64_t count);

/* Refuses `found` unless it lays out the same elements as the resolved `expected` does. */
cvy_status_t cvy_md_check_same(const cvy_md_t *found, const cvy_md_t *expected, const char *name);

/* What is left of a promise of `alignment`, `bytes` further on. */
static inline int cvy_alignment_after(int alignment, int64_t bytes)
{
    return bytes == 0 ? alignment : (int)min64(alignment, bytes & -bytes);
}

int64_t cvy_md_elements(const cvy_md_t *md);
/* cvy_md_size of a resolved descriptor. */
int64_t cvy_md_span(const cvy_md_t *md);
/* What packing.check must be. */
uint64_t cvy_packing_check(const cvy_md_t *md);
/* FNV-1a, going on from `hash`. */
uint64_t cvy_hash_words(uint64_t hash, const int64_t *words, int count);

#endif
