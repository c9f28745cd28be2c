/* Tensors as arrays of double in logical order, and their copies in an engine's memory. */
#ifndef CVY_TESTS_TENSOR_H
#define CVY_TESTS_TENSOR_H

#include "support/harness.h"

/* Zeroed; ends the program when memory runs out. */
void *must_allocate(size_t bytes);
double *new_values(const cvy_md_t *md);

/* Of the element with logical index `i`, in a CVY_STRIDED descriptor. */
int64_t element_offset(const cvy_md_t *md, int64_t i);

/* Puts `values` in a new buffer as `md` says. The buffer has a margin on both sides, is no better
 * aligned than md promises, and holds 0xff, which is NaN, wherever there is no value. */
cvy_status_t upload(const device_t *on, cvy_memory_t *memory, const cvy_md_t *md,
                    const double *values);
/* Reads `values`, which may be null, and fails if a byte outside the tensor has changed. */
cvy_status_t download(const device_t *on, const cvy_memory_t *memory, double *values);
void discard(const device_t *on, cvy_memory_t *memory);

/* Creates, executes and destroys a reorder from args->src to args->dst. */
cvy_status_t reorder(const device_t *on, const cvy_args_t *args, const cvy_attr_t *attr);

/* Fails at the first element further from `expected` than absolute + relative * |expected|. */
cvy_status_t compare(const cvy_md_t *md, const double *found, const double *expected,
                     double absolute, double relative);

#endif
