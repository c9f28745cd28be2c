/* The host's side of kernels/winograd_tiles.cl. */
#include "gpu/epilogue.h"
#include "gpu/jit/winograd.h"

enum {
    THREADS = 128,
    BLOCKS_PER_UNIT = 4, /* leaves a thread 128 registers: two channels of a tile, not four */
    MAX_VECTOR = 2,
    /* With channels first, a warp takes four tiles of this many channels. That makes whole 32-byte
     * sectors both in the activation and in the slab. */
    SECTOR_CHANNELS = 8,
};

/* The kernels' Tiles. */
typedef struct {
    cvy_strides_t stride;
    cvy_gpu_divisor_t lanes, slab_tiles, depth, group_channels, tiles[2], spacing[2];
    int32_t size[2], pad[2];
    int32_t first_tile;
} args_t;

/* The activation that a transform reads or writes. */
typedef struct {
    const cvy_activation_t *tensor;
    int64_t group_channels, channels, size[3];
} side_t;

static side_t side_of(const cvy_problem_t *p, bool is_dst)
{
    side_t side = {.tensor = is_dst ? &p->dst : &p->src, .group_channels = is_dst ? p->oc : p->ic};

    side.channels = p->groups * side.group_channels;
    for (int i = 0; i < 3; i++)
        side.size[i] = is_dst ? p->axis[i].out : p->axis[i].in;
    return side;
}

/* The neighbouring threads that share a tile. */
static int64_t count_lanes(const side_t *side, int vector)
{
    return side->tensor->stride.channel == 1 ? side->channels / vector : SECTOR_CHANNELS;
}

static int64_t threads_per_tile(const side_t *side, int vector)
{
    return side->size[0] * round_up(side->channels / vector, count_lanes(side, vector));
}

cvy_status_t cvy_winograd_plan_transform(cvy_pd_t *pd, bool writes_dst, int tile, int64_t tiles,
                                         cvy_winograd_transform_t *transform)
{
    const side_t side = side_of(&pd->problem, writes_dst);
    const int64_t resident = (int64_t)cvy_gpu_traits(pd->engine)->units * BLOCKS_PER_UNIT * THREADS;
    const int widest = cvy_gpu_channel_vector(side.tensor, side.group_channels, side.channels);

    REQUIRE(pd, threads_per_tile(&side, 1) <= (INT32_C(1) << 30) / tiles,
            "a slab needs more than 2^30 threads");

    const int64_t squares = tiles * side.size[0] * side.channels;
    const size_t bytes = (size_t)(squares * cvy_winograd_points(tile)) * sizeof(float);
    *transform = (cvy_winograd_transform_t){
        .writes_dst = writes_dst,
        .tile = tile,
        .vector = squares > resident ? (int)min64(widest, MAX_VECTOR) : 1,
        .slab_offset = (int64_t)cvy_pd_reserve(pd, bytes),
    };
    return CVY_SUCCESS;
}

cvy_status_t cvy_winograd_compile_transform(const cvy_pd_t *pd,
                                            const cvy_winograd_transform_t *transform,
                                            cvy_gpu_kernel_t **kernel)
{
    const cvy_gpu_constant_t constants[] = {
        {"THREADS", THREADS},
        {"BLOCKS_PER_UNIT", BLOCKS_PER_UNIT},
        {"WRITES_DST", transform->writes_dst},
        {"TILE", transform->tile},
        {"VECTOR", transform->vector},
        {"CHANNELS", side_of(&pd->problem, transform->writes_dst).channels},
    };
    cvy_text_t source = cvy_gpu_begin_source(pd->engine);

    cvy_gpu_define_all(&source, constants, COUNT_OF(constants));
    if (transform->writes_dst)
        cvy_gpu_include_epilogue(&source, &pd->problem);
    cvy_gpu_include(&source, cvy_kernel_winograd);
    cvy_gpu_include(&source, cvy_kernel_winograd_tiles);
    return cvy_gpu_compile(pd->engine, &source,
                           transform->writes_dst ? "winograd_dst" : "winograd_src", 0, kernel);
}

cvy_status_t cvy_winograd_launch_transform(const cvy_pd_t *pd,
                                           const cvy_winograd_transform_t *transform,
                                           const cvy_gpu_kernel_t *kernel, const cvy_exec_t *exec,
                                           int64_t first_tile, int64_t tiles)
{
    const cvy_problem_t *p = &pd->problem;
    const side_t side = side_of(p, transform->writes_dst);
    const cvy_place_t slab = cvy_place_after(exec->scratchpad, transform->slab_offset);
    cvy_gpu_epilogue_args_t epilogue;
    cvy_gpu_launch_t launch = {
        .blocks = div_up(tiles * threads_per_tile(&side, transform->vector), THREADS),
        .threads = THREADS,
        .overlaps = cvy_gpu_can_overlap(pd->engine),
    };
    args_t args = {
        .stride = side.tensor->stride,
        .lanes = cvy_gpu_divisor(count_lanes(&side, transform->vector)),
        .slab_tiles = cvy_gpu_divisor(tiles),
        .depth = cvy_gpu_divisor(side.size[0]),
        .group_channels = cvy_gpu_divisor(side.group_channels),
        .first_tile = (int32_t)first_tile,
    };

    for (int i = 0; i < 2; i++) {
        const cvy_axis_t *a = &p->axis[i + 1];
        args.tiles[i] = cvy_gpu_divisor(cvy_winograd_axis_tiles(a, transform->tile));
        args.spacing[i] = cvy_gpu_divisor(a->spacing);
        args.size[i] = (int32_t)side.size[i + 1];
        args.pad[i] = transform->writes_dst ? 0 : (int32_t)a->pad;
    }
    cvy_gpu_add_buffer(&launch, transform->writes_dst ? &exec->dst : &exec->src);
    cvy_gpu_add_buffer(&launch, &slab);
    cvy_gpu_add_param(&launch, &args, sizeof args);
    if (transform->writes_dst)
        cvy_gpu_add_epilogue(&launch, &epilogue, p, exec);
    return cvy_gpu_launch(exec->stream, kernel, &launch);
}
