/* Fills a struct of function pointers from a shared library, found at run time. */
#ifndef CVY_GPU_RUNTIME_LIBRARY_H
#define CVY_GPU_RUNTIME_LIBRARY_H

#include "common/base.h"

typedef struct {
    const char *name; /* null: this library has no such function */
    size_t offset;    /* of the pointer in the struct */
} cvy_symbol_t;

/* Takes the first of `files`, which null ends, that opens. It then stays loaded for the life of the
 * process, since drivers start threads that outlive their objects. Fails with CVY_NO_DEVICE. */
cvy_status_t cvy_library_load(const char *const *files, const cvy_symbol_t *symbols, int count,
                              void *functions);

#endif
