/* A GPU for the tests of the caches, linked in place of the library's device selection. Its
 * compiler counts its runs, and behaves as the entry's name says: "quick", "slow", "broken", or
 * "together", which waits at `all_building`. */
#ifndef TESTS_GPU_FAKE_DEVICE_H
#define TESTS_GPU_FAKE_DEVICE_H

#include <pthread.h>

#include "gpu/gpu.h"

enum { FAKE_BINARY_BYTES = 100000 };
enum { FAKE_CAPTURED = -100 }; /* the number of the kernel that a graph holds */

typedef struct {
    atomic_int builds, programs;
    pthread_barrier_t all_building;
    int driver_version;
    bool refuses_binaries;
    cvy_gpu_traits_t traits; /* if it has any units */
} fake_t;

extern fake_t fake;

/* Both assert: that it opens, and that no program is left. Opening zeroes fake.builds. */
cvy_engine_t *fake_open(void);
void fake_close(cvy_engine_t *engine);

cvy_status_t fake_compile(cvy_engine_t *engine, const char *entry, int number,
                          cvy_gpu_kernel_t **kernel);

/* Compiles and releases a "quick" kernel, and checks that its binary is that number's. */
cvy_status_t fake_use(cvy_engine_t *engine, int number);

#endif
