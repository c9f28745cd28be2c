/* Chooses the GEMM's form, passes and split. */
#include "common/zero_points.h"
#include "cpu/gemm.h"

/* From sweeps on Zen 5 and Zen 3. */
enum {
    BOX_ROWS = 240,
    PASS_DEPTH = 1152,   /* units over all of a pass's taps: 288 KB of the widest panel */
    PASS_CHANNELS = 512, /* units: 384 KB of a box's inputs */
    PASS_COLUMNS = 1024, /* whose sums are kept between passes */
    MEMORY_STEPS = 48,   /* of a tile, that outlast a load from memory */
    GROUPED_STEPS = 32,  /* of a tap over all panels, that repay the grouping of borders */
    FOLD_DEPTH = 8,      /* units of a pixel, up to which a row of taps is taken as one */
};

/* Small int8 groups share a vector, as a block diagonal. Floating ones may not: zero times a
 * neighbour's infinity is NaN. Nor can a block's sum of inputs serve a weights zero point. */
static int most_groups_in_block(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;

    if (!is_int8(p->src.dtype) || p->weights_zero_point.dtype ||
        cvy_src_tensor(p, (cvy_place_t){}).group_channels != INT64_MAX)
        return 1;
    return (int)max64(1, pd_isa(pd)->kernels->lanes / max64(p->oc, div_up(p->ic, 4)));
}

cvy_form_t cvy_gemm_form(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_isa_t *isa = pd_isa(pd);
    cvy_form_t form = {.family = CVY_FORM_GEMM, .block_groups = most_groups_in_block(pd)};

    if (p->weights.layout == CVY_PACKED &&
        cvy_form_of(pd, p, &p->weights.packing).block_groups == 1)
        form.block_groups = 1;
    while (p->groups % form.block_groups)
        form.block_groups--;
    if (form.block_groups == 1 && cvy_takes_dots(pd))
        form.family = CVY_FORM_DOTS;
    if (is_int8(p->src.dtype))
        form.unit = isa->int8->unit;
    else if (form.family == CVY_FORM_GEMM && p->src.dtype == CVY_BF16 && isa->bf16)
        form.unit = CVY_UNIT_BF16;
    return cvy_form(pd, p, form);
}

static cvy_gemm_fn *choose_kernel(const cvy_pd_t *pd, const cvy_form_t *form)
{
    const cvy_isa_t *isa = pd_isa(pd);
    const bool dots = form->family == CVY_FORM_DOTS;

    if (is_int8(pd->problem.src.dtype))
        return dots ? int8_gemm(pd)->dots : int8_gemm(pd)->gemm;
    if (form->unit == CVY_UNIT_BF16)
        return isa->bf16->gemm;
    return dots ? isa->kernels->dots : isa->kernels->gemm;
}

/* In place, the pixels of a small group would crowd into a few of the cache's sets. */
static bool copies_groups(const cvy_problem_t *p, const cvy_gemm_plan_t *c)
{
    return c->form.blocks > 1 && tap_count(p) > 1 && c->form.depth <= CVY_MAX_LANES;
}

/* A box should repay the listing of its rows, and keep its inputs in L2 for all the panels. */
static int64_t box_rows(const cvy_problem_t *p, const cvy_gemm_plan_t *c, bool has_long_passes)
{
    const int64_t reduction = c->form.depth * tap_count(p);

    if ((c->folded || (c->form.panels == 1 && reduction <= 2 * CVY_MAX_LANES)) && p->groups == 1 &&
        reduction <= PASS_DEPTH / 4)
        return 4 * BOX_ROWS;
    return has_long_passes && c->form.depth >= PASS_CHANNELS / 4 && reduction >= 2 * PASS_CHANNELS
               ? BOX_ROWS / 2
               : BOX_ROWS;
}

static void choose_passes(const cvy_pd_t *pd, cvy_gemm_plan_t *c, const cvy_tensor_t *src)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_axis_t *w = &p->axis[2];
    const cvy_shape_t outputs = output_shape(p);
    const int64_t depth = c->form.depth;
    /* A narrow panel leaves room in L2 for a longer pass, unless a copy of the inputs grows with
     * it. */
    const bool has_room =
        2 * c->form.width <= CVY_MAX_PANEL && cvy_tensor_holds(src, c->form.unit, c->form.ic);
    const int64_t pass_depth = has_room ? 2 * PASS_DEPTH : PASS_DEPTH;

    c->folded = !pd->nested && c->form.family == CVY_FORM_GEMM &&
                (depth <= FOLD_DEPTH || copies_groups(p, c)) && w->kernel > 1 && w->spacing == 1 &&
                w->stride <= w->kernel && w->kernel * depth <= PASS_DEPTH;
    c->box = cvy_shape_limit(&outputs, box_rows(p, c, has_room));
    c->taps = cvy_shape_limit(&c->form.slices,
                              c->folded ? min64(CVY_MAX_TAPS * w->kernel, PASS_DEPTH / depth)
                                        : min64(CVY_MAX_TAPS, PASS_DEPTH / min64(depth, 32)));
    c->depth = even_part(depth, min64(PASS_CHANNELS, pass_depth / shape_size(&c->taps)));
    if (c->depth < depth)
        c->depth = round_up(c->depth, CVY_MAX_LANES);
    c->tile_rows = tile_rows(pd_isa(pd)->kernels->panel_vectors,
                             (int)div_up(c->form.width, pd_isa(pd)->kernels->lanes));
    c->groups_borders = c->form.family == CVY_FORM_GEMM && !c->folded && tap_count(p) > 1 &&
                        c->box.axis[2] >= c->tile_rows &&
                        depth * c->form.panels * c->form.blocks >= GROUPED_STEPS;
    c->panels = c->form.panels;
    /* An earlier pass has no room in a narrow dst, and would overwrite a residual that is dst. */
    const bool one_pass = c->depth >= depth && shape_size(&c->taps) >= tap_count(p);

    const unsigned abilities = CVY_ADDS_RESIDUAL | CVY_STORES_BYTES |
                               (c->form.unit == CVY_UNIT_BF16 ? CVY_STORES_BF16 : 0);

    c->fuses = cvy_epilogue_fuses(p, c->form.oc,
                                  one_pass && c->form.family == CVY_FORM_GEMM ? abilities : 0);
    if (!c->fuses && !one_pass) {
        c->panels = min64(c->panels, PASS_COLUMNS / c->form.width);
        c->panel_sums = shape_size(&c->box) * c->form.width * CVY_UNIT_BYTES;
    }
}

/* Tiles go across a tensor's cache lines, which the processor does not foresee. */
static void plan_prefetches(const cvy_problem_t *p, cvy_gemm_plan_t *c, const cvy_tensor_t *src)
{
    const cvy_tensor_t dst = cvy_dst_tensor(p, &p->dst, (cvy_place_t){});
    const int64_t rows = c->tile_rows * div_up(MEMORY_STEPS, c->depth * shape_size(&c->taps));

    if (tensor_bytes(src, p->groups * p->ic) + tensor_bytes(&dst, p->groups * p->oc) <=
        CVY_L3_BYTES)
        return;
    /* A large stride's step may lead far out of the tensor, or even wrap. */
    const int64_t step = c->window.steps.output[3];

    c->a_ahead = !c->window.bytes && step > 0 && step <= INT32_MAX ? rows * step : 0;
    c->c_ahead = c->fuses ? rows * dst.pixel_step : 0;
}

static void plan_scratch(cvy_pd_t *pd, cvy_gemm_plan_t *c)
{
    const int64_t rows = shape_size(&c->box), sums = rows * c->form.width * CVY_UNIT_BYTES;
    cvy_scratch_t *s = &c->scratch;

    c->at.rows = scratch_add(s, rows * (int64_t)sizeof(cvy_row_t));
    c->at.masks = scratch_add(s, (rows + 2) * (int64_t)sizeof(uint64_t));
    c->at.window = scratch_add(s, c->window.bytes);
    c->at.sums = scratch_add(
        s, needs_sums_scratch(&pd->problem, c->fuses) ? max64(sums, c->panels * c->panel_sums) : 0);
    c->at.input_sums =
        scratch_add(s, c->needs_input_sums ? (rows + CVY_MAX_LANES) * CVY_UNIT_BYTES : 0);
    if (pd->problem.src_zero_point.dtype) {
        c->at.borders = scratch_add(s, cvy_borders_bytes(&c->box));
        c->at.terms = scratch_add(s, rows * CVY_MAX_PANEL * CVY_UNIT_BYTES);
    }
    scratch_reserve(s, pd, &c->split);
}

/* For one vector of one row. Very few rows wait for the weights of the taps that they have. */
static double step_cycles(const cvy_problem_t *p)
{
    double fetch = CVY_FETCH_CYCLES / 2 / (double)max64(pixel_count(p), 1);

    for (const cvy_axis_t *a = p->axis; a < p->axis + 3; a++)
        fetch *= fmin(1, (double)a->in / (double)a->kernel);
    return fmax(CVY_MULTIPLY_CYCLES, fetch);
}

cvy_status_t cvy_plan_gemm(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    cvy_gemm_plan_t *c = PD_CONFIG(cvy_gemm_plan_t, pd);

    REQUIRE(pd, p->flow == CVY_FLOW_FORWARD, "not a forward convolution");

    const cvy_tensor_t src = cvy_src_tensor(p, (cvy_place_t){});

    c->form = cvy_gemm_form(pd);
    c->kernel = choose_kernel(pd, &c->form);
    TRY(cvy_pd_use_form(pd, &c->form));
    cvy_pd_use_zp_table(pd);
    c->needs_input_sums = cvy_needs_input_sums(pd);

    choose_passes(pd, c, &src);

    const int64_t packed = unit_channels(c->form.unit), lanes = pd_isa(pd)->kernels->lanes;
    const cvy_window_needs_t needs = {.unit = c->form.unit,
                                      .outputs = c->box,
                                      .taps = c->taps,
                                      .channels = min64(c->depth * packed, c->form.ic),
                                      .copies = c->form.ic % packed != 0 || copies_groups(p, c),
                                      .padded_axes = c->folded ? 1 + copies_groups(p, c) : 0,
                                      .dense = c->folded};
    const double reduction = (double)(tap_count(p) * c->form.depth);
    const double vectors = (double)c->form.width / (double)lanes;

    c->window = cvy_window_plan(&src, p->axis, &needs);
    /* A task reads all its rows' inputs and its panels' weights, from beyond L2. */
    c->split =
        cvy_split(pd, pixel_count(p), c->form.blocks * c->form.panels,
                  (cvy_cost_t){.cell = vectors * (reduction + 4) * step_cycles(p),
                               .row = (double)c->form.depth / (double)lanes * CVY_FETCH_CYCLES,
                               .shared_row = cvy_sharing_cycles(p),
                               .column = vectors * reduction * CVY_FETCH_CYCLES});
    plan_prefetches(p, c, &src);
    plan_scratch(pd, c);
    cvy_pd_describe(pd, "%s%s", pd_isa(pd)->name, c->form.family == CVY_FORM_DOTS ? ":dots" : "");
    return CVY_SUCCESS;
}
