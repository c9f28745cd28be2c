/* Makes one kernel text valid OpenCL C, CUDA and HIP. The generator has set one of DIALECT_OPENCL,
 * DIALECT_CUDA and DIALECT_HIP, and SM: NVIDIA's compute capability, or 0. With SM, inline PTX is
 * available, also under OpenCL. */

#ifdef DIALECT_OPENCL

typedef long s64;
typedef ulong u64;

#define KERNEL(threads, blocks_per_unit)                                                           \
    __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define DEVICE static inline __attribute__((always_inline))
#define GLOBAL __global /* of what a pointer points to */
#define LOCAL __local
/* Declares the block's shared memory, once, as an array of uint4. */
#define SHARED(name, bytes) __local uint4 name[((bytes) + 15) / 16] __attribute__((aligned(128)))
#define THREAD_ID ((int)get_local_id(0))
#define BLOCK_ID ((int)get_group_id(0))
#define BLOCK_COUNT ((int)get_num_groups(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

#define make_uint4(x, y, z, w) ((uint4)(x, y, z, w))
#define make_uint2(x, y) ((uint2)(x, y))
#define __umulhi mul_hi
#define __float_as_uint as_uint
#define __uint_as_float as_float
#define fmaf fma
#define fabsf fabs
#define fminf fmin
#define fmaxf fmax
#define sqrtf sqrt
#define rintf rint
#define expf exp
#define expm1f expm1
#define logf log
#define log1pf log1p
#define tanhf tanh
#define powf pow

#else

typedef long long s64;
typedef unsigned long long u64;

#define DEVICE static __device__ inline __attribute__((always_inline))
#define GLOBAL
#define LOCAL
#define THREAD_ID ((int)threadIdx.x)
#define BLOCK_ID ((int)blockIdx.x)
#define BLOCK_COUNT ((int)gridDim.x)
#define BARRIER() __syncthreads()

#ifdef DIALECT_CUDA
#define KERNEL(threads, blocks_per_unit)                                                           \
    extern "C" __global__ void __launch_bounds__(threads, blocks_per_unit)
/* Dynamic, as static shared memory ends at 48 KB. */
#define SHARED(name, bytes) extern __shared__ __attribute__((aligned(1024))) uint4 name[]
#else
#define KERNEL(threads, blocks_per_unit) extern "C" __global__ void __launch_bounds__(threads)
#define SHARED(name, bytes) __shared__ uint4 name[((bytes) + 15) / 16]
#endif

#endif

typedef signed char s8;
typedef unsigned char u8;
typedef unsigned short u16;
typedef int s32;
typedef unsigned u32;

#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

/* A buffer is two parameters, because a cl_mem cannot be offset. */
#define BUFFER(name) GLOBAL char *name##_handle, const s64 name##_offset
#define ADDRESS(name) (name##_handle + name##_offset)

/* A kernel that is launched with `overlaps` calls this before it touches global memory. It returns
 * once the launch ahead has ended, and lets the one behind start its own prologue. */
DEVICE void await_previous_launch(void)
{
#if defined(DIALECT_CUDA) && SM >= 90
    asm volatile("griddepcontrol.wait;\n"
                 "griddepcontrol.launch_dependents;" ::
                     : "memory");
#endif
}

/* An activation's, as in cvy_strides_t. */
typedef struct {
    s64 batch, group, channel, axis[3];
} Strides;

DEVICE s64 element_index(Strides s, s64 batch, s64 group, s64 channel, s64 d, s64 h, s64 w)
{
    return batch * s.batch + group * s.group + channel * s.channel + d * s.axis[0] + h * s.axis[1] +
           w * s.axis[2];
}

/* Division of 0 <= n < 2^31 by a run-time constant; see cvy_gpu_divisor. */
typedef struct {
    int value;
    u32 multiplier, shift;
} Divisor;

DEVICE int divide(int n, Divisor d)
{
    return (int)((__umulhi((u32)n, d.multiplier) + (u32)n) >> d.shift);
}

/* Returns n % d, and leaves n / d in n. */
DEVICE int peel(int *n, Divisor d)
{
    const int quotient = divide(*n, d), remainder = *n - quotient * d.value;
    *n = quotient;
    return remainder;
}
