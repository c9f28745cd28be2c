/* SplitMix64, so that a seed gives the same case on every machine. */
#ifndef CVY_TESTS_RANDOM_H
#define CVY_TESTS_RANDOM_H

#include "common/base.h"

typedef struct {
    uint64_t state;
} random_t;

static inline uint64_t random_bits(random_t *random)
{
    uint64_t z = random->state += UINT64_C(0x9e3779b97f4a7c15);

    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* Both ends included. */
static inline int64_t between(random_t *random, int64_t low, int64_t high)
{
    return low + (int64_t)(random_bits(random) % (uint64_t)(high - low + 1));
}

static inline bool percent(random_t *random, int chance)
{
    return between(random, 0, 99) < chance;
}

#define ONE_OF(random, ...)                                                                        \
    ((const int[]){__VA_ARGS__})[between(random, 0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)]

#endif
