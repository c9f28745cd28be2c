/* Backward-weights by Winograd's algorithm, with the roles exchanged: a tile's gradients are the
 * taps, and a slice's weights are the outputs. The sum over tiles is taken at the points, by a GEMM
 * for each, and transformed back once. */
#include "cpu/gradient.h"
#include "cpu/tiling.h"

/* From sweeps on Zen 5. */
enum { BLOCK_TILES = 48, PREFETCHED_ROWS = 12 };

typedef struct {
    cvy_gradient_plan_t plan;
    cvy_tiling_t tiling;
    cvy_blocking_t blocking;
    int64_t cells; /* at a time */
    /* Without data. A block's sums are [panel][point][input][width]. */
    cvy_points_t inputs, gradients, sums;
    struct {
        size_t rows, strip, inputs, gradients;
    } at;
} config_t;

static void accumulate(const cvy_gradient_t *g, int64_t index, cvy_range_t cells, char *sums,
                       char *scratch)
{
    const cvy_problem_t *p = g->problem;
    const config_t *c = PD_CONFIG(config_t, g->pd);
    const cvy_block_t block = cvy_block(p, &c->blocking, index);
    const int64_t width = c->blocking.width;
    const uint64_t idle = cvy_idle_points(&c->tiling.form, p, block.tap_set);
    const int64_t at_a_time = even_part(max64(cells.count, 1), c->cells);
    cvy_row_t *rows = (cvy_row_t *)(scratch + c->at.rows);
    cvy_points_t inputs = c->inputs, gradients = c->gradients;
    cvy_tiles_t tiles = {.pd = g->pd, .tiling = &c->tiling, .scratch = scratch + c->at.strip};
    cvy_gemm_t gemm = {.rows = rows,
                       .taps = &(cvy_tap_t){0, 0},
                       .row_count = block.inputs.count,
                       .a_step = inputs.tile,
                       .b_step = gradients.tile,
                       .b_ahead = gradients.point,
                       .c_ahead = PREFETCHED_ROWS * c->sums.tile,
                       .rows_alike = true,
                       .accumulate = true,
                       .fused = CVY_UNFUSED};

    inputs.data = scratch + c->at.inputs;
    gradients.data = scratch + c->at.gradients;
    for (int64_t i = 0; i < block.inputs.count; i++)
        rows[i] = (cvy_row_t){i * CVY_UNIT_BYTES, i * c->sums.tile, 0, 1};
    for (int64_t first = cells.first; first < range_end(cells); first += at_a_time) {
        tiles.cells = range_from(cells, first, at_a_time);
        tiles.tensor = &g->src;
        tiles.channels =
            (cvy_range_t){block.group * p->ic + block.inputs.first, block.inputs.count};
        gemm.depth = cvy_spread_tiles(&tiles, block.tap_set, inputs, nullptr, 0);
        tiles.tensor = &g->dst;
        gemm.c = sums;
        for (int64_t o = block.outputs.first; o < range_end(block.outputs); o += width) {
            tiles.channels = range_from(block.outputs, o, width);
            cvy_evaluate_tiles(&tiles, gradients);
            gemm.columns = (int)tiles.channels.count;
            for (int64_t point = 0; point < c->tiling.form.points; point++) {
                gemm.a = inputs.data + point * inputs.point;
                gemm.b = gradients.data + point * gradients.point;
                if (!(idle >> point & 1))
                    g->kernels->gemm(&gemm);
                gemm.c += c->sums.point;
            }
        }
    }
}

/* One panel's taps, as [place in the slice][input][width]. */
typedef struct {
    const cvy_gradient_t *gradient;
    cvy_tile_t first;
    int64_t input, output;
} taps_t;

static void store_tap(void *context, int place, int64_t tap)
{
    const taps_t *taps = context;
    cvy_tile_t tile = taps->first;

    tile.data += place * tile.pixels * tile.pitch;
    store_gradient(taps->gradient, &tile, tap, taps->input, taps->output);
}

static void store(const cvy_gradient_t *g, int64_t index, char *sums, char *scratch)
{
    const cvy_problem_t *p = g->problem;
    const config_t *c = PD_CONFIG(config_t, g->pd);
    const cvy_form_t *form = &c->tiling.form;
    const cvy_block_t block = cvy_block(p, &c->blocking, index);
    char *values = scratch + c->at.gradients;

    for (int64_t o = block.outputs.first; o < range_end(block.outputs); o += form->width) {
        for (int64_t i = 0; i < block.inputs.count; i += CVY_MAX_LANES) {
            taps_t taps = {g,
                           {values, c->sums.tile, min64(CVY_MAX_LANES, block.inputs.count - i),
                            range_from(block.outputs, o, form->width).count},
                           block.inputs.first + i,
                           o};
            const cvy_patch_t patch =
                cvy_slice_patch(form, values, taps.first.pixels * c->sums.tile);

            g->kernels->floats.reduce(&patch, sums + i * c->sums.tile, c->sums.point, &CVY_UNFUSED);
            cvy_slice_visit(form, p, block.tap_set, store_tap, &taps);
        }
        sums += form->points * c->sums.point;
    }
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    return cvy_gradient_execute(primitive, exec, &(cvy_gradient_method_t){accumulate, store});
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    config_t *c = PD_CONFIG(config_t, pd);
    const cvy_form_t *form = &c->tiling.form;

    TRY(cvy_gradient_init(pd));
    TRY(cvy_choose_tiling(pd, &c->tiling));

    const int64_t side = form->points > CVY_POINTS ? 128 : 256, step = c->tiling.axis[2].step;
    const cvy_blocking_t *b = &c->blocking;

    c->blocking = cvy_blocking(pd, p, shape_size(&form->slices), side, side);
    c->cells = max64(1, BLOCK_TILES * (form->points > CVY_POINTS ? 1 : 2) / step);

    const int64_t tiles = max64(c->cells * step, CVY_MAX_LANES);
    const int64_t vectors = b->block_panels * b->width / pd_isa(pd)->kernels->lanes;
    cvy_scratch_t *scratch = &c->plan.weights.scratch;

    c->inputs.tile = point_step(b->inputs * CVY_UNIT_BYTES);
    c->inputs.point = point_step(tiles * c->inputs.tile);
    c->gradients.tile = c->sums.tile = b->width * CVY_UNIT_BYTES;
    c->gradients.point = point_step(tiles * c->gradients.tile);
    c->sums.point = point_step(b->inputs * c->sums.tile);
    c->at.rows = scratch_add(scratch, b->inputs * (int64_t)sizeof(cvy_row_t));
    c->at.strip = scratch_add(scratch, c->tiling.strip_bytes);
    c->at.inputs = scratch_add(scratch, form->points * c->inputs.point);
    c->at.gradients = scratch_add(scratch, form->points * c->gradients.point);
    cvy_gradient_plan(pd, &c->plan, shape_size(&c->tiling.cells), cvy_block_count(p, b),
                      b->block_panels * form->points * c->sums.point,
                      (double)(step * form->points * b->inputs * vectors) * CVY_MULTIPLY_CYCLES);
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_gradient_winograd = {
    .name = "cpu:winograd_bwd_weights", .init = init, .execute = execute, .is_winograd = true};
