/* Compiled kernels in a folder, which processes share. Nothing here can fail a caller: an entry
 * that cannot be read is a miss, and one that cannot be written is dropped. */
#ifndef CVY_GPU_DISK_CACHE_H
#define CVY_GPU_DISK_CACHE_H

#include <limits.h>

#include "gpu/runtime/runtime.h"

typedef struct {
    char folder[PATH_MAX]; /* empty: no cache */
    uint64_t max_bytes;
} cvy_disk_cache_t;

/* As cvy_set_cache_dir or the environment says; otherwise the user's cache folder, if `by_default`.
 */
void cvy_disk_cache_open(cvy_disk_cache_t *cache, bool by_default);

/* An entry's key is the device's identity and the source. The caller frees the binary's data. */
bool cvy_disk_cache_find(const cvy_disk_cache_t *cache, const cvy_text_t *identity,
                         const cvy_text_t *source, cvy_gpu_binary_t *binary);
void cvy_disk_cache_store(const cvy_disk_cache_t *cache, const cvy_text_t *identity,
                          const cvy_text_t *source, const cvy_gpu_binary_t *binary);

#endif
