/* Our declarations of HIP against the real headers and library. No AMD card is needed. */
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include "convoy_hip.h"
#include "gpu/runtime/driver_api.h"
#include "gpu/runtime/rtc.h"
#include "support.h"

/* Under this warning a cast compiles only if both types pass their arguments alike. */
#pragma GCC diagnostic error "-Wcast-function-type"
#ifdef __clang__
#pragma clang diagnostic ignored "-Wcast-function-type-strict"
#endif

START_TEST(every_function_has_its_real_address_and_type)
{
    cvy_driver_api_t api = {};
    cvy_rtc_t rtc = {};

    ASSERT_OK(cvy_driver_api_load(&api, CVY_DIALECT_HIP));
    ASSERT_OK(cvy_rtc_load_hip(&rtc, nullptr));
#define SAME(ours, theirs) ck_assert_msg((ours) == (typeof(ours))(theirs), #theirs);
#define SHARED(field, cuda, hip, ...) SAME(api.field, hip)
#define OWN(field, hip, ...) SAME(api.field, hip)
#define COMPILER(field, cuda, hip, ...) SAME(rtc.field, hip)
    CVY_SHARED_FUNCTIONS(SHARED)
    CVY_HIP_FUNCTIONS(OWN)
    CVY_RTC_FUNCTIONS(COMPILER)
    SAME(api.hip_error_name, hipGetErrorName)
}

START_TEST(every_constant_has_its_real_value)
{
#define ATTRIBUTE(name, cuda, cuda_value, hip, value) ck_assert_int_eq(hip, value);
#define CONSTANT(name, value, cuda, hip) ck_assert_int_eq(hip, value);
    CVY_DEVICE_ATTRIBUTES(ATTRIBUTE)
    CVY_SHARED_CONSTANTS(CONSTANT)
}

START_TEST(a_missing_device_is_named)
{
    const cvy_engine_desc_t desc = {.kind = CVY_GPU, .runtime = CVY_RUNTIME_HIP, .index = 999};
    cvy_engine_t *engine = nullptr;

    ASSERT_FAILS(cvy_engine_create(&engine, &desc), CVY_NO_DEVICE, "HIP: ");
}

START_TEST(a_hip_stream_needs_a_hip_engine)
{
    hipStream_t native = nullptr;
    cvy_engine_t *cpu = nullptr;
    cvy_stream_t *stream = nullptr;

    ASSERT_OK(cvy_engine_create(&cpu, nullptr));
    ASSERT_FAILS(cvy_hip_stream_create(&stream, cpu, native), CVY_INVALID_ARGUMENT, "expected HIP");
    ASSERT_FAILS(cvy_hip_stream_native(stream, &native), CVY_INVALID_ARGUMENT, "stream is NULL");
    cvy_engine_destroy(cpu);
}

TESTS(a_hip_stream_needs_a_hip_engine, every_function_has_its_real_address_and_type,
      every_constant_has_its_real_value, a_missing_device_is_named)
