#include "cpu/gradient.h"

#include "cpu/form.h"

enum { TOGETHER_BYTES = 96 * 1024 }; /* of the sums of blocks that go together; they stay in L2 */
enum { BIAS_PIXELS = 64, BIAS_PITCH = CVY_MAX_PANEL * CVY_UNIT_BYTES };

/* ---- The bias: blocks of CVY_MAX_PANEL channels ---- */

static int64_t bias_channels(const cvy_problem_t *p)
{
    return p->groups * (p->bias_sums_src ? p->ic : p->oc);
}

static cvy_tile_t bias_block(const cvy_gradient_t *g, int64_t block, char *data, int64_t pixels)
{
    return (cvy_tile_t){data, BIAS_PITCH, pixels,
                        min64(CVY_MAX_PANEL, bias_channels(g->problem) - block * CVY_MAX_PANEL)};
}

static void add_tile(const cvy_kernels_t *kernels, const cvy_tile_t *to, const char *from)
{
    kernels->post_op(to, &(cvy_step_t){.kind = CVY_ADD, .scale = 1},
                     &(cvy_operand_t){from, to->pitch, false}, to);
}

/* Sums each run of pixels by halves, which keeps the rounding of long sums small. */
static void accumulate_bias(const cvy_gradient_t *g, int64_t block, cvy_range_t pixels, char *sums,
                            char *scratch)
{
    for (int64_t i = pixels.first; i < range_end(pixels); i += BIAS_PIXELS) {
        cvy_tile_t tile = bias_block(g, block, scratch, range_from(pixels, i, BIAS_PIXELS).count);

        cvy_tensor_load(g->kernels, g->problem->bias_sums_src ? &g->src : &g->dst, i,
                        block * CVY_MAX_PANEL, &tile);
        for (int64_t left = tile.pixels; left > 1; left -= tile.pixels) {
            tile.pixels = left / 2;
            add_tile(g->kernels, &tile, scratch + (left - tile.pixels) * BIAS_PITCH);
        }
        tile.data = sums;
        tile.pixels = 1;
        add_tile(g->kernels, &tile, scratch);
    }
}

static void store_bias(const cvy_gradient_t *g, int64_t block, char *sums, char *)
{
    const cvy_tile_t tile = bias_block(g, block, sums, 1);

    cvy_tensor_store(g->kernels, &g->bias, 0, block * CVY_MAX_PANEL, &tile, &CVY_IDENTITY);
}

/* ---- Reductions ---- */

typedef struct {
    const cvy_gradient_t *gradient;
    const cvy_exec_t *exec;
    const cvy_reduction_t *plan;
    const cvy_gradient_method_t *method;
} job_t;

static char *block_sums(const job_t *job, int64_t index)
{
    return (char *)place_address(job->exec->scratchpad) + job->plan->sums +
           index * job->plan->block_bytes;
}

static void accumulate_task(int64_t task, void *context)
{
    const job_t *job = context;
    const cvy_split_t *split = &job->plan->split;
    const cvy_range_t blocks = cvy_split_columns(split, task);
    char *scratch = scratch_slot(&job->plan->scratch, job->exec, task);

    const cvy_range_t positions = cvy_split_rows(split, task);
    const int64_t together = job->plan->together,
                  chunk = together > 1 ? job->plan->chunk : positions.count;

    for (int64_t first = blocks.first; first < range_end(blocks); first += together) {
        const int64_t count = range_from(blocks, first, together).count,
                      bytes = job->plan->block_bytes;
        const int64_t part = task / split->column_parts;
        char *sums =
            block_sums(job, split->row_parts > 1 ? part * split->columns + first : task * together);

        if (!job->plan->in_place)
            memset(sums, 0, count * bytes);
        for (int64_t at = positions.first; at < range_end(positions); at += chunk)
            for (int64_t i = 0; i < count; i++)
                job->method->accumulate(job->gradient, first + i, range_from(positions, at, chunk),
                                        sums + i * bytes, scratch);
        for (int64_t i = 0; i < count && split->row_parts == 1 && !job->plan->in_place; i++)
            job->method->store(job->gradient, first + i, sums + i * bytes, scratch);
    }
}

static void add_parts(int64_t begin, int64_t end, void *context)
{
    const job_t *job = context;
    const cvy_tile_t sums = {block_sums(job, 0) + begin * CVY_UNIT_BYTES, 0, 1, end - begin};

    for (int part = 1; part < job->plan->split.row_parts; part++)
        add_tile(job->gradient->kernels, &sums,
                 block_sums(job, part * job->plan->split.columns) + begin * CVY_UNIT_BYTES);
}

static void store_task(int64_t task, void *context)
{
    const job_t *job = context;
    const cvy_split_t *split = &job->plan->split;

    for (int64_t block = task; block < split->columns; block += split_tasks(split))
        job->method->store(job->gradient, block, block_sums(job, block),
                           scratch_slot(&job->plan->scratch, job->exec, task));
}

static void reduce(job_t job)
{
    enum { ADDED_TOGETHER = 4096 };
    const cvy_split_t *split = &job.plan->split;

    cvy_parallel_for(job.exec, split_tasks(split), accumulate_task, &job);
    if (split->row_parts == 1)
        return;
    cvy_parallel_ranges(job.exec, split->columns * job.plan->block_bytes / CVY_UNIT_BYTES,
                        ADDED_TOGETHER, add_parts, &job);
    cvy_parallel_for(job.exec, min64(split->columns, split_tasks(split)), store_task, &job);
}

static void plan_reduction(cvy_pd_t *pd, cvy_reduction_t *r, int64_t positions, int64_t blocks,
                           int64_t block_bytes, double cycles)
{
    /* A partial sum is zeroed, written and read again. */
    const double vectors = (double)block_bytes / CVY_UNIT_BYTES / pd_isa(pd)->kernels->lanes;

    r->block_bytes = round_up(block_bytes, 64);
    r->together = r->chunk ? max64(1, min64(blocks, TOGETHER_BYTES / r->block_bytes)) : 1;
    r->split = cvy_split(pd, positions, blocks,
                         (cvy_cost_t){.cell = cycles, .column = 3 * vectors * CVY_FETCH_CYCLES});
    r->sums = cvy_pd_reserve(pd, r->block_bytes * (r->split.row_parts > 1
                                                       ? r->split.row_parts * blocks
                                                       : r->split.column_parts * r->together));
    scratch_reserve(&r->scratch, pd, &r->split);
}

cvy_status_t cvy_gradient_init(cvy_pd_t *pd)
{
    REQUIRE(pd, pd->problem.flow == CVY_FLOW_WEIGHTS, "not backward-weights");
    return cvy_pd_use_strided_weights(pd);
}

cvy_problem_t cvy_swap_sides(const cvy_problem_t *p)
{
    cvy_problem_t swapped = *p;

    swapped.ic = p->oc;
    swapped.oc = p->ic;
    swapped.src = p->dst;
    swapped.dst = p->src;
    swapped.weights.stride.ic = p->weights.stride.oc;
    swapped.weights.stride.oc = p->weights.stride.ic;
    return swapped;
}

void cvy_gradient_plan(cvy_pd_t *pd, cvy_gradient_plan_t *plan, int64_t positions, int64_t blocks,
                       int64_t block_bytes, double cycles)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_shape_t summed =
        p->bias_sums_src ? cvy_src_tensor(p, (cvy_place_t){}).shape : output_shape(p);

    plan_reduction(pd, &plan->weights, positions, blocks, block_bytes, cycles);
    if (!p->bias)
        return;
    scratch_add(&plan->bias.scratch, BIAS_PIXELS * BIAS_PITCH);
    plan_reduction(pd, &plan->bias, shape_size(&summed), div_up(bias_channels(p), CVY_MAX_PANEL),
                   BIAS_PITCH, CVY_PANEL_VECTORS * CVY_FETCH_CYCLES);
}

static cvy_gradient_t open_gradient(const cvy_pd_t *pd, const cvy_problem_t *p,
                                    const cvy_exec_t *exec, bool swapped)
{
    return (cvy_gradient_t){.pd = pd,
                            .problem = p,
                            .kernels = pd_isa(pd)->kernels,
                            .src = cvy_src_tensor(p, swapped ? exec->dst : exec->src),
                            .dst = cvy_dst_tensor(p, &p->dst, swapped ? exec->src : exec->dst),
                            .weights = cvy_weights_tensor(p, exec->weights),
                            .bias = {.data = place_address(exec->bias),
                                     .dtype = p->bias,
                                     .channel_step = (int64_t)cvy_dtype_size(p->bias),
                                     .group_channels = INT64_MAX,
                                     .run = 1}};
}

cvy_status_t cvy_gradient_execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec,
                                  const cvy_gradient_method_t *method)
{
    static const cvy_gradient_method_t bias_method = {accumulate_bias, store_bias};
    const cvy_pd_t *pd = primitive->pd;
    const cvy_gradient_plan_t *plan = PD_CONFIG(cvy_gradient_plan_t, pd);
    const cvy_problem_t p = plan->swapped ? cvy_swap_sides(&pd->problem) : pd->problem;
    cvy_gradient_t g = open_gradient(pd, &p, exec, plan->swapped);

    reduce((job_t){&g, exec, &plan->weights, method});
    if (p.bias) {
        g = open_gradient(pd, &pd->problem, exec, false);
        reduce((job_t){&g, exec, &plan->bias, &bias_method});
    }
    return CVY_SUCCESS;
}

/* ---- Blocks of dense gradients ---- */

cvy_blocking_t cvy_blocking(const cvy_pd_t *pd, const cvy_problem_t *p, int64_t tap_sets,
                            int64_t inputs, int64_t outputs)
{
    enum { FEWEST_INPUTS = 64 };
    const cvy_form_t form = cvy_form(pd, p, (cvy_form_t){.block_groups = 1});
    cvy_blocking_t b = {.width = form.width, .panels = form.panels, .tap_sets = tap_sets};

    for (;;) {
        b.inputs = min64(p->ic, round_up(even_part(p->ic, inputs), CVY_MAX_LANES));
        b.block_panels = even_part(b.panels, max64(1, outputs / b.width));
        if (cvy_block_count(p, &b) >= div_up(cvy_max_threads(pd->engine), pixel_count(p) / 512 + 1))
            return b;
        if (b.block_panels > 1 && b.block_panels * b.width >= b.inputs)
            outputs = div_up(b.block_panels, 2) * b.width;
        else if (b.inputs > FEWEST_INPUTS)
            inputs = b.inputs / 2;
        else
            return b;
    }
}

int64_t cvy_block_count(const cvy_problem_t *p, const cvy_blocking_t *b)
{
    return p->groups * b->tap_sets * div_up(p->ic, b->inputs) * div_up(b->panels, b->block_panels);
}

cvy_block_t cvy_block(const cvy_problem_t *p, const cvy_blocking_t *b, int64_t index)
{
    const int64_t across = div_up(b->panels, b->block_panels), down = div_up(p->ic, b->inputs);
    const int64_t outputs = b->block_panels * b->width, set = index / across / down;
    const cvy_range_t all_outputs = {set / b->tap_sets * p->oc, p->oc};

    return (cvy_block_t){
        set / b->tap_sets, set % b->tap_sets,
        range_from((cvy_range_t){0, p->ic}, index / across % down * b->inputs, b->inputs),
        range_from(all_outputs, all_outputs.first + index % across * outputs, outputs)};
}
