/* The kernels that an engine has chosen for each layer, whatever its batch and image size. It is a
 * bounded table of hashes: a collision or a layer forgotten costs only speed or a compilation. */
#ifndef CVY_GPU_REPERTOIRE_H
#define CVY_GPU_REPERTOIRE_H

#include "gpu/gpu.h"

enum { CVY_REPERTOIRE_SIZE = 8 };

/* Hashes of the start of a configuration; see cvy_family_t. */
typedef struct {
    uint32_t branch, key;
} cvy_kernel_name_t;

typedef struct {
    int count;
    cvy_kernel_name_t kernels[CVY_REPERTOIRE_SIZE];
    uint64_t sizes; /* a bit for each class of size that has been added */
} cvy_repertoire_t;

struct cvy_repertoires *cvy_repertoires_create(void);
void cvy_repertoires_destroy(struct cvy_repertoires *repertoires);

/* Of pd's layer in pd's implementation. */
cvy_repertoire_t cvy_repertoire_of(const cvy_pd_t *pd);
void cvy_repertoire_add(const cvy_pd_t *pd, cvy_kernel_name_t kernel);

bool cvy_repertoire_has(const cvy_repertoire_t *repertoire, uint32_t key);
bool cvy_repertoire_knows_size(const cvy_repertoire_t *repertoire, const cvy_pd_t *pd);

#endif
