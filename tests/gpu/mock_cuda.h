/* A stand-in for libcuda.so.1 that poses as an H100. It is compiled against the real cuda.h, checks
 * each call against the documented rules, and runs no kernel. */
#ifndef TESTS_GPU_MOCK_CUDA_H
#define TESTS_GPU_MOCK_CUDA_H

#include <stdatomic.h>

typedef struct {
    atomic_int objects;  /* created and not yet destroyed */
    atomic_int modules;  /* among them */
    atomic_int launches; /* of kernels, a graph's included */
    atomic_int fail_in;  /* if positive, counts down the calls that can fail, and fails at 0 */
    struct {
        unsigned blocks, threads, shared_bytes, cluster;
        int overlaps;
        void *stream, *module;
    } last_launch;
} mock_cuda_t;

extern mock_cuda_t mock_cuda;

/* The calling thread has no context of ours pushed, and its capture mode is the default. */
int mock_cuda_thread_is_clean(void);

#endif
