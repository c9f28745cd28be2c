/* The vector types, and the operations that are plain C on every ISA. An ISA's header defines LANES
 * and REGISTERS, includes this, defines its own operations, and ends with simd/common.h. A count
 * `n` of lanes is from 1 to LANES: a load zeroes the other lanes, and neither a load nor a store
 * touches their memory. */
#ifndef CVY_CPU_SIMD_TYPES_H
#define CVY_CPU_SIMD_TYPES_H

#include <math.h>
#include <string.h>

#include "cpu/kernels.h"

#ifdef CONVOY_ROLLED /* instrumenting or emulating every unrolled variant takes minutes */
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 24")
#endif
#define UNROLL_PARTLY _Pragma("GCC unroll 4")

enum { VECTOR_BYTES = LANES * CVY_UNIT_BYTES };

typedef float vf __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu __attribute__((vector_size(VECTOR_BYTES))); /* units; arithmetic wraps */
typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));

#define vf_add(a, b) ((a) + (b))
#define vf_sub(a, b) ((a) - (b))
#define vf_mul(a, b) ((a) * (b))
#define vf_div(a, b) ((a) / (b))
#define vf_ratio(a, b) ((a) / (b))
#define vf_eq(a, b) ((a) == (b))
#define vf_lt(a, b) ((a) < (b))
#define vf_le(a, b) ((a) <= (b))

INLINE vu vu_set(uint32_t x)
{
    return (vu){} + x;
}

/* Subtracting zero changes no value, so the compiler drops it. */
INLINE vf vf_set(float x)
{
    return x - (vf){};
}

INLINE vf vf_select(vi condition, vf a, vf b)
{
    return (vf)((condition & (vi)a) | (~condition & (vi)b));
}

INLINE vf vf_abs(vf x)
{
    return (vf)((vu)x & 0x7fffffff);
}

/* `magnitude`, which is not negative, with the sign of x. */
INLINE vf vf_with_sign(vf magnitude, vf x)
{
    return (vf)((vu)magnitude | ((vu)x & 0x80000000));
}

INLINE vf vf_from_s32(vu x)
{
    return __builtin_convertvector((vi)x, vf);
}

/* Defines an operation by a function of libm. */
#define LANE_BY_LANE(name, function)                                                               \
    static inline vf name(vf x)                                                                    \
    {                                                                                              \
        for (int i = 0; i < LANES; i++)                                                            \
            x[i] = function(x[i]);                                                                 \
        return x;                                                                                  \
    }

#endif
