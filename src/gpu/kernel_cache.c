#include "gpu/kernel_cache.h"

#include <pthread.h>
#include <string.h>
#include <sys/queue.h>

#include "gpu/disk_cache.h"

struct cvy_gpu_kernel {
    TAILQ_ENTRY(cvy_gpu_kernel) link;
    cvy_gpu_device_t *device;
    cvy_text_t source;
    int dynamic_shared_bytes;
    int users;
    void *program; /* null while a thread compiles it */
};

typedef struct cvy_kernel_cache {
    pthread_mutex_t lock; /* over all of the cache, but not held while compiling */
    pthread_cond_t compiled;
    TAILQ_HEAD(kernel_list, cvy_gpu_kernel) kernels; /* the latest released first */
    int idle;
    cvy_cache_stats_t stats;
    cvy_disk_cache_t disk;
} cache_t;

/* The thread is inside cvy_primitive_create_cached, which nested primitives thus obey too. */
static thread_local bool only_cached;

cvy_status_t cvy_kernel_cache_create(cvy_gpu_device_t *device)
{
    cache_t *cache = device->kernels = cvy_alloc(sizeof *cache);

    if (!cache)
        return CVY_OUT_OF_MEMORY;
    pthread_mutex_init(&cache->lock, nullptr);
    pthread_cond_init(&cache->compiled, nullptr);
    TAILQ_INIT(&cache->kernels);
    /* PoCL has a cache of its own, and compiles a second time to give out a binary. */
    if (device->identity.length)
        cvy_disk_cache_open(&cache->disk, !device->traits.is_cpu);
    return CVY_SUCCESS;
}

static void destroy_kernel(cvy_gpu_kernel_t *kernel)
{
    if (!kernel)
        return;
    if (kernel->program)
        kernel->device->runtime->unload(kernel->device, kernel->program);
    cvy_text_release(&kernel->source);
    cvy_free(kernel);
}

void cvy_kernel_cache_destroy(cvy_gpu_device_t *device)
{
    cache_t *cache = device->kernels;

    if (!cache)
        return;
    for (cvy_gpu_kernel_t *kernel = TAILQ_FIRST(&cache->kernels), *next; kernel; kernel = next) {
        next = TAILQ_NEXT(kernel, link);
        destroy_kernel(kernel);
    }
    pthread_cond_destroy(&cache->compiled);
    pthread_mutex_destroy(&cache->lock);
    cvy_free(cache);
}

/* Sources that differ mostly do so in length, or in the constants at their start. */
static cvy_gpu_kernel_t *find(const cache_t *cache, const cvy_gpu_kernel_t *wanted)
{
    for (cvy_gpu_kernel_t *k = TAILQ_FIRST(&cache->kernels); k; k = TAILQ_NEXT(k, link))
        if (k->source.length == wanted->source.length &&
            k->dynamic_shared_bytes == wanted->dynamic_shared_bytes &&
            memcmp(k->source.data, wanted->source.data, k->source.length) == 0)
            return k;
    return nullptr;
}

/* A use of the kernel that equals `wanted`, waiting if another thread compiles it; or else of
 * `wanted` itself, now listed for the caller to compile. null if the thread may not wait. */
static cvy_gpu_kernel_t *acquire(cache_t *cache, cvy_gpu_kernel_t *wanted)
{
    pthread_mutex_lock(&cache->lock);
    cvy_gpu_kernel_t *kernel = find(cache, wanted);

    for (; kernel && !kernel->program && !only_cached; kernel = find(cache, wanted))
        pthread_cond_wait(&cache->compiled, &cache->lock);
    if (!kernel) {
        kernel = wanted;
        TAILQ_INSERT_HEAD(&cache->kernels, kernel, link);
    } else if (kernel->program) {
        cache->idle -= kernel->users == 0;
        cache->stats.memory_hits++;
    } else {
        kernel = nullptr;
    }
    if (kernel)
        kernel->users++;
    pthread_mutex_unlock(&cache->lock);
    return kernel;
}

static bool load(const cache_t *cache, const cvy_gpu_kernel_t *kernel, const cvy_gpu_entry_t *entry,
                 void **program)
{
    const cvy_gpu_device_t *device = kernel->device;
    cvy_gpu_binary_t binary = {};
    const bool loaded =
        cvy_disk_cache_find(&cache->disk, &device->identity, &kernel->source, &binary) &&
        device->runtime->load(device, entry, &binary, program) == CVY_SUCCESS;

    cvy_free(binary.data);
    return loaded;
}

static cvy_status_t build(const cache_t *cache, const cvy_gpu_kernel_t *kernel,
                          const cvy_gpu_entry_t *entry, void **program)
{
    const cvy_gpu_device_t *device = kernel->device;
    cvy_gpu_binary_t binary = {};

    if (only_cached)
        return FAIL(CVY_NOT_CACHED, "kernel %s has not been compiled yet", entry->name);
    TRY(device->runtime->build(device, entry, kernel->source.data, program,
                               cache->disk.folder[0] ? &binary : nullptr));
    if (binary.data)
        cvy_disk_cache_store(&cache->disk, &device->identity, &kernel->source, &binary);
    cvy_free(binary.data);
    return CVY_SUCCESS;
}

/* A failure is not remembered: those who waited try for themselves, and get their own message. */
static cvy_status_t compile(cache_t *cache, cvy_gpu_kernel_t *kernel, const char *name)
{
    const cvy_gpu_entry_t entry = {name, kernel->dynamic_shared_bytes};
    void *program = nullptr;
    const bool on_disk = load(cache, kernel, &entry, &program);
    const cvy_status_t status = on_disk ? CVY_SUCCESS : build(cache, kernel, &entry, &program);

    pthread_mutex_lock(&cache->lock);
    if (status == CVY_SUCCESS) {
        kernel->program = program;
        cache->stats.kernels++;
        cache->stats.disk_hits += on_disk;
        cache->stats.compiled += !on_disk;
    } else {
        TAILQ_REMOVE(&cache->kernels, kernel, link);
    }
    pthread_cond_broadcast(&cache->compiled);
    pthread_mutex_unlock(&cache->lock);
    return status;
}

cvy_status_t cvy_gpu_compile(cvy_engine_t *engine, cvy_text_t *source, const char *entry,
                             int dynamic_shared_bytes, cvy_gpu_kernel_t **kernel)
{
    cvy_gpu_device_t *device = device_of(engine);
    cvy_status_t status = source->status != CVY_SUCCESS ? source->status : cvy_gpu_check_process();
    cvy_gpu_kernel_t *wanted = status == CVY_SUCCESS ? cvy_alloc(sizeof *wanted) : nullptr;

    *kernel = nullptr;
    if (!wanted) {
        cvy_text_release(source);
        return status == CVY_SUCCESS ? CVY_OUT_OF_MEMORY : status;
    }
    wanted->device = device;
    wanted->source = *source;
    wanted->dynamic_shared_bytes = dynamic_shared_bytes;
    *source = (cvy_text_t){};

    cvy_gpu_kernel_t *listed = acquire(device->kernels, wanted);

    if (!listed)
        status = FAIL(CVY_NOT_CACHED, "kernel %s is still being compiled", entry);
    else if (listed == wanted)
        status = compile(device->kernels, wanted, entry);
    if (status == CVY_SUCCESS)
        *kernel = listed;
    if (*kernel != wanted)
        destroy_kernel(wanted);
    return status;
}

static cvy_gpu_kernel_t *evict(cache_t *cache)
{
    cvy_gpu_kernel_t *oldest = TAILQ_LAST(&cache->kernels, kernel_list);

    while (oldest->users > 0)
        oldest = TAILQ_PREV(oldest, kernel_list, link);
    TAILQ_REMOVE(&cache->kernels, oldest, link);
    cache->idle--;
    cache->stats.kernels--;
    return oldest;
}

/* Such a kernel cannot be unloaded. It keeps its last use, and so its place in the cache, lest each
 * later capture load another copy. */
static bool is_in_graph(const cvy_gpu_kernel_t *kernel)
{
    const cvy_gpu_runtime_t *runtime = kernel->device->runtime;

    return runtime->is_in_graph && runtime->is_in_graph(kernel->program);
}

void cvy_gpu_kernel_release(cvy_gpu_kernel_t *kernel)
{
    /* After a fork, a thread that no longer exists may hold the lock. */
    if (!kernel || cvy_gpu_check_process() != CVY_SUCCESS)
        return;
    cache_t *cache = kernel->device->kernels;
    cvy_gpu_kernel_t *evicted = nullptr;

    pthread_mutex_lock(&cache->lock);
    TAILQ_REMOVE(&cache->kernels, kernel, link);
    TAILQ_INSERT_HEAD(&cache->kernels, kernel, link);
    if ((kernel->users > 1 || !is_in_graph(kernel)) && --kernel->users == 0 &&
        ++cache->idle > CVY_MAX_IDLE_KERNELS)
        evicted = evict(cache);
    pthread_mutex_unlock(&cache->lock);
    destroy_kernel(evicted);
}

cvy_status_t cvy_primitive_create_cached(cvy_primitive_t **primitive, cvy_pd_t *pd)
{
    only_cached = true;
    const cvy_status_t status = cvy_primitive_create(primitive, pd);
    only_cached = false;
    return status;
}

cvy_cache_stats_t cvy_engine_cache_stats(const cvy_engine_t *engine)
{
    cvy_cache_stats_t stats = {};

    if (engine && engine->info.kind == CVY_GPU && cvy_gpu_check_process() == CVY_SUCCESS) {
        cache_t *cache = device_of(engine)->kernels;

        pthread_mutex_lock(&cache->lock);
        stats = cache->stats;
        pthread_mutex_unlock(&cache->lock);
    }
    return stats;
}

cvy_status_t cvy_gpu_launch(cvy_stream_t *stream, const cvy_gpu_kernel_t *kernel,
                            const cvy_gpu_launch_t *launch)
{
    TRY(cvy_gpu_check_process());
    if (launch->blocks > INT32_MAX)
        return FAIL(CVY_RUNTIME_ERROR, "a grid of %" PRId64 " blocks is too large", launch->blocks);
    if (launch->blocks == 0)
        return CVY_SUCCESS;
    return kernel->device->runtime->launch(stream, kernel->program, launch);
}

bool cvy_kernel_cache_recall(const cvy_engine_t *engine, const cvy_text_t *key, int *winner)
{
    const cvy_gpu_device_t *device = device_of(engine);
    cvy_gpu_binary_t entry = {};
    const bool found =
        cvy_disk_cache_find(&device->kernels->disk, &device->identity, key, &entry) &&
        entry.bytes == sizeof *winner;

    if (found)
        memcpy(winner, entry.data, sizeof *winner);
    cvy_free(entry.data);
    return found;
}

void cvy_kernel_cache_remember(const cvy_engine_t *engine, const cvy_text_t *key, int winner)
{
    const cvy_gpu_device_t *device = device_of(engine);
    const cvy_gpu_binary_t entry = {(char *)&winner, sizeof winner};

    cvy_disk_cache_store(&device->kernels->disk, &device->identity, key, &entry);
}
