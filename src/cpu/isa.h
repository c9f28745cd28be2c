/* The levels of instruction set, each a choice of compiled kernels. */
#ifndef CVY_CPU_ISA_H
#define CVY_CPU_ISA_H

#include "common/engine.h"
#include "cpu/kernels.h"

typedef struct {
    const char *name;
    unsigned features; /* that the processor must have */
    const cvy_kernels_t *kernels;
    const cvy_int8_kernels_t *int8;
    const cvy_bf16_kernels_t *bf16; /* null: bf16 is widened to f32 */
} cvy_isa_t;

/* What a CPU engine keeps in engine->device. */
typedef struct {
    const cvy_isa_t *isa;
    char name[128], selection[96];
} cvy_cpu_device_t;

/* Fills in the best level that the processor has and the cap allows, and says which decided. */
cvy_status_t cvy_choose_isa(cvy_cpu_device_t *device);

/* An implementation's configuration, checked to fit. */
#define PD_CONFIG(type, pd)                                                                        \
    ((void)sizeof(char[CVY_CONFIG_BYTES - sizeof(type)]), (type *)(pd)->config)

static inline const cvy_isa_t *pd_isa(const cvy_pd_t *pd)
{
    return ((const cvy_cpu_device_t *)pd->engine->device)->isa;
}

#endif
