/* Forward convolution by Winograd's algorithm. A task takes a few dozen tiles at a time: it
 * transforms their inputs, and then, panel by panel, does a GEMM for each point and transforms the
 * sums back. No transformed tensor is ever whole. */
#include "common/zero_points.h"
#include "cpu/lanewise.h"
#include "cpu/split.h"
#include "cpu/tiling.h"

/* From sweeps on Zen 5, whose L2 holds 1 MB. */
enum {
    PASS_VALUES = 36 * 512,    /* of a tile's transformed inputs */
    PASS_COLUMNS = 256,        /* whose sums are kept between passes */
    CACHED_BYTES = 512 * 1024, /* of points, that leave room in L2 */
    MAX_BYTES = 3840 * 1024,   /* of a task's scratch */
    MIN_TILES = 48,            /* that hide the streaming of the weights */
    MAX_TILES = 192,
};

typedef struct {
    cvy_tiling_t tiling;
    cvy_gemm_fn *kernel;
    int64_t cells;                 /* at a time */
    int64_t slices, depth, panels; /* of a pass */
    int64_t panel_sums;            /* bytes between two panels' sums; 0 if there is one pass */
    cvy_points_t inputs, sums;     /* without data */
    bool fuses;
    cvy_split_t split; /* cells by panels */
    cvy_scratch_t scratch;
    struct {
        size_t rows, strip, inputs, sums;
    } at;
} config_t;

typedef struct {
    const cvy_pd_t *pd;
    const cvy_exec_t *exec;
    cvy_tensor_t src;
    cvy_epilogue_t epilogue;
} job_t;

typedef struct {
    const job_t *job;
    char *scratch;
    cvy_range_t cells, panels;
    int64_t block;
} task_t;

static int64_t slice_pitch(const config_t *c)
{
    return round_up(c->depth, CVY_MAX_LANES) * CVY_UNIT_BYTES;
}

/* Transforms a pass's inputs, and returns the GEMM of any point and panel but for its operands. */
static cvy_gemm_t spread_pass(const task_t *t, cvy_range_t slices, cvy_range_t depth,
                              cvy_tap_t *taps)
{
    const config_t *c = PD_CONFIG(config_t, t->job->pd);
    const cvy_form_t *form = &c->tiling.form;
    const int64_t packed = unit_channels(form->unit);
    const cvy_range_t inputs = {t->block * form->ic, form->ic};
    const cvy_tiles_t tiles = {
        t->job->pd,
        &c->tiling,
        &t->job->src,
        t->cells,
        range_from(inputs, inputs.first + depth.first * packed, depth.count * packed),
        t->scratch + c->at.strip};
    cvy_row_t *rows = (cvy_row_t *)(t->scratch + c->at.rows);
    cvy_gemm_t gemm = {.rows = rows,
                       .taps = taps,
                       .depth = depth.count,
                       .a_step = CVY_UNIT_BYTES,
                       .b_step = c->sums.tile,
                       .b_ahead = form->point_bytes,
                       .accumulate = slices.first > 0 || depth.first > 0,
                       .fused = CVY_UNFUSED};

    for (int64_t i = 0; i < t->cells.count * c->tiling.axis[2].step; i++)
        rows[i] = (cvy_row_t){i * c->inputs.tile, i * c->sums.tile, 0, 0};
    for (int i = 0; i < slices.count; i++) {
        cvy_points_t to = c->inputs;

        taps[i] = (cvy_tap_t){i * slice_pitch(c),
                              (slices.first + i) * form->slice_bytes + depth.first * gemm.b_step};
        to.data = t->scratch + c->at.inputs + taps[i].a;
        gemm.row_count = cvy_spread_tiles(&tiles, slices.first + i, to, rows, i);
    }
    return gemm;
}

static void run_pass(const task_t *t, cvy_range_t slices, cvy_range_t depth)
{
    const job_t *job = t->job;
    const config_t *c = PD_CONFIG(config_t, job->pd);
    const cvy_form_t *form = &c->tiling.form;
    const bool last =
        range_end(slices) == shape_size(&form->slices) && range_end(depth) == form->depth;
    cvy_tap_t taps[CVY_MAX_TAPS];
    cvy_gemm_t gemm = spread_pass(t, slices, depth, taps);
    uint64_t skipped[CVY_POINTS * CVY_POINTS] = {};

    for (int i = 0; i < slices.count; i++)
        for (uint64_t idle = cvy_idle_points(form, &job->pd->problem, slices.first + i); idle;
             idle &= idle - 1)
            skipped[__builtin_ctzll(idle)] |= 1ULL << i;

    for (int64_t i = 0; i < t->panels.count; i++) {
        const int64_t panel = t->panels.first + i;
        const cvy_tiles_t outputs = {job->pd,
                                     &c->tiling,
                                     &job->epilogue.dst,
                                     t->cells,
                                     panel_channels(form, &job->pd->problem, t->block, panel),
                                     t->scratch + c->at.strip};
        const char *weights = (const char *)place_address(job->exec->weights) +
                              (t->block * form->panels + panel) * form->panel_bytes;
        cvy_points_t sums = c->sums;

        sums.data = t->scratch + c->at.sums + i * c->panel_sums;
        gemm.columns = (int)outputs.channels.count;
        for (int64_t point = 0; point < form->points; point++) {
            gemm.a = t->scratch + c->at.inputs + point * c->inputs.point;
            gemm.b = weights + point * form->point_bytes;
            gemm.c = sums.data + point * sums.point;
            gemm.skipped = skipped[point];
            c->kernel(&gemm);
        }
        if (last)
            cvy_reduce_tiles(&outputs, sums, &job->epilogue);
    }
}

static void run_task(int64_t task, void *context)
{
    const job_t *job = context;
    const config_t *c = PD_CONFIG(config_t, job->pd);
    const cvy_form_t *form = &c->tiling.form;
    const cvy_range_t cells = cvy_split_rows(&c->split, task);
    const cvy_range_t slices = {0, shape_size(&form->slices)}, depth = {0, form->depth};
    task_t t = {.job = job, .scratch = scratch_slot(&c->scratch, job->exec, task)};

    for (cvy_range_t rest = cvy_split_columns(&c->split, task);
         next_panels(form, &rest, c->panels, &t.block, &t.panels);) {
        for (int64_t first = cells.first; first < range_end(cells); first += t.cells.count) {
            const int64_t even = even_part(range_end(cells) - first, c->cells);

            t.cells = range_from(cells, first, min64(round_up(even, 6), c->cells));
            for (int64_t s = 0; s < slices.count; s += c->slices)
                for (int64_t k = 0; k < depth.count; k += c->depth)
                    run_pass(&t, range_from(slices, s, c->slices), range_from(depth, k, c->depth));
        }
    }
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    job_t job; /* not zeroed: the epilogue is large */

    job.pd = primitive->pd;
    job.exec = exec;
    job.src = cvy_src_tensor(&job.pd->problem, exec->src);

    cvy_epilogue_init(&job.epilogue, primitive, exec, PD_CONFIG(config_t, job.pd)->fuses);
    cvy_parallel_for(exec, split_tasks(&PD_CONFIG(config_t, job.pd)->split), run_task, &job);
    return CVY_SUCCESS;
}

/* Sizes a pass of at most `depth` channels over all its slices, and returns a tile's bytes. */
static int64_t size_pass(config_t *c, int64_t depth)
{
    const cvy_form_t *form = &c->tiling.form;
    const int64_t slices = shape_size(&form->slices);

    c->depth = min64(form->depth, round_up(even_part(form->depth, depth), CVY_MAX_LANES));
    c->slices = even_part(slices, min64(CVY_MAX_TAPS, depth * CVY_UNIT_BYTES / slice_pitch(c)));
    c->inputs.tile = c->slices * slice_pitch(c);
    c->sums.tile = form->width * CVY_UNIT_BYTES;

    const bool one_pass = c->depth == form->depth && c->slices == slices;

    c->panels = one_pass ? form->panels : min64(form->panels, PASS_COLUMNS / form->width);
    c->panel_sums = !one_pass;
    return form->points * (c->inputs.tile + (one_pass ? 1 : c->panels) * c->sums.tile);
}

static void choose_passes(const cvy_pd_t *pd, config_t *c)
{
    const cvy_form_t *form = &c->tiling.form;
    const int64_t step = c->tiling.axis[2].step;
    /* So deeply nested, it is a phase of a slab. */
    const int64_t room = MAX_BYTES - c->tiling.strip_bytes - (pd->depth > 1 ? CVY_SLAB_BYTES : 0);
    int64_t depth = min64(PASS_VALUES / form->points, CVY_MAX_DEPTH / 2);
    int64_t tile_bytes = size_pass(c, depth);

    if (c->panel_sums)
        tile_bytes =
            size_pass(c, depth = PASS_VALUES / 36 / 2 * (form->points > CVY_POINTS ? 1 : 2));
    while (tile_bytes * step > room && depth > CVY_MAX_LANES)
        tile_bytes = size_pass(c, depth /= 2);

    const int64_t wanted = min64(max64(CACHED_BYTES / tile_bytes, MIN_TILES), MAX_TILES);
    const int64_t tiles = min64(wanted, room / tile_bytes);

    c->cells =
        min64(max64(1, (tiles > 6 ? tiles / 6 * 6 : tiles) / step), shape_size(&c->tiling.cells));
    c->inputs.point = point_step(c->cells * step * c->inputs.tile);
    c->sums.point = point_step(c->cells * step * c->sums.tile);
    c->panel_sums *= form->points * c->sums.point;
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    config_t *c = PD_CONFIG(config_t, pd);
    const cvy_form_t *form = &c->tiling.form;

    REQUIRE(pd, p->flow == CVY_FLOW_FORWARD, "not a forward convolution");
    REQUIRE(pd, p->algorithm == CVY_WINOGRAD || !cvy_lanewise_takes(pd),
            "the groups are too small");
    TRY(cvy_choose_tiling(pd, &c->tiling));
    TRY(cvy_pd_use_form(pd, form));
    cvy_pd_use_zp_table(pd);
    c->kernel = form->unit == CVY_UNIT_S16 ? pd_isa(pd)->int8->s16 : pd_isa(pd)->kernels->gemm;
    c->fuses = !p->src_zero_point.dtype && cvy_epilogue_fuses(p, p->oc, 0);
    choose_passes(pd, c);

    const int64_t step = c->tiling.axis[2].step;
    const double lanes = pd_isa(pd)->kernels->lanes, vectors = form->width / lanes;
    const double reduction = (double)(form->points * shape_size(&form->slices) * form->depth);

    c->split =
        cvy_split(pd, shape_size(&c->tiling.cells), form->blocks * form->panels,
                  (cvy_cost_t){.cell = (double)step * vectors * reduction * CVY_MULTIPLY_CYCLES,
                               .row = (double)step * reduction / lanes * CVY_FETCH_CYCLES,
                               .column = vectors * reduction * CVY_FETCH_CYCLES});
    c->at.rows = scratch_add(&c->scratch, c->cells * step * (int64_t)sizeof(cvy_row_t));
    c->at.strip = scratch_add(&c->scratch, c->tiling.strip_bytes);
    c->at.inputs = scratch_add(&c->scratch, form->points * c->inputs.point);
    c->at.sums =
        scratch_add(&c->scratch, max64(form->points * c->sums.point, c->panels * c->panel_sums));
    scratch_reserve(&c->scratch, pd, &c->split);
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_winograd = {
    .name = "cpu:winograd", .init = init, .execute = execute, .is_winograd = true};
