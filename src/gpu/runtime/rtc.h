/* NVRTC and hiprtc: source in, a binary for one architecture out. Neither needs a device. */
#ifndef CVY_GPU_RUNTIME_RTC_H
#define CVY_GPU_RUNTIME_RTC_H

#include "gpu/gpu.h"

/* X(field, NVRTC's symbol, hiprtc's symbol, parameters). Each returns 0 or an error. */
/* clang-format off */
#define CVY_RTC_FUNCTIONS(X)                                                                       \
    X(version, nvrtcVersion, hiprtcVersion, int *major, int *minor)                                \
    X(create, nvrtcCreateProgram, hiprtcCreateProgram,                                             \
      void **program, const char *source, const char *name, int header_count,                      \
      const char **headers, const char **header_names)                                             \
    X(compile, nvrtcCompileProgram, hiprtcCompileProgram,                                          \
      void *program, int option_count, const char **options)                                       \
    X(log_size, nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, void *program, size_t *size)      \
    X(log, nvrtcGetProgramLog, hiprtcGetProgramLog, void *program, char *log)                      \
    X(binary_size, nvrtcGetCUBINSize, hiprtcGetCodeSize, void *program, size_t *size)              \
    X(binary, nvrtcGetCUBIN, hiprtcGetCode, void *program, char *binary)                           \
    X(destroy, nvrtcDestroyProgram, hiprtcDestroyProgram, void **program)

#define CVY_RTC_FIELD_(field, cuda, hip, ...) int (*(field))(__VA_ARGS__);
typedef struct {
    CVY_RTC_FUNCTIONS(CVY_RTC_FIELD_)
    char architecture[48];    /* the option; empty for hiprtc's default, the current device */
    const char *options[2];   /* others; null where unused */
    bool one_at_a_time;       /* it is not thread-safe */
} cvy_rtc_t;
/* clang-format on */

/* The newest NVRTC that compiles for `sm` and whose binaries a driver for CUDA `major` loads. */
cvy_status_t cvy_rtc_load_cuda(cvy_rtc_t *rtc, int major, int sm);
/* `target` is as in "gfx90a", or null for the current device. */
cvy_status_t cvy_rtc_load_hip(cvy_rtc_t *rtc, const char *target);

/* Appends the compiler's version and options. */
void cvy_rtc_identify(const cvy_rtc_t *rtc, cvy_text_t *identity);

typedef struct {
    char *binary, *log;
    size_t binary_bytes;
} cvy_rtc_output_t;

/* Release the output whatever the status. */
cvy_status_t cvy_rtc_compile(const cvy_rtc_t *rtc, const char *source, const char *entry,
                             cvy_rtc_output_t *output);
void cvy_rtc_output_release(cvy_rtc_output_t *output);

#endif
