/* Depthwise forward: kernels/depthwise.cl, one thread per tile of pixels and vector of channels. */

#include "gpu/epilogue.h"
#include "gpu/jit/jit.h"
#include "gpu/jit/ranking.h"
#include "gpu/jit/rates.h"
#include "gpu/weights.h"

static const int TILE_SIZES[] = {1, 2, 4, 7, 8, 14};

enum {
    THREADS = 128,
    MAX_REACH = 128,           /* of the taps on W; the row that they cover is unrolled */
    MAX_KERNEL_W = 63,         /* its taps and their pixels stay in registers */
    MAX_INT8_TAPS = 256,       /* whose sum a float holds exactly */
    MAX_REGISTERS = 200,       /* by count_registers */
    MAX_UNROLLED = 3200,       /* multiplications in a thread's code */
    MAX_UNROLLED_ON_CPU = 200, /* where compiling is slow */
};

typedef struct {
    int vector, tile_h, tile_w, unrolls_rows;
    int is_alone; /* a block has few neighbours, and so registers to start all its loads at once */
} config_t;

/* The kernel's Depthwise. */
typedef struct {
    cvy_strides_t src, dst;
    cvy_gpu_divisor_t vectors, tiles[3];
    int32_t in[3], out[3], pad[3];
    int32_t batch;
} args_t;

typedef struct {
    config_t config;
    args_t args;
    int64_t blocks;
} plan_t;

static int64_t reach(const cvy_axis_t *a, int tile)
{
    return (tile - 1) * a->stride + (a->kernel - 1) * a->spacing + 1;
}

/* The elements of an axis that a tile reads. */
static int64_t touched(const cvy_axis_t *a, int tile)
{
    return min64(reach(a, tile), tile * a->kernel);
}

static int64_t count_items(const cvy_problem_t *p, config_t c)
{
    return p->batch * p->axis[0].out * div_up(p->axis[1].out, c.tile_h) *
           div_up(p->axis[2].out, c.tile_w) * (p->groups / c.vector);
}

static int64_t count_registers(const cvy_problem_t *p, config_t c)
{
    const int64_t taps = p->axis[2].kernel * min64(c.tile_h, p->axis[1].kernel);
    return c.vector * (c.tile_h * c.tile_w + touched(&p->axis[2], c.tile_w) + taps + 1) + 24;
}

static int blocks_per_unit(const cvy_problem_t *p, config_t c)
{
    return (int)min64(8, 65536 / THREADS / (count_registers(p, c) + 24));
}

static double predict(const cvy_pd_t *pd, const void *config)
{
    const cvy_depthwise_rates_t *r = &cvy_gpu_rates.depthwise;
    const config_t c = *(const config_t *)config;
    const cvy_problem_t *p = &pd->problem;
    const double units = cvy_gpu_traits(pd->engine)->units;
    const double planes = (double)p->axis[0].kernel, taps = (double)tap_count(p);
    const double outputs = c.tile_h * c.tile_w, size = (double)cvy_dtype_size(p->src.dtype);
    const double pixels =
        planes * (double)(touched(&p->axis[1], c.tile_h) * touched(&p->axis[2], c.tile_w));
    const double loads = pixels + taps;
    const double instructions = c.vector * (outputs * (taps + r->output) + loads * r->decode) +
                                r->access * (loads + outputs) + r->thread;
    /* With channels first, a warp's lanes lie a tile's width apart. */
    const double spread = p->src.stride.group == 1 ? 0 : (double)c.tile_w;
    const double warp_bytes = 32 * c.vector * size;
    const double accesses =
        loads * blend(r->load, warp_bytes * r->load_byte) +
        pixels * spread * (double)p->axis[2].stride * r->load_spread +
        outputs * (blend(r->store, warp_bytes * r->store_byte) + spread * r->store_spread);
    const double mean_blocks = (double)count_items(p, c) / THREADS / units;
    const double blocks = fmax(1, mean_blocks + r->tail * (ceil(mean_blocks) - mean_blocks));
    const double together = fmin(ceil(mean_blocks), blocks_per_unit(p, c));
    /* Few warps, and code beyond the instruction cache, leave a multiprocessor idle. */
    const double issue = instructions / r->issue_rate *
                         (1 + r->warps / (together * THREADS / 32) + r->code * instructions);
    const double rows = c.unrolls_rows ? planes : planes * (double)p->axis[1].kernel;
    const double waits = rows * r->latency + loads * r->load_latency + outputs * r->store_latency;
    const double bytes = (double)(pixel_count(p) * p->groups) * size *
                         (double)(1 + p->axis[1].stride * p->axis[2].stride);
    const double memory =
        bytes /
        (bytes > (double)cvy_gpu_traits(pd->engine)->l2_bytes ? r->dram_rate : r->cached_rate);

    return r->launch + blend(blocks * hypot(issue, accesses) * THREADS / 32, memory) +
           waits * (1 + r->later_waits * (blocks / together - 1));
}

static void offer(cvy_ranking_t *ranking, const cvy_pd_t *pd, config_t c)
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t limit = cvy_gpu_traits(pd->engine)->is_cpu ? MAX_UNROLLED_ON_CPU : MAX_UNROLLED;
    const int64_t rows = c.unrolls_rows ? c.tile_h * p->axis[1].kernel : 1;
    const bool smallest = c.vector * c.tile_w == 1 && !c.unrolls_rows;

    if (c.tile_h >= 2 * p->axis[1].out || c.tile_w >= 2 * p->axis[2].out)
        return;
    if (!smallest && (count_registers(p, c) > MAX_REGISTERS ||
                      rows * p->axis[2].kernel * c.tile_w * c.vector > limit ||
                      reach(&p->axis[2], c.tile_w) > MAX_REACH ||
                      (c.unrolls_rows && reach(&p->axis[1], c.tile_h) > MAX_REACH)))
        return;
    c.is_alone = count_items(p, c) <= 3 * THREADS * cvy_gpu_traits(pd->engine)->units / 2;
    cvy_ranking_offer(ranking, &c);
}

static void search(cvy_ranking_t *ranking, const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t widest = min64(min64(cvy_gpu_channel_vector(&p->src, 1, p->groups),
                                       cvy_gpu_channel_vector(&p->dst, 1, p->groups)),
                                 16 / (int64_t)cvy_dtype_size(p->weights.dtype));

    for (int vector = 1; vector <= widest; vector *= 2) {
        for (int w = 0; w < COUNT_OF(TILE_SIZES); w++) {
            offer(ranking, pd, (config_t){vector, 1, TILE_SIZES[w], false, 0});
            for (int h = 0; h < COUNT_OF(TILE_SIZES) && p->axis[1].kernel > 1; h++)
                offer(ranking, pd, (config_t){vector, TILE_SIZES[h], TILE_SIZES[w], true, 0});
        }
    }
}

static const cvy_family_t FAMILY = {search, predict, sizeof(config_t), sizeof(config_t), 0};

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    plan_t *plan = (plan_t *)pd->config;
    const config_t *c = &plan->config;

    REQUIRE(pd, p->flow == CVY_FLOW_FORWARD, "not a forward convolution");
    REQUIRE(pd, p->ic == 1 && p->oc == 1, "not depthwise");
    REQUIRE(pd, !pd->nested, "multiplies through the padding");
    REQUIRE(pd, p->axis[2].kernel <= MAX_KERNEL_W, "more than %d taps on W", MAX_KERNEL_W);
    REQUIRE(pd, !is_int8(p->src.dtype) || tap_count(p) <= MAX_INT8_TAPS,
            "int8 with more than %d taps", MAX_INT8_TAPS);
    REQUIRE(pd, cvy_jit_coordinates_fit(p), "an axis reaches beyond 2^28");
    REQUIRE(pd, reach(&p->axis[2], 1) <= MAX_REACH, "the taps on W span more than %d", MAX_REACH);
    REQUIRE(pd, cvy_gpu_fits_gemm_form(p) && tap_count(p) * (p->groups + 16) < INT32_MAX,
            "the weights need indices of more than 32 bits");
    TRY(cvy_gpu_use_depthwise_weights(pd));
    TRY(cvy_ranking_choose(pd, &FAMILY, &plan->config));
    REQUIRE(pd, count_items(p, *c) < INT32_MAX - THREADS, "more than 2^31 tiles");

    const int tile[3] = {1, c->tile_h, c->tile_w};
    plan->args = (args_t){
        .src = p->src.stride,
        .dst = p->dst.stride,
        .vectors = cvy_gpu_divisor(p->groups / c->vector),
        .batch = (int32_t)p->batch,
    };
    for (int i = 0; i < 3; i++) {
        plan->args.tiles[i] = cvy_gpu_divisor(div_up(p->axis[i].out, tile[i]));
        plan->args.in[i] = (int32_t)p->axis[i].in;
        plan->args.out[i] = (int32_t)p->axis[i].out;
        plan->args.pad[i] = (int32_t)p->axis[i].pad;
    }
    plan->blocks = div_up(count_items(p, *c), THREADS);
    cvy_pd_describe(pd, "%dx%dx%d%s", c->tile_h, c->tile_w, c->vector,
                    c->unrolls_rows ? "" : "_loop");
    return CVY_SUCCESS;
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const cvy_problem_t *p = &pd->problem;
    const config_t *c = &((const plan_t *)pd->config)->config;
    const cvy_gpu_constant_t constants[] = {
        {"THREADS", THREADS},
        {"BLOCKS_PER_UNIT", min64(blocks_per_unit(p, *c), c->is_alone ? 3 : 8)},
        {"AXES", p->axes},
        {"VECTOR", c->vector},
        {"TILE_H", c->tile_h},
        {"TILE_W", c->tile_w},
        {"UNROLLS_ROWS", c->unrolls_rows},
        {"CHANNELS_LAST", p->src.stride.group == 1},
        {"SRC_STRIDE_W", p->src.stride.axis[2]},
        {"DST_STRIDE_W", p->dst.stride.axis[2]},
        {"PITCH", cvy_gpu_depthwise_pitch(p)},
    };
    cvy_text_t source = cvy_gpu_begin_source(pd->engine);

    cvy_gpu_define_all(&source, constants, COUNT_OF(constants));
    cvy_jit_define_window(&source, p);
    cvy_gpu_include_epilogue(&source, p);
    cvy_gpu_include(&source, cvy_kernel_depthwise);
    return cvy_gpu_create_kernel(primitive, &source, "depthwise", 0);
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const plan_t *plan = (const plan_t *)primitive->pd->config;
    cvy_gpu_launch_t launch = {.blocks = plan->blocks, .threads = THREADS};

    return cvy_jit_launch(primitive->pd, primitive->state, exec, &plan->args, sizeof plan->args,
                          &launch);
}

const cvy_impl_t cvy_gpu_jit_depthwise =
    CVY_JIT_IMPL("jit:depthwise", init, create, execute, cvy_gpu_destroy_kernel);
