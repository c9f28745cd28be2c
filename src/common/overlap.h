/* Whether two tensors in one buffer share a byte. */
#ifndef CVY_COMMON_OVERLAP_H
#define CVY_COMMON_OVERLAP_H

#include "common/md.h"

/* For resolved descriptors, with `a` starting `distance` bytes after `b`. Exact, but for tensors
 * that interleave so irregularly that a short search cannot tell: those count as overlapping. */
bool cvy_overlap(const cvy_md_t *a, const cvy_md_t *b, int64_t distance);

/* Whether two tensors that start together have each element in the same place. */
bool cvy_coincide(const cvy_md_t *a, const cvy_md_t *b);

#endif
