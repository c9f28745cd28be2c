/* Forward convolution as a GEMM whose rows are outputs, each with the address of its inputs and a
 * mask of the taps that it has, so that nothing is unfolded. A task walks boxes of outputs; for
 * each it makes passes over boxes of taps and runs of channels, and each pass serves several
 * panels. */
#include "common/zero_points.h"
#include "cpu/correction.h"
#include "cpu/epilogue.h"
#include "cpu/form.h"
#include "cpu/split.h"
#include "cpu/window.h"

/* From sweeps on Zen 5 and Zen 3. */
enum {
    BOX_ROWS = 240,
    PASS_DEPTH = 1152,   /* units over all of a pass's taps: 288 KB of the widest panel */
    PASS_CHANNELS = 512, /* units: 384 KB of a box's inputs */
    PASS_COLUMNS = 1024, /* whose sums are kept between passes */
    FINISH_ROWS = 48,    /* whose sums stay in L1 until the epilogue takes them */
    MEMORY_STEPS = 48,   /* of a tile, that outlast a load from memory */
    GROUPED_STEPS = 32,  /* of a tap over all panels, that repay the grouping of borders */
    FOLD_DEPTH = 8,      /* units of a pixel, up to which a row of taps is taken as one */
};

typedef struct {
    cvy_form_t form;
    cvy_gemm_fn *kernel;
    cvy_shape_t box, taps; /* the largest */
    int64_t depth, panels; /* of a pass */
    bool folded;           /* the taps along W are one run of units, with its padding in memory */
    bool writes_dst, needs_input_sums;
    bool groups_borders; /* so the rows are in no order */
    int tile_rows;
    int64_t a_ahead, c_ahead; /* see cvy_gemm_t */
    cvy_window_t window;
    cvy_split_t split; /* pixels by panels */
    cvy_scratch_t scratch;
    struct {
        size_t rows, masks, window, sums, input_sums, borders, terms;
    } at;
    int64_t panel_sums; /* bytes between the sums of two panels; 0 if there is one pass */
} config_t;

typedef struct {
    const cvy_pd_t *pd;
    const config_t *config;
    const cvy_exec_t *exec;
    cvy_tensor_t src;
    cvy_epilogue_t epilogue;
} job_t;

/* All that a box's rows depend on: its size, and how far its inputs reach into the padding. */
typedef struct {
    int64_t count[CVY_BOX_AXES], before[3], after[3];
} outline_t;

typedef struct {
    const job_t *job;
    char *scratch;
    cvy_box_t box;
    int64_t pixel; /* the box's first */
    outline_t outline;
    cvy_box_t reach; /* see taps_in_reach */
    cvy_borders_t borders;
    cvy_box_t listed_taps; /* what `rows` and `taps` are for */
    cvy_row_t *rows;
    cvy_tap_t taps[CVY_MAX_TAPS];
    int tap_count;
    bool rows_alike;
} task_t;

/* ---- Execution ---- */

static void list_taps(task_t *t, const cvy_box_t *taps)
{
    const config_t *c = t->job->config;
    const int64_t *step = c->window.steps.tap, *kernel = c->form.slices.axis;
    int64_t k[CVY_BOX_AXES] = {0};

    t->tap_count = 0;
    do {
        const int64_t plane = (taps->axis[1].first + k[1]) * kernel[2] + taps->axis[2].first + k[2];

        t->taps[t->tap_count++] =
            (cvy_tap_t){k[1] * step[0] + k[2] * step[1] + k[3] * step[2],
                        (plane * kernel[3] + taps->axis[3].first + k[3]) * c->form.slice_bytes};
    } while (box_step(taps, k, c->folded ? 2 : 3));
}

/* For each output along each axis, the listed taps that are inside the input along that axis. */
static void find_masks(const task_t *t, const cvy_box_t *taps, uint64_t *masks[3])
{
    const config_t *c = t->job->config;
    uint64_t *next = (uint64_t *)(t->scratch + c->at.masks);
    int inner = 1; /* listed taps between neighbours along the axis */

    for (int i = 2; i >= 0; i--) {
        const cvy_axis_t *a = &t->job->pd->problem.axis[i];
        const cvy_range_t outputs = t->box.axis[i + 1], listed = taps->axis[i + 1];
        const bool folded = i == 2 && c->folded;
        const int count = folded ? 1 : (int)listed.count;
        const uint64_t all = ~0ULL >> (64 - t->tap_count);
        int64_t start = outputs.first * a->stride + listed.first * a->spacing - a->pad;
        uint64_t repeat = 0;

        for (int bit = 0; bit < t->tap_count; bit += count * inner)
            repeat |= 1ULL << bit;
        masks[i] = next;
        for (int64_t o = 0; o < outputs.count; o++, start += a->stride) {
            const cvy_range_t inside = range_inside(start, a->spacing, count, a->in);

            if (folded || inside.count == count)
                *next++ = all;
            else
                *next++ = ((1ULL << inside.count * inner) - 1) * repeat
                          << inside.first * inner % 64;
        }
        inner *= count;
    }
}

/* Moves the rows that have no taps but `allowed` to `placed` and on, and returns the end of the
 * whole tiles that they fill. Those that lack more go last, to be left for the next border if they
 * fill no tile of this one. */
static int64_t gather_rows(task_t *t, int64_t placed, uint64_t allowed)
{
    const int64_t count = box_size(&t->box), tile = t->job->config->tile_rows;

    for (int corners = 0; corners < 2; corners++) {
        for (int64_t i = placed; i < count; i++) {
            const cvy_row_t row = t->rows[i];

            if (corners ? !(row.taps & ~allowed) : row.taps == allowed) {
                t->rows[i] = t->rows[placed];
                t->rows[placed++] = row;
            }
        }
    }
    return placed / tile * tile;
}

static uint64_t border_mask(const task_t *t, uint64_t *const masks[3], int axis, bool last)
{
    return masks[axis][last ? t->box.axis[axis + 1].count - 1 : 0];
}

/* A tile skips only the taps that all its rows lack, and the outputs along the left or right border
 * are not neighbours. So this moves whole tiles of each border's outputs to the front: within the
 * first plane, within the last, and then anywhere. */
static void group_borders(task_t *t, uint64_t *const masks[3])
{
    const uint64_t all = ~0ULL >> (64 - t->tap_count);
    int64_t placed = 0;

    for (int turn = 0; turn < 3; turn++) {
        const uint64_t plane = turn < 2 ? border_mask(t, masks, 0, turn) : all;

        if (turn < 2 && plane == all)
            continue;
        for (int side = 0; side < 4; side++) {
            const uint64_t border = border_mask(t, masks, 2 - side % 2, side >= 2);

            if (border != all)
                placed = gather_rows(t, placed, plane & border);
        }
        if (plane != all)
            placed = gather_rows(t, placed, plane);
    }
}

static void list_rows(task_t *t, const cvy_box_t *taps)
{
    const config_t *c = t->job->config;
    const int64_t *src_step = c->window.steps.output, *dst_step = t->job->epilogue.dst.step;
    const int64_t width = t->box.axis[3].count, pitch = c->form.width * CVY_UNIT_BYTES;
    const int64_t a_step = src_step[3], c_step = c->writes_dst ? dst_step[3] : pitch;
    const bool has_borders = t->job->pd->problem.src_zero_point.dtype;
    int64_t at[CVY_BOX_AXES] = {0};
    cvy_row_t *row = t->rows;
    uint64_t *masks[3];

    t->listed_taps = *taps;
    list_taps(t, taps);
    find_masks(t, taps, masks);
    do {
        const uint64_t mask = masks[0][at[1]] & masks[1][at[2]];
        const int64_t a = offset_at(at, src_step);
        const int64_t first = c->writes_dst ? offset_at(at, dst_step) : (row - t->rows) * pitch;

        for (int64_t w = 0; w < width; w++)
            row[w] = (cvy_row_t){a + w * a_step, first + w * c_step, 0, mask & masks[2][w]};
        for (int64_t w = 0; w < width && has_borders; w++)
            row[w].bias =
                border_kind(&t->borders, at[1], at[2], w) * CVY_MAX_PANEL * CVY_UNIT_BYTES;
        row += width;
    } while (box_step(&t->box, at, 2));
    t->rows_alike = true;
    for (const cvy_row_t *other = t->rows; other < row; other++)
        t->rows_alike &= other->taps == t->rows->taps;
    if (c->groups_borders && !t->rows_alike)
        group_borders(t, masks);
}

/* The same GEMM, with a column of ones for its weights. */
static void sum_inputs(const task_t *t, cvy_gemm_t gemm)
{
    const cvy_int8_kernels_t *int8 = pd_isa(t->job->pd)->int8;
    const uint32_t one = int8->unit == CVY_UNIT_S16                       ? 0x00010001
                         : t->job->pd->problem.src.dtype == int8->shifted ? 0x81818181
                                                                          : 0x01010101;
    cvy_tap_t taps[CVY_MAX_TAPS];
    uint32_t ones[CVY_MAX_LANES];

    for (int i = 0; i < CVY_MAX_LANES; i++)
        ones[i] = one;
    for (int i = 0; i < t->tap_count; i++)
        taps[i] = (cvy_tap_t){t->taps[i].a, 0};
    gemm.b = (const char *)ones;
    gemm.c = t->scratch + t->job->config->at.input_sums;
    gemm.taps = taps;
    gemm.b_step = 0;
    gemm.columns = 1;
    t->job->config->kernel(&gemm);
}

/* The last pass over a panel, with its epilogue. */
static void finish_panel(const task_t *t, cvy_gemm_t gemm, cvy_range_t channels)
{
    const job_t *job = t->job;
    const config_t *c = job->config;
    const int64_t rows = gemm.row_count, pitch = c->form.width * CVY_UNIT_BYTES;
    char *const sums = gemm.c;

    gemm.fused = epilogue_fused(&job->epilogue, c->writes_dst, channels.first);
    if (job->pd->problem.src_zero_point.dtype) {
        void *terms = t->scratch + c->at.terms;

        cvy_border_terms(job->pd, job->exec, &t->borders, channels, gemm.fused.bias, terms);
        gemm.fused.bias = terms;
    }
    if (c->writes_dst) {
        if (job->epilogue.steps)
            gemm.residual = job->epilogue.operands[0].data + (gemm.c - job->epilogue.dst.data);
        c->kernel(&gemm);
        return;
    }
    for (int64_t i = 0; i < rows; i += gemm.row_count) {
        gemm.rows = t->rows + i;
        gemm.row_count =
            c->groups_borders || rows - i < FINISH_ROWS * 3 / 2 ? rows - i : FINISH_ROWS;
        gemm.c = c->panel_sums ? sums : sums - i * pitch;

        c->kernel(&gemm);

        const cvy_tile_t tile = {gemm.c + i * pitch, pitch, gemm.row_count, channels.count};

        if (c->needs_input_sums)
            cvy_add_input_sums(job->pd, job->exec, &tile, channels.first,
                               t->scratch + c->at.input_sums + i * pitch);
        cvy_epilogue_store(&job->epilogue, &tile, t->pixel + i, channels.first);
    }
}

static void run_pass(const task_t *t, int64_t block, cvy_range_t panels, cvy_range_t units,
                     bool first, bool last)
{
    const job_t *job = t->job;
    const config_t *c = job->config;
    const cvy_form_t *form = &c->form;
    const cvy_tensor_t *dst = &job->epilogue.dst;
    const int64_t packed = unit_channels(form->unit), channel = units.first * packed;
    const cvy_view_t view = {
        .kernels = job->epilogue.kernels,
        .tensor = &job->src,
        .axis = job->pd->problem.axis,
        .outputs = &t->box,
        .taps = &t->listed_taps,
        .channels = {block * form->ic + channel, min64(units.count * packed, form->ic - channel)},
        .scratch = t->scratch + c->at.window};
    cvy_gemm_t gemm = {.a = cvy_window_open(&c->window, &view),
                       .rows = t->rows,
                       .taps = t->taps,
                       .row_count = box_size(&t->box),
                       .depth = units.count * (c->folded ? form->slices.axis[3] : 1),
                       .a_step = CVY_UNIT_BYTES,
                       .b_step = form->width * CVY_UNIT_BYTES,
                       .c_ahead = c->c_ahead,
                       .rows_alike = t->rows_alike,
                       .accumulate = !first,
                       .fused = CVY_UNFUSED};

    if (c->needs_input_sums)
        sum_inputs(t, gemm);
    for (int64_t i = 0; i < panels.count; i++) {
        const int64_t panel = panels.first + i;
        const cvy_range_t channels = panel_channels(form, &job->pd->problem, block, panel);

        gemm.b = (const char *)place_address(job->exec->weights) +
                 (block * form->panels + panel) * form->panel_bytes + units.first * gemm.b_step;
        gemm.c = c->writes_dst ? channel_address(dst, channels.first) + corner_offset(dst, &t->box)
                               : t->scratch + c->at.sums + i * c->panel_sums;
        gemm.columns = (int)channels.count;
        gemm.a_ahead = i == 0 ? c->a_ahead : 0;
        gemm.b_ahead = last || i + 1 < panels.count
                           ? form->panel_bytes
                           : units.count * gemm.b_step - i * form->panel_bytes;

        if (last)
            finish_panel(t, gemm, channels);
        else
            c->kernel(&gemm);
    }
}

/* The taps that some output of the box has, or else any one. Leaving out the others keeps the cost
 * linear in the weights when nearly all the input is padding. */
static cvy_box_t taps_in_reach(const task_t *t)
{
    cvy_box_t taps = {{{0, 1}}};

    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &t->job->pd->problem.axis[i];
        const cvy_range_t outputs = t->box.axis[i + 1];
        const int64_t first = taps_inside(a, range_end(outputs) - 1).first;
        const int64_t end = range_end(taps_inside(a, outputs.first));

        taps.axis[i + 1] = first < end ? (cvy_range_t){first, end - first} : (cvy_range_t){0, 1};
        if (i == 2 && t->job->config->folded)
            taps.axis[i + 1] = (cvy_range_t){0, a->kernel};
    }
    return taps;
}

/* Most boxes are like the one before, and keep its rows. */
static void enter_box(task_t *t)
{
    const cvy_problem_t *p = &t->job->pd->problem;
    outline_t outline = {.count = {t->box.axis[0].count}};

    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        const cvy_range_t outputs = t->box.axis[i + 1];
        const int64_t last = (range_end(outputs) - 1) * a->stride + (a->kernel - 1) * a->spacing;

        outline.count[i + 1] = outputs.count;
        outline.before[i] = max64(0, a->pad - outputs.first * a->stride);
        outline.after[i] = max64(0, last - a->pad + 1 - a->in);
    }
    if (memcmp(&outline, &t->outline, sizeof outline) == 0)
        return;
    t->outline = outline;
    t->reach = taps_in_reach(t);
    t->listed_taps = (cvy_box_t){0};
    if (p->src_zero_point.dtype)
        cvy_borders_find(&t->borders, p, &t->box, t->scratch + t->job->config->at.borders);
}

static void run_panels(task_t *t, int64_t block, cvy_range_t panels)
{
    const cvy_box_t *reach = &t->reach;
    const config_t *c = t->job->config;
    const cvy_shape_t shape = {
        {1, reach->axis[1].count, reach->axis[2].count, reach->axis[3].count}};
    const cvy_range_t depth = {0, c->form.depth};
    cvy_range_t rest = {0, shape_size(&shape)};
    cvy_box_t taps;

    for (bool first = true; cvy_next_box(&taps, &rest, &shape, &c->taps);) {
        for (int i = 0; i < CVY_BOX_AXES; i++)
            taps.axis[i].first += reach->axis[i].first;
        if (memcmp(&taps, &t->listed_taps, sizeof taps) != 0)
            list_rows(t, &taps);
        for (int64_t k = 0; k < depth.count; k += c->depth, first = false)
            run_pass(t, block, panels, range_from(depth, k, c->depth), first,
                     rest.count == 0 && k + c->depth >= depth.count);
    }
}

static void run_task(int64_t task, void *context)
{
    const job_t *job = context;
    const config_t *c = job->config;
    const cvy_range_t columns = cvy_split_columns(&c->split, task);
    cvy_range_t pixels = cvy_split_rows(&c->split, task);
    task_t t;

    t.job = job;
    t.outline = (outline_t){0};
    t.scratch = scratch_slot(&c->scratch, job->exec, task);
    t.rows = (cvy_row_t *)(t.scratch + c->at.rows);
    for (t.pixel = pixels.first; cvy_next_box(&t.box, &pixels, &job->epilogue.dst.shape, &c->box);
         t.pixel = pixels.first) {
        cvy_range_t rest = columns, panels;
        int64_t block = 0;

        enter_box(&t);
        while (next_panels(&c->form, &rest, c->panels, &block, &panels))
            run_panels(&t, block, panels);
    }
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    job_t job;

    job.pd = primitive->pd;
    job.config = PD_CONFIG(config_t, primitive->pd);
    job.exec = exec;
    job.src = cvy_src_tensor(&job.pd->problem, exec->src);
    cvy_epilogue_init(&job.epilogue, primitive, exec);
    cvy_parallel_for(exec, split_tasks(&job.config->split), run_task, &job);
    return CVY_SUCCESS;
}

/* ---- Planning ---- */

/* Small int8 groups share a vector, as a block diagonal. Floating ones may not: zero times a
 * neighbour's infinity is NaN. Nor can a block's sum of inputs serve a weights zero point. */
static int most_groups_in_block(const cvy_pd_t *pd, const cvy_tensor_t *src)
{
    const cvy_problem_t *p = &pd->problem;

    if (!is_int8(p->src.dtype) || p->weights_zero_point.dtype || src->group_channels != INT64_MAX)
        return 1;
    return (int)max64(1, pd_isa(pd)->kernels->lanes / max64(p->oc, div_up(p->ic, 4)));
}

static cvy_status_t choose_form(cvy_pd_t *pd, config_t *c, const cvy_tensor_t *src)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_isa_t *isa = pd_isa(pd);
    cvy_form_t form = {.family = CVY_FORM_GEMM, .block_groups = most_groups_in_block(pd, src)};

    if (p->weights.layout == CVY_PACKED &&
        cvy_form_of(pd, p, &p->weights.packing).block_groups == 1)
        form.block_groups = 1;
    while (p->groups % form.block_groups)
        form.block_groups--;
    c->kernel = isa->kernels->gemm;
    if (is_int8(p->src.dtype)) {
        form.unit = isa->int8->unit;
        c->kernel = p->src.dtype == CVY_U8 ? isa->int8->u8 : isa->int8->s8;
    } else if (cvy_takes_dots(pd)) {
        form.family = CVY_FORM_DOTS;
        c->kernel = isa->kernels->dots;
    } else if (p->src.dtype == CVY_BF16 && isa->gemm_bf16) {
        form.unit = CVY_UNIT_BF16;
        c->kernel = isa->gemm_bf16;
    }
    c->form = cvy_form(pd, p, form);
    return cvy_pd_use_form(pd, &c->form);
}

/* A box should repay the listing of its rows, and keep its inputs in L2 for all the panels. */
static int64_t box_rows(const cvy_problem_t *p, const config_t *c, bool has_long_passes)
{
    const int64_t reduction = c->form.depth * tap_count(p);

    if (c->folded && p->groups == 1 && reduction <= PASS_DEPTH / 4)
        return 4 * BOX_ROWS;
    return has_long_passes && c->form.depth >= PASS_CHANNELS / 4 && reduction >= 2 * PASS_CHANNELS
               ? BOX_ROWS / 2
               : BOX_ROWS;
}

static void choose_passes(const cvy_pd_t *pd, config_t *c, const cvy_tensor_t *src)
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

    c->folded = !pd->nested && c->form.family == CVY_FORM_GEMM && depth <= FOLD_DEPTH &&
                w->kernel > 1 && w->spacing == 1 && w->stride <= w->kernel &&
                w->kernel * depth <= PASS_DEPTH;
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
    /* A residual may be dst itself, which an earlier pass would overwrite. */
    const bool one_pass = c->depth >= depth && shape_size(&c->taps) >= tap_count(p);

    c->writes_dst = !c->needs_input_sums &&
                    cvy_epilogue_fuses(p, c->form.oc, one_pass && c->form.family == CVY_FORM_GEMM);
    if (!c->writes_dst && !one_pass) {
        c->panels = min64(c->panels, PASS_COLUMNS / c->form.width);
        c->panel_sums = shape_size(&c->box) * c->form.width * CVY_UNIT_BYTES;
    }
}

/* Tiles go across a tensor's cache lines, which the processor does not foresee. */
static void plan_prefetches(const cvy_problem_t *p, config_t *c, const cvy_tensor_t *src)
{
    const cvy_tensor_t dst = cvy_dst_tensor(p, &p->dst, (cvy_place_t){0});
    const int64_t rows = c->tile_rows * div_up(MEMORY_STEPS, c->depth * shape_size(&c->taps));

    if (tensor_bytes(src, p->groups * p->ic) + tensor_bytes(&dst, p->groups * p->oc) <=
        CVY_L3_BYTES)
        return;
    c->a_ahead = c->window.bytes ? 0 : rows * c->window.steps.output[3];
    c->c_ahead = c->writes_dst ? rows * dst.pixel_step : 0;
}

static void plan_scratch(cvy_pd_t *pd, config_t *c)
{
    const int64_t rows = shape_size(&c->box), sums = rows * c->form.width * CVY_UNIT_BYTES;
    cvy_scratch_t *s = &c->scratch;

    c->at.rows = scratch_add(s, rows * (int64_t)sizeof(cvy_row_t));
    c->at.masks = scratch_add(s, (rows + 2) * (int64_t)sizeof(uint64_t));
    c->at.window = scratch_add(s, c->window.bytes);
    c->at.sums = scratch_add(s, c->writes_dst ? 0 : max64(sums, c->panels * c->panel_sums));
    c->at.input_sums = scratch_add(s, c->needs_input_sums ? sums : 0);
    if (pd->problem.src_zero_point.dtype) {
        c->at.borders = scratch_add(s, cvy_borders_bytes(&c->box));
        c->at.terms = scratch_add(s, rows * CVY_MAX_PANEL * CVY_UNIT_BYTES);
    }
    scratch_reserve(s, pd, &c->split);
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    config_t *c = PD_CONFIG(config_t, pd);

    REQUIRE(pd, p->flow == CVY_FLOW_FORWARD, "not a forward convolution");

    const cvy_tensor_t src = cvy_src_tensor(p, (cvy_place_t){0});

    TRY(choose_form(pd, c, &src));
    cvy_pd_use_zp_table(pd);
    c->needs_input_sums = cvy_needs_input_sums(pd);

    choose_passes(pd, c, &src);

    const int64_t packed = unit_channels(c->form.unit), lanes = pd_isa(pd)->kernels->lanes;
    const cvy_window_needs_t needs = {
        .unit = c->form.unit,
        .outputs = c->box,
        .taps = c->taps,
        .channels = min64(c->depth * packed, c->form.ic),
        .copies = c->form.ic % packed != 0 ||
                  (c->form.blocks > 1 && tap_count(p) > 1 && c->form.depth <= CVY_MAX_LANES),
        .padded = c->folded,
        .dense = c->folded};
    const double reduction = (double)(tap_count(p) * c->form.depth);
    const double vectors = (double)c->form.width / (double)lanes;

    c->window = cvy_window_plan(&src, p->axis, &needs);
    /* A task reads all its rows' inputs and its panels' weights, from beyond L2. */
    c->split =
        cvy_split(pd, pixel_count(p), c->form.blocks * c->form.panels,
                  (cvy_cost_t){.cell = vectors * (reduction + 4) * CVY_MULTIPLY_CYCLES,
                               .row = (double)c->form.depth / (double)lanes * CVY_FETCH_CYCLES,
                               .shared_row = cvy_sharing_cycles(p),
                               .column = vectors * reduction * CVY_FETCH_CYCLES});
    plan_prefetches(p, c, &src);
    plan_scratch(pd, c);
    cvy_pd_describe(pd, "%s%s", pd_isa(pd)->name, c->form.family == CVY_FORM_DOTS ? ":dots" : "");
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_gemm = {.name = "cpu:gemm", .init = init, .execute = execute};
