#include "gpu/jit/jit.h"

#include "gpu/epilogue.h"

bool cvy_jit_coordinates_fit(const cvy_problem_t *p)
{
    const int64_t limit = INT64_C(1) << 28, surplus = 256; /* of a tile, and of folded taps */

    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        const double reach = (double)(a->out + surplus) * (double)a->stride +
                             (double)(a->kernel + surplus) * (double)a->spacing;
        if (reach > (double)limit || a->in > limit || max64(a->pad, -a->pad) > limit)
            return false;
    }
    return true;
}

int cvy_jit_cluster_slots(int units, int cluster, int per_unit)
{
    /* The multiprocessors in each of an H100's processing clusters that every card has; a cluster
     * of more than two blocks must lie in one. */
    static const int processing_clusters[] = {10, 16, 16, 16, 16, 16, 16, 18};
    enum { H100_UNITS = 132 };
    int slots = 0;

    if (cluster <= 2)
        return units * per_unit;
    for (int i = 0; i < COUNT_OF(processing_clusters); i++)
        slots += processing_clusters[i] * per_unit / cluster * cluster;
    return (int)max64(1, slots * units / H100_UNITS);
}

void cvy_jit_define_window(cvy_text_t *source, const cvy_problem_t *p)
{
    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        cvy_text_append(source,
                        "#define KERNEL_%c %" PRId64 "\n#define STRIDE_%c %" PRId64
                        "\n#define SPACING_%c %" PRId64 "\n",
                        "DHW"[i], a->kernel, "DHW"[i], a->stride, "DHW"[i], a->spacing);
    }
}

cvy_status_t cvy_jit_launch(const cvy_pd_t *pd, const cvy_gpu_kernel_t *kernel,
                            const cvy_exec_t *exec, const void *args, size_t args_size,
                            cvy_gpu_launch_t *launch)
{
    cvy_gpu_epilogue_args_t epilogue;

    launch->overlaps = cvy_gpu_can_overlap(pd->engine);
    cvy_gpu_add_buffer(launch, &exec->src);
    cvy_gpu_add_buffer(launch, &exec->weights);
    cvy_gpu_add_buffer(launch, &exec->dst);
    cvy_gpu_add_param(launch, args, args_size);
    cvy_gpu_add_epilogue(launch, &epilogue, &pd->problem, exec);
    return cvy_gpu_launch(exec->stream, kernel, launch);
}
