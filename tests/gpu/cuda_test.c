/* The CUDA adapter, with the real NVRTC and a mock of the driver. */
#include <cuda.h>

#include "convoy_cuda.h"
#include "convoy_hip.h"
#include "gpu/runtime/driver_api.h"
#include "mock_cuda.h"
#include "support.h"
#include "support/ledger.h"

typedef struct {
    cvy_engine_t *engine;
    cvy_stream_t *stream;
    cvy_gpu_kernel_t *kernel;
    cvy_place_t buffer;
    cvy_gpu_launch_t launch;
} rig_t;

enum { SHARED_BYTES = 200 * 1024 };

static cvy_status_t compile(rig_t *rig, const char *body)
{
    cvy_text_t source = {};

    cvy_text_append(&source, "extern \"C\" __global__ void k(int *p, long long) { %s }", body);
    return cvy_gpu_compile(rig->engine, &source, "k", SHARED_BYTES, &rig->kernel);
}

static cvy_status_t open_rig(rig_t *rig)
{
    *rig = (rig_t){.launch = {.blocks = 32, .threads = 128}};
    cvy_gpu_add_buffer(&rig->launch, &rig->buffer);
    TRY(cvy_engine_create(&rig->engine,
                          &(cvy_engine_desc_t){.kind = CVY_GPU, .runtime = CVY_RUNTIME_CUDA}));
    TRY(cvy_stream_create(&rig->stream, rig->engine));
    TRY(cvy_buffer_create(&rig->buffer.handle, rig->engine, 64));
    /* Only sm_90a has this instruction. */
    return compile(rig, "asm volatile(\"wgmma.fence.sync.aligned;\");");
}

static void close_rig(rig_t *rig)
{
    cvy_gpu_kernel_release(rig->kernel);
    if (rig->buffer.handle)
        cvy_buffer_destroy(rig->engine, rig->buffer.handle);
    cvy_stream_destroy(rig->stream);
    cvy_engine_destroy(rig->engine);
    ck_assert(mock_cuda_thread_is_clean());
}

static cvy_status_t launch_thrice(void *context)
{
    const rig_t *rig = context;

    for (int i = 0; i < 3; i++)
        TRY(cvy_gpu_launch(rig->stream, rig->kernel, &rig->launch));
    return CVY_SUCCESS;
}

START_TEST(every_constant_has_its_real_value)
{
#define ATTRIBUTE(name, cuda, value, hip, hip_value) ck_assert_int_eq(cuda, value);
#define CONSTANT(name, value, cuda, ...) ck_assert_int_eq(cuda, value);
    CVY_DEVICE_ATTRIBUTES(ATTRIBUTE)
    CVY_SHARED_CONSTANTS(CONSTANT)
    CVY_CUDA_CONSTANTS(CONSTANT)
    ck_assert_uint_eq(sizeof(cvy_launch_attribute_t), sizeof(CUlaunchAttribute));
    ck_assert_uint_eq(sizeof(cvy_launch_config_t), sizeof(CUlaunchConfig));
    ck_assert_uint_eq(sizeof(cvy_gpu_tensor_map_t), sizeof(CUtensorMap));
}

START_TEST(cuda_is_the_first_choice)
{
    cvy_engine_t *engine = nullptr;

    ASSERT_OK(cvy_engine_create(&engine, &(cvy_engine_desc_t){.kind = CVY_GPU}));
    ck_assert_int_eq(cvy_engine_info(engine)->runtime, CVY_RUNTIME_CUDA);
    ck_assert_int_eq(cvy_engine_info(engine)->compute_units, 132);
    ck_assert_int_eq(cvy_gpu_traits(engine)->sm, 90);
    ck_assert_int_eq(cvy_gpu_traits(engine)->max_shared_bytes, 227 * 1024);
    cvy_engine_destroy(engine);
}

START_TEST(a_launch_carries_its_attributes)
{
    rig_t rig;

    ASSERT_OK(open_rig(&rig));
    ASSERT_OK(launch_thrice(&rig));
    ck_assert(mock_cuda.last_launch.blocks == 32 && mock_cuda.last_launch.threads == 128);
    ck_assert(mock_cuda.last_launch.cluster == 1 && !mock_cuda.last_launch.overlaps);
    rig.launch.cluster = 16;
    rig.launch.overlaps = true;
    ASSERT_OK(launch_thrice(&rig));
    ck_assert(mock_cuda.last_launch.cluster == 16 && mock_cuda.last_launch.overlaps);
    ck_assert_uint_eq(mock_cuda.last_launch.shared_bytes, SHARED_BYTES);
    close_rig(&rig);
}

START_TEST(a_compile_error_carries_the_log)
{
    rig_t rig;

    ASSERT_OK(open_rig(&rig));
    cvy_gpu_kernel_release(rig.kernel);
    ck_assert_int_eq(compile(&rig, "*p = no_such_name;"), CVY_COMPILE_ERROR);
    ck_assert_ptr_nonnull(strstr(cvy_last_error(), "no_such_name"));
    close_rig(&rig);
}

START_TEST(small_tensor_maps_lose_bit_85)
{
    cvy_gpu_tensor_t tensor = {.element_bytes = 2,
                               .rank = 3,
                               .dims = {64, 32, 32},
                               .strides = {128, 4096},
                               .steps = {1, 1, 1},
                               .swizzle_bytes = 128,
                               .box = {64, 16, 1}};
    cvy_gpu_tensor_map_t map;
    rig_t rig;

    ASSERT_OK(open_rig(&rig));
    for (int i = 0; i < 4; i++) {
        const bool small = i & 1;

        tensor.im2col = i & 2;
        tensor.dims[2] = small ? 31 : 32;
        ASSERT_OK(cvy_gpu_encode_tensor_map(rig.engine, &tensor, rig.buffer, &map));
        ck_assert_uint_eq(map.bytes[10], small ? 0xdf : 0xff);
    }
    close_rig(&rig);
}

static cvy_status_t use_everything(rig_t *rig)
{
    const int written = 1234;
    int read = 0;
    double ms[2] = {};

    TRY(open_rig(rig));
    TRY(cvy_buffer_write(rig->stream, rig->buffer.handle, 8, &written, sizeof written));
    TRY(launch_thrice(rig));
    TRY(cvy_stream_time(rig->stream, launch_thrice, rig, 2, ms));
    TRY(cvy_buffer_read(rig->stream, rig->buffer.handle, 8, &read, sizeof read));
    ck_assert_int_eq(read, written);
    ck_assert(ms[0] == 3 && ms[1] == 3);
    return CVY_SUCCESS;
}

START_TEST(each_failed_call_gives_a_status_and_no_leak)
{
    for (int call = 1;; call++) {
        rig_t rig;

        mock_cuda.fail_in = call;
        const cvy_status_t status = use_everything(&rig);

        close_rig(&rig);
        ck_assert_int_eq(mock_cuda.objects, 0);
        if (mock_cuda.fail_in > 0) {
            mock_cuda.fail_in = 0;
            ASSERT_OK(status);
            break;
        }
        ck_assert_int_ne(status, CVY_SUCCESS);
        ck_assert_ptr_nonnull(strstr(cvy_last_error(), "CUDA_ERROR_UNKNOWN"));
    }
}

START_TEST(each_failed_allocation_gives_a_status_and_no_leak)
{
    ledger_t ledger = {.failing_call = 1};

    count_allocations(&ledger);
    do {
        rig_t rig;

        ledger.calls = 0;
        const cvy_status_t status = use_everything(&rig);

        close_rig(&rig);
        ck_assert_int_eq(status,
                         ledger.calls < ledger.failing_call ? CVY_SUCCESS : CVY_OUT_OF_MEMORY);
        ck_assert(mock_cuda.objects == 0 && ledger.live == 0);
    } while (ledger.calls >= ledger.failing_call++);
    ck_assert_int_gt(ledger.calls, 10);
}

START_TEST(the_hosts_context_and_stream_stay_its_own)
{
    rig_t host;
    rig_t guest = {.launch = {.blocks = 1, .threads = 32}};
    CUcontext context = nullptr;
    CUstream stream = nullptr;

    ASSERT_OK(open_rig(&host));
    ASSERT_OK(cvy_cuda_engine_context(host.engine, &context));
    ASSERT_OK(cvy_cuda_stream_native(host.stream, &stream));
    const int objects = mock_cuda.objects;

    ASSERT_OK(cvy_cuda_engine_create(&guest.engine, context));
    ASSERT_FAILS(cvy_hip_stream_create(&guest.stream, guest.engine, nullptr), CVY_INVALID_ARGUMENT,
                 "is CUDA, expected HIP");
    ASSERT_OK(cvy_cuda_stream_create(&guest.stream, guest.engine, stream));
    ASSERT_OK(compile(&guest, ""));
    ASSERT_OK(launch_thrice(&guest));
    ck_assert_ptr_eq(mock_cuda.last_launch.stream, stream);
    close_rig(&guest);
    ck_assert_int_eq(mock_cuda.objects, objects);
    close_rig(&host);
}

START_TEST(a_hosts_graph_keeps_its_kernel_and_scratchpad)
{
    rig_t rig;
    CUcontext context = nullptr;
    CUstream stream = nullptr;
    CUgraph graph = nullptr;

    ASSERT_OK(open_rig(&rig));
    ASSERT_OK(cvy_cuda_engine_context(rig.engine, &context));
    ASSERT_OK(cvy_cuda_stream_native(rig.stream, &stream));
    ASSERT_OK(cvy_stream_reserve_scratchpad(rig.stream, 100));
    cuCtxPushCurrent(context);
    ck_assert_int_eq(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    ASSERT_OK(launch_thrice(&rig));

    /* Neither loading code nor allocating breaks the capture. */
    const int objects = mock_cuda.objects;

    cvy_gpu_kernel_release(rig.kernel);
    ASSERT_OK(compile(&rig, "*p = 1;"));
    ASSERT_OK(cvy_stream_reserve_scratchpad(rig.stream, 200));
    ck_assert_int_eq(mock_cuda.objects, objects + 2);
    ck_assert_int_eq(cuStreamEndCapture(stream, &graph), CUDA_SUCCESS);
    cuGraphDestroy(graph);
    cuCtxPopCurrent(&context);
    close_rig(&rig);
    ck_assert(mock_cuda.modules == 1 && mock_cuda.objects == 1);
    cuCtxPushCurrent(context);
    ck_assert_int_eq(cuModuleUnload(mock_cuda.last_launch.module), CUDA_SUCCESS);
}

START_TEST(a_cubin_comes_back_from_the_disk_cache)
{
    ASSERT_OK(cvy_set_cache_dir("cache", 0));
    for (int warm = 0; warm < 2; warm++) {
        rig_t rig;

        ASSERT_OK(open_rig(&rig));
        ASSERT_OK(launch_thrice(&rig));
        ck_assert_int_eq(cvy_engine_cache_stats(rig.engine).compiled, !warm);
        close_rig(&rig);
    }
}

TESTS(the_hosts_context_and_stream_stay_its_own, a_hosts_graph_keeps_its_kernel_and_scratchpad,
      a_cubin_comes_back_from_the_disk_cache, every_constant_has_its_real_value,
      cuda_is_the_first_choice, a_launch_carries_its_attributes, a_compile_error_carries_the_log,
      small_tensor_maps_lose_bit_85, each_failed_allocation_gives_a_status_and_no_leak,
      each_failed_call_gives_a_status_and_no_leak)
