#include "gpu/repertoire.h"

#include <math.h>
#include <pthread.h>

#include "common/md.h"
#include "gpu/runtime/runtime.h"

enum { SETS = 256, WAYS = 4 };

typedef struct {
    uint64_t layer, last_use;
    cvy_repertoire_t repertoire;
} slot_t;

typedef struct cvy_repertoires {
    pthread_mutex_t lock;
    uint64_t uses;
    slot_t slots[SETS][WAYS];
} table_t;

table_t *cvy_repertoires_create(void)
{
    table_t *table = cvy_alloc(sizeof *table);

    if (table)
        pthread_mutex_init(&table->lock, nullptr);
    return table;
}

void cvy_repertoires_destroy(table_t *repertoires)
{
    if (repertoires)
        pthread_mutex_destroy(&repertoires->lock);
    cvy_free(repertoires);
}

static uint64_t hash_layer(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t words[] = {p->axes,
                             p->groups,
                             p->ic,
                             p->oc,
                             p->bias,
                             p->fpmath,
                             p->src.dtype,
                             p->weights.dtype,
                             p->dst.dtype,
                             p->src.stride.channel == 1,
                             p->dst.stride.channel == 1,
                             p->src_zero_point.dtype,
                             p->weights_zero_point.dtype};
    uint64_t hash = cvy_hash_words(0, words, COUNT_OF(words));

    /* Not the implementation's address, with which each process would forget other layers. */
    for (const char *c = pd->impl->name; *c; c++)
        hash = cvy_hash_words(hash, (const int64_t[]){*c}, 1);
    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        hash = cvy_hash_words(hash, (const int64_t[]){a->kernel, a->stride, a->spacing}, 3);
    }
    for (int i = 0; i < p->step_count; i++)
        hash = cvy_hash_words(hash, (const int64_t[]){p->steps[i].kind}, 1);
    return hash;
}

/* The layer's, which takes the place of the least recently used if it has none. */
static cvy_repertoire_t *find(table_t *table, uint64_t layer)
{
    slot_t *set = table->slots[(layer ^ layer >> 32) % SETS], *slot = set;

    for (int way = 1; way < WAYS && slot->layer != layer; way++) {
        if (set[way].layer == layer || set[way].last_use < slot->last_use)
            slot = &set[way];
    }
    if (slot->layer != layer)
        *slot = (slot_t){.layer = layer};
    slot->last_use = ++table->uses;
    return &slot->repertoire;
}

/* Half an octave of the number of pixels. */
static uint64_t size_class(const cvy_pd_t *pd)
{
    return UINT64_C(1) << (int)fmin(63, 2 * log2(1 + (double)pixel_count(&pd->problem)));
}

cvy_repertoire_t cvy_repertoire_of(const cvy_pd_t *pd)
{
    table_t *table = device_of(pd->engine)->repertoires;

    pthread_mutex_lock(&table->lock);
    const cvy_repertoire_t repertoire = *find(table, hash_layer(pd));
    pthread_mutex_unlock(&table->lock);
    return repertoire;
}

void cvy_repertoire_add(const cvy_pd_t *pd, cvy_kernel_name_t kernel)
{
    table_t *table = device_of(pd->engine)->repertoires;

    pthread_mutex_lock(&table->lock);
    cvy_repertoire_t *repertoire = find(table, hash_layer(pd));

    repertoire->sizes |= size_class(pd);
    if (!cvy_repertoire_has(repertoire, kernel.key)) {
        /* When none of a full repertoire fits, the newest gives way. */
        repertoire->count += repertoire->count < CVY_REPERTOIRE_SIZE;
        repertoire->kernels[repertoire->count - 1] = kernel;
    }
    pthread_mutex_unlock(&table->lock);
}

bool cvy_repertoire_has(const cvy_repertoire_t *repertoire, uint32_t key)
{
    for (int i = 0; i < repertoire->count; i++) {
        if (repertoire->kernels[i].key == key)
            return true;
    }
    return false;
}

bool cvy_repertoire_knows_size(const cvy_repertoire_t *repertoire, const cvy_pd_t *pd)
{
    return repertoire->sizes & size_class(pd);
}
