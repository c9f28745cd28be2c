#include "cpu/isa.h"

#include <stdio.h>
#include <strings.h>

#include "common/os.h"
#include "common/text.h"

const uint32_t cvy_gemm_zeros[CVY_MAX_DEPTH];

extern const cvy_kernels_t cvy_kernels_generic, cvy_kernels_avx2, cvy_kernels_avx512,
    cvy_kernels_neon;
extern const cvy_int8_kernels_t cvy_int8_generic, cvy_int8_avx2, cvy_int8_avx2_vnni,
    cvy_int8_avx512, cvy_int8_avx512_vnni, cvy_int8_neon, cvy_int8_neon_dot;
extern const cvy_bf16_kernels_t cvy_bf16_avx512;

enum { AVX2 = 1, AVX_VNNI = 2, AVX512 = 4, AVX512_VNNI = 8, AVX512_BF16 = 16, NEON_DOT = 32 };

/* Worst first. sources.cmake has the flags that each was compiled with. */
static const cvy_isa_t levels[] = {
    {"generic", 0, &cvy_kernels_generic, &cvy_int8_generic, nullptr},
#if defined __x86_64__
    {"avx2", AVX2, &cvy_kernels_avx2, &cvy_int8_avx2, nullptr},
    {"avx2_vnni", AVX2 | AVX_VNNI, &cvy_kernels_avx2, &cvy_int8_avx2_vnni, nullptr},
    {"avx512", AVX2 | AVX512, &cvy_kernels_avx512, &cvy_int8_avx512, nullptr},
    {"avx512_vnni", AVX2 | AVX512 | AVX512_VNNI, &cvy_kernels_avx512, &cvy_int8_avx512_vnni,
     nullptr},
    {"avx512_bf16", AVX2 | AVX512 | AVX512_VNNI | AVX512_BF16, &cvy_kernels_avx512,
     &cvy_int8_avx512_vnni, &cvy_bf16_avx512},
#elif defined __aarch64__
    {"neon", 0, &cvy_kernels_neon, &cvy_int8_neon, nullptr},
    {"neon_dot", NEON_DOT, &cvy_kernels_neon, &cvy_int8_neon_dot, nullptr},
#endif
};

#if defined __x86_64__
#include <cpuid.h>

#define HAS(feature) __builtin_cpu_supports(feature)

/* The builtin also asks whether the system saves the registers. Older compilers lack names for
 * F16C and AVX-VNNI in it. */
static unsigned processor_features(void)
{
    unsigned basic[4] = {}, extended[4] = {}, features = 0;

    __builtin_cpu_init();
    __get_cpuid(1, &basic[0], &basic[1], &basic[2], &basic[3]);
    __get_cpuid_count(7, 1, &extended[0], &extended[1], &extended[2], &extended[3]);
    if (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2") && basic[2] & bit_F16C)
        features |= AVX2;
    if (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
        features |= AVX512;
    return features | (extended[0] & 1U << 4 ? AVX_VNNI : 0) |
           (HAS("avx512vnni") ? AVX512_VNNI : 0) | (HAS("avx512bf16") ? AVX512_BF16 : 0);
}
#else
static unsigned processor_features(void)
{
    return cvy_os_has_neon_dot() ? NEON_DOT : 0;
}
#endif

enum { FROM_ENVIRONMENT = -1 };
static atomic_int cap = FROM_ENVIRONMENT;

static cvy_status_t find_level(int *level, const char *name, const char *source)
{
    cvy_text_t names = {};

    for (*level = COUNT_OF(levels) - 1; *level >= 0; --*level)
        if (!name || !*name || strcasecmp(name, "all") == 0 ||
            strcasecmp(name, levels[*level].name) == 0)
            return CVY_SUCCESS;
    for (int i = 0; i < COUNT_OF(levels); i++)
        cvy_text_append(&names, "%s, ", levels[i].name);
    cvy_set_error("%s is \"%.40s\", expected %sor all", source, name,
                  names.status == CVY_SUCCESS ? names.data : "a level ");
    cvy_text_release(&names);
    return CVY_INVALID_ARGUMENT;
}

cvy_status_t cvy_set_max_cpu_isa(const char *name)
{
    int level = 0;

    TRY(find_level(&level, name, "name"));
    atomic_store(&cap, level);
    return CVY_SUCCESS;
}

cvy_status_t cvy_choose_isa(cvy_cpu_device_t *device)
{
    const unsigned features = processor_features();
    const cvy_isa_t *best = levels;
    int highest = atomic_load(&cap);

    if (highest == FROM_ENVIRONMENT)
        TRY(find_level(&highest, cvy_os_getenv("CONVOY_MAX_CPU_ISA"), "CONVOY_MAX_CPU_ISA"));
    device->isa = levels;
    for (int i = 0; i < COUNT_OF(levels); i++) {
        if ((levels[i].features & ~features) == 0) {
            best = &levels[i];
            device->isa = i <= highest ? best : device->isa;
        }
    }
    if (device->isa == best)
        snprintf(device->selection, sizeof device->selection, "%s: the processor's best",
                 best->name);
    else
        snprintf(device->selection, sizeof device->selection, "%s: capped; the processor has %s",
                 device->isa->name, best->name);
    return CVY_SUCCESS;
}
