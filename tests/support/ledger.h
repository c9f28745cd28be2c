/* An allocator that counts, and fails once. */
#ifndef CVY_TESTS_LEDGER_H
#define CVY_TESTS_LEDGER_H

#include <stdatomic.h>
#include <stdlib.h>

#include "support/harness.h"

typedef struct {
    atomic_long calls, live;
    long failing_call; /* counted from 1 */
} ledger_t;

static inline void *counted_allocate(void *context, size_t bytes, size_t alignment)
{
    ledger_t *ledger = context;

    if (++ledger->calls == ledger->failing_call)
        return nullptr;
    ledger->live++;
    return aligned_alloc(alignment, bytes);
}

static inline void counted_release(void *context, void *memory)
{
    ((ledger_t *)context)->live--;
    free(memory);
}

static inline void count_allocations(ledger_t *ledger)
{
    ASSERT_OK(cvy_set_allocator(&(cvy_allocator_t){counted_allocate, counted_release, ledger}));
}

#endif
