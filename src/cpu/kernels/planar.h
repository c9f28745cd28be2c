/* Sums whose lanes are neighbouring pixels of a plane. A tap is a shifted load, which serves each
 * output channel through a broadcast weight. */
#ifndef CVY_CPU_KERNELS_PLANAR_H
#define CVY_CPU_KERNELS_PLANAR_H

#include "cpu/kernels/gemm.h"

INLINE void planar_tile(const cvy_planar_t *job, int64_t at, int outputs, int vectors)
{
    vf sums[CVY_PANEL_VECTORS][2 * CVY_PLANAR_VECTORS];

    UNROLL
    for (int o = 0; o < outputs; o++) {
        const char *held = job->sums + o * job->sums_step + at;
        const vu bias = job->bias ? vu_broadcast(job->bias + o * CVY_UNIT_BYTES, true) : vu_set(0);

        UNROLL
        for (int j = 0; j < vectors; j++)
            sums[o][j] = (vf)(job->accumulate ? vu_load(held + j * VECTOR_BYTES, LANES) : bias);
    }
    for (const cvy_tap_t *tap = job->taps; tap < job->taps + job->tap_count; tap++) {
        const char *src = job->src + at + tap->a;
        vf weights[CVY_PANEL_VECTORS];

        UNROLL
        for (int o = 0; o < outputs; o++)
            weights[o] = (vf)vu_broadcast(job->weights[o] + tap->b, true);
        UNROLL
        for (int j = 0; j < vectors; j++) {
            const vf x = (vf)vu_load(src + j * VECTOR_BYTES, LANES);

            UNROLL
            for (int o = 0; o < outputs; o++)
                sums[o][j] = vf_fma(x, weights[o], sums[o][j]);
        }
    }
    UNROLL
    for (int i = 0; i < outputs * vectors; i++)
        vu_store(job->sums + i / vectors * job->sums_step + at + i % vectors * VECTOR_BYTES,
                 (vu)sums[i / vectors][i % vectors], LANES);
}

/* A lone output needs more vectors, or it would wait for its own sums. */
INLINE void planar_run(const cvy_planar_t *given, int outputs)
{
    enum { TILE_BYTES = CVY_PLANAR_VECTORS * VECTOR_BYTES };
    const cvy_planar_t job = *given; /* which the stores cannot then change */
    int64_t at = 0;

    for (; outputs == 1 && at + TILE_BYTES < job.bytes; at += 2 * TILE_BYTES)
        planar_tile(&job, at, 1, 2 * CVY_PLANAR_VECTORS);
    for (; at < job.bytes; at += TILE_BYTES)
        planar_tile(&job, at, outputs, CVY_PLANAR_VECTORS);
}

static void planar(const cvy_planar_t *job)
{
    WITH_CONSTANT_VECTORS(job->outputs, widest_panel(PANEL_VECTORS), planar_run, job);
}

#endif
