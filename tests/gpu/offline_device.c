/* A GPU that compiles but cannot launch. Linked ahead of the static library, this takes the place
 * of its device selection.
 *
 *   CONVOY_OFFLINE_TARGET   one of `targets` below; the first by default
 *   CONVOY_OFFLINE_DUMP     a folder for each kernel's source, binary and compiler's report
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "gpu/runtime/rtc.h"
#include "gpu/runtime/runtime.h"

enum { KB = 1024, MB = 1024 * KB };

/* An H100 SXM, an A100, a T4 and one die of an MI250X. */
static const struct {
    const char *name;
    cvy_dialect_t dialect;
    int sm, units, shared_bytes, l2_bytes;
} targets[] = {
    {"sm_90a", CVY_DIALECT_CUDA, 90, 132, 227 * KB, 50 * MB},
    {"sm_80", CVY_DIALECT_CUDA, 80, 108, 163 * KB, 40 * MB},
    {"sm_75", CVY_DIALECT_CUDA, 75, 40, 64 * KB, 4 * MB},
    {"gfx90a", CVY_DIALECT_HIP, 0, 110, 64 * KB, 8 * MB},
};

static cvy_status_t write_file(const char *stem, const char *extension, const void *data,
                               size_t bytes)
{
    char path[PATH_MAX + 8];

    snprintf(path, sizeof path, "%s.%s", stem, extension);
    FILE *file = fopen(path, "wb");
    const bool written = file && fwrite(data, 1, bytes, file) == bytes;

    if (!file || fclose(file) != 0 || !written)
        return FAIL(CVY_RUNTIME_ERROR, "cannot write %s: %m", path);
    return CVY_SUCCESS;
}

/* The number before `words` in ptxas's report. */
static long reported(const char *log, const char *words)
{
    const char *at = strstr(log, words);

    if (!at)
        return 0;
    while (at > log && at[-1] != ' ')
        at--;
    return strtol(at, nullptr, 10);
}

static cvy_status_t dump(const char *folder, const cvy_gpu_entry_t *entry, const char *source,
                         const cvy_rtc_output_t *output)
{
    static atomic_int count;
    char stem[PATH_MAX];

    mkdir(folder, 0777);
    snprintf(stem, sizeof stem, "%s/%03d_%s", folder, count++, entry->name);
    TRY(write_file(stem, "cu", source, strlen(source)));
    if (!output->binary)
        return CVY_SUCCESS;
    TRY(write_file(stem, "log", output->log, strlen(output->log)));
    TRY(write_file(stem, "bin", output->binary, output->binary_bytes));
    printf("%s: %ld registers, %ld B stack, %ld B spilled, %ld + %d B shared%s\n", stem,
           reported(output->log, " registers"), reported(output->log, " bytes stack frame"),
           reported(output->log, " bytes spill stores"), reported(output->log, " bytes smem"),
           entry->dynamic_shared_bytes,
           strstr(output->log, "warning") || strstr(output->log, "Performance Loss")
               ? "; see the log's warnings"
               : "");
    return CVY_SUCCESS;
}

static cvy_status_t build(const cvy_gpu_device_t *device, const cvy_gpu_entry_t *entry,
                          const char *source, void **program, cvy_gpu_binary_t *)
{
    const char *folder = getenv("CONVOY_OFFLINE_DUMP");
    cvy_rtc_output_t output;
    cvy_status_t status = cvy_rtc_compile(device->state, source, entry->name, &output);

    if (folder && dump(folder, entry, source, &output) != CVY_SUCCESS)
        status = CVY_RUNTIME_ERROR;
    if (status == CVY_SUCCESS && device->traits.dialect == CVY_DIALECT_CUDA &&
        entry->dynamic_shared_bytes + reported(output.log, " bytes smem") >
            device->traits.max_shared_bytes)
        status = FAIL(CVY_COMPILE_ERROR, "kernel %s needs too much shared memory", entry->name);
    cvy_rtc_output_release(&output);
    *program = device->state;
    return status;
}

static void unload(const cvy_gpu_device_t *, void *)
{
}

static void close_device(cvy_gpu_device_t *device)
{
    cvy_free(device->state);
}

static cvy_status_t allocate(const cvy_gpu_device_t *device, size_t bytes, void **handle)
{
    *handle = nullptr;
    return FAIL(CVY_RUNTIME_ERROR, "%s only compiles, and has no %zu bytes", device->name, bytes);
}

static cvy_status_t do_nothing(cvy_stream_t *)
{
    return CVY_SUCCESS;
}

cvy_status_t cvy_gpu_select_device(cvy_gpu_device_t *device, const cvy_engine_desc_t *)
{
    /* With no buffers, the rest is out of reach. */
    static const cvy_gpu_runtime_t offline = {.close = close_device,
                                              .allocate = allocate,
                                              .open_stream = do_nothing,
                                              .wait = do_nothing,
                                              .build = build,
                                              .unload = unload};
    const char *name = getenv("CONVOY_OFFLINE_TARGET");
    int i = 0;

    while (name && strcmp(name, targets[i].name) != 0)
        if (++i == COUNT_OF(targets))
            return FAIL(CVY_INVALID_ARGUMENT, "%s is not an offline target", name);
    cvy_rtc_t *rtc = device->state = cvy_alloc(sizeof *rtc);

    if (!rtc)
        return CVY_OUT_OF_MEMORY;
    device->runtime = &offline;
    device->kind = targets[i].sm ? CVY_RUNTIME_CUDA : CVY_RUNTIME_HIP;
    device->traits = (cvy_gpu_traits_t){.dialect = targets[i].dialect,
                                        .sm = targets[i].sm,
                                        .units = targets[i].units,
                                        .max_threads = 1024,
                                        .max_shared_bytes = targets[i].shared_bytes,
                                        .l2_bytes = targets[i].l2_bytes};
    device->memory_bytes = device->max_buffer_bytes = UINT64_C(64) << 30;
    snprintf(device->name, sizeof device->name, "offline %s", targets[i].name);
    cvy_text_append(&device->selection, "CONVOY_OFFLINE_TARGET");
    TRY(device->selection.status);
    if (!targets[i].sm)
        return cvy_rtc_load_hip(rtc, targets[i].name);
    rtc->options[1] = "--ptxas-options=-v";
    return cvy_rtc_load_cuda(rtc, INT_MAX, targets[i].sm);
}
