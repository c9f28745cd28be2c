#include "gpu/runtime/rtc.h"

#include <pthread.h>
#include <stdio.h>

#include "gpu/runtime/library.h"

#define CUDA_SYMBOL(field, cuda, hip, ...) {#cuda, offsetof(cvy_rtc_t, field)},
#define HIP_SYMBOL(field, cuda, hip, ...) {#hip, offsetof(cvy_rtc_t, field)},

cvy_status_t cvy_rtc_load_cuda(cvy_rtc_t *rtc, int major, int sm)
{
    static const char *const files[] = {"libnvrtc.so.13", "/usr/local/cuda/lib64/libnvrtc.so.13",
                                        "libnvrtc.so.12", "/usr/local/cuda/lib64/libnvrtc.so.12",
                                        nullptr};
    static const cvy_symbol_t symbols[] = {CVY_RTC_FUNCTIONS(CUDA_SYMBOL)};
    /* CUDA 13 dropped the cards before Turing. */
    const char *const *newest = major >= 13 && sm >= 75 ? files : files + 2;

    /* wgmma exists only in Hopper's own instruction set, sm_90a. */
    snprintf(rtc->architecture, sizeof rtc->architecture, "--gpu-architecture=sm_%d%s", sm,
             sm == 90 ? "a" : "");
    /* Remarks on unused functions and variables would bury an error in the log. */
    rtc->options[0] = "--diag-suppress=177,550";
    return cvy_library_load(newest, symbols, COUNT_OF(symbols), rtc);
}

cvy_status_t cvy_rtc_load_hip(cvy_rtc_t *rtc, const char *target)
{
    /* Before ROCm 6 the compiler is part of the runtime's library. */
    static const char *const files[] = {"libhiprtc.so.7", "libhiprtc.so.6", "libamdhip64.so.5",
                                        "/opt/rocm/lib/libhiprtc.so", nullptr};
    static const cvy_symbol_t symbols[] = {CVY_RTC_FUNCTIONS(HIP_SYMBOL)};

    if (target)
        snprintf(rtc->architecture, sizeof rtc->architecture, "--gpu-architecture=%s", target);
    rtc->options[0] = "-O3";
    /* ROCm 5.2 crashes when two threads compile. */
    rtc->one_at_a_time = true;
    return cvy_library_load(files, symbols, COUNT_OF(symbols), rtc);
}

enum { MAX_OPTIONS = 4 };

static int list_options(const cvy_rtc_t *rtc, const char *options[MAX_OPTIONS])
{
    int count = 0;

    options[count++] = "-std=c++17";
    if (rtc->architecture[0])
        options[count++] = rtc->architecture;
    for (int i = 0; i < COUNT_OF(rtc->options) && rtc->options[i]; i++)
        options[count++] = rtc->options[i];
    return count;
}

void cvy_rtc_identify(const cvy_rtc_t *rtc, cvy_text_t *identity)
{
    const char *options[MAX_OPTIONS];
    const int count = list_options(rtc, options);
    int major = 0;
    int minor = 0;

    rtc->version(&major, &minor);
    cvy_text_append(identity, "%d.%d", major, minor);
    for (int i = 0; i < count; i++)
        cvy_text_append(identity, " %s", options[i]);
}

/* The log or the binary, followed by a zero. */
static cvy_status_t fetch(void *program, int (*get_size)(void *, size_t *),
                          int (*get)(void *, char *), char **data, size_t *size)
{
    int error = get_size(program, size);

    if (error == 0) {
        *data = cvy_alloc(*size + 1);
        if (!*data)
            return CVY_OUT_OF_MEMORY;
        error = *size ? get(program, *data) : 0;
    }
    if (error != 0)
        return FAIL(CVY_RUNTIME_ERROR, "the device compiler withheld its output (error %d)", error);
    return CVY_SUCCESS;
}

static cvy_status_t compile_program(const cvy_rtc_t *rtc, void *program, const char *entry,
                                    cvy_rtc_output_t *output)
{
    const char *options[MAX_OPTIONS];
    const int error = rtc->compile(program, list_options(rtc, options), options);
    size_t log_bytes = 0;

    TRY(fetch(program, rtc->log_size, rtc->log, &output->log, &log_bytes));
    if (error != 0)
        return FAIL(CVY_COMPILE_ERROR, "kernel %s does not compile (error %d):\n%s", entry, error,
                    output->log);
    return fetch(program, rtc->binary_size, rtc->binary, &output->binary, &output->binary_bytes);
}

static cvy_status_t compile_source(const cvy_rtc_t *rtc, const char *source, const char *entry,
                                   cvy_rtc_output_t *output)
{
    void *program = nullptr;
    const int error = rtc->create(&program, source, entry, 0, nullptr, nullptr);

    if (error != 0)
        return FAIL(CVY_RUNTIME_ERROR, "the device compiler refused a program (error %d)", error);
    const cvy_status_t status = compile_program(rtc, program, entry, output);

    rtc->destroy(&program);
    return status;
}

cvy_status_t cvy_rtc_compile(const cvy_rtc_t *rtc, const char *source, const char *entry,
                             cvy_rtc_output_t *output)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

    *output = (cvy_rtc_output_t){};
    if (!rtc->one_at_a_time)
        return compile_source(rtc, source, entry, output);
    pthread_mutex_lock(&turn);
    const cvy_status_t status = compile_source(rtc, source, entry, output);
    pthread_mutex_unlock(&turn);
    return status;
}

void cvy_rtc_output_release(cvy_rtc_output_t *output)
{
    cvy_free(output->binary);
    cvy_free(output->log);
}
