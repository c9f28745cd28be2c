#include "fake_device.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gpu/runtime/runtime.h"
#include "support/harness.h"

fake_t fake;

/* A program is a copy of its binary, which is the source padded with zeros. */
static cvy_status_t load(const cvy_gpu_device_t *gpu, const cvy_gpu_entry_t *entry,
                         const cvy_gpu_binary_t *binary, void **program)
{
    if (fake.refuses_binaries || binary->bytes != FAKE_BINARY_BYTES)
        return FAIL(CVY_RUNTIME_ERROR, "%s refuses %s", gpu->name, entry->name);
    *program = memcpy(cvy_alloc(binary->bytes), binary->data, binary->bytes);
    fake.programs++;
    return CVY_SUCCESS;
}

static char *translate(const char *source)
{
    char *binary = cvy_alloc(FAKE_BINARY_BYTES);

    snprintf(binary, FAKE_BINARY_BYTES, "%s", source);
    return binary;
}

static cvy_status_t build(const cvy_gpu_device_t *gpu, const cvy_gpu_entry_t *entry,
                          const char *source, void **program, cvy_gpu_binary_t *binary)
{
    fake.builds++;
    if (strcmp(entry->name, "together") == 0)
        pthread_barrier_wait(&fake.all_building);
    else if (strcmp(entry->name, "quick") != 0)
        usleep(50000);
    if (strcmp(entry->name, "broken") == 0)
        return FAIL(CVY_COMPILE_ERROR, "%s is broken on %s", source, gpu->name);
    *program = translate(source);
    fake.programs++;
    if (binary)
        *binary = (cvy_gpu_binary_t){translate(source), FAKE_BINARY_BYTES};
    return CVY_SUCCESS;
}

static void unload(const cvy_gpu_device_t *, void *program)
{
    cvy_free(program);
    fake.programs--;
}

static bool is_in_graph(const void *program)
{
    return strtol(program, nullptr, 10) == FAKE_CAPTURED;
}

/* The one parameter is the source that the program should have come from. */
static cvy_status_t launch(cvy_stream_t *, void *program, const cvy_gpu_launch_t *call)
{
    char *expected = translate(call->values[0]);
    const bool same = memcmp(program, expected, FAKE_BINARY_BYTES) == 0;

    cvy_free(expected);
    return same ? CVY_SUCCESS : FAIL(CVY_RUNTIME_ERROR, "the wrong binary ran");
}

cvy_status_t cvy_gpu_select_device(cvy_gpu_device_t *device, const cvy_engine_desc_t *desc)
{
    static const cvy_gpu_runtime_t runtime = {.build = build,
                                              .load = load,
                                              .unload = unload,
                                              .is_in_graph = is_in_graph,
                                              .launch = launch};

    device->runtime = &runtime;
    device->kind = desc->runtime;
    device->traits =
        (cvy_gpu_traits_t){.units = 8, .max_threads = 1024, .max_shared_bytes = 1 << 16};
    if (fake.traits.units)
        device->traits = fake.traits;
    cvy_text_append(&device->identity, "driver %d", fake.driver_version);
    return device->identity.status;
}

cvy_engine_t *fake_open(void)
{
    cvy_engine_t *engine = nullptr;

    fake.builds = 0;
    ASSERT_OK(cvy_engine_create(&engine, &(cvy_engine_desc_t){.kind = CVY_GPU}));
    return engine;
}

void fake_close(cvy_engine_t *engine)
{
    cvy_engine_destroy(engine);
    ck_assert_int_eq(fake.programs, 0);
}

cvy_status_t fake_compile(cvy_engine_t *engine, const char *entry, int number,
                          cvy_gpu_kernel_t **kernel)
{
    cvy_text_t source = {};

    cvy_text_append(&source, "%d", number);
    return cvy_gpu_compile(engine, &source, entry, 0, kernel);
}

cvy_status_t fake_use(cvy_engine_t *engine, int number)
{
    char source[16];
    const cvy_gpu_launch_t call = {.blocks = 1, .values = {source}};
    cvy_gpu_kernel_t *kernel = nullptr;

    snprintf(source, sizeof source, "%d", number);
    TRY(fake_compile(engine, "quick", number, &kernel));
    const cvy_status_t status = cvy_gpu_launch(nullptr, kernel, &call);

    cvy_gpu_kernel_release(kernel);
    return status;
}
