/* Backward-weights as a GEMM whose rows are a block's taps and input channels, and whose depth is
 * the pixels of a box. The GEMM's "taps" are the rows of that box. */
#include "cpu/gradient.h"
#include "cpu/window.h"

/* From sweeps on Zen 5. */
enum {
    BOX_PIXELS = 128, /* a panel of their gradients stays in L1 */
    BLOCK_ROWS = 576,
    BLOCK_COLUMNS = 512,
    FEWEST_INPUTS = 16,
    FEW_PIXELS = 256, /* that do not repay a copy of the sums */
};

typedef struct {
    cvy_gradient_plan_t plan;
    cvy_blocking_t blocking;
    cvy_shape_t box, taps; /* the largest */
    cvy_window_t window;
    bool prefetches;     /* the next box of dst */
    int64_t src_rows;    /* that prefetch src instead */
    int64_t panel_bytes; /* of a block's sums, which are [panel][tap][input][width] */
    struct {
        size_t rows, window, panel;
    } at;
} config_t;

static cvy_box_t tap_set(const cvy_problem_t *p, const config_t *c, int64_t index)
{
    cvy_box_t taps = {{{0, 1}}};

    for (int i = 2; i >= 0; i--) {
        const int64_t size = c->taps.axis[i + 1], count = div_up(p->axis[i].kernel, size);

        taps.axis[i + 1] =
            range_from((cvy_range_t){0, p->axis[i].kernel}, index % count * size, size);
        index /= count;
    }
    return taps;
}

/* The lines of the box, each a run of the GEMM's depth, and the taps along D and H for which each
 * is inside the input. Lines that follow on in the window, as a 1x1 kernel's do, are joined. */
typedef struct {
    cvy_tap_t offsets[CVY_MAX_TAPS];
    cvy_range_t inside[CVY_MAX_TAPS][2];
    int count;
    int64_t depth;
} lines_t;

static void list_lines(lines_t *lines, const cvy_problem_t *p, const config_t *c,
                       const cvy_box_t *box)
{
    const int64_t *step = c->window.steps.output;
    int64_t at[CVY_BOX_AXES] = {};
    int axis = 2;

    lines->count = 0;
    lines->depth = box->axis[3].count;
    for (; axis >= 0 && (box->axis[axis].count == 1 || step[axis] == lines->depth * step[3]);
         axis--)
        lines->depth *= box->axis[axis].count;

    /* A line that is left out is read from the GEMM's zeros. A longer one reads the window's. */
    const bool may_leave_out = lines->depth * step[3] <= CVY_MAX_DEPTH * CVY_UNIT_BYTES;

    do {
        lines->offsets[lines->count] = (cvy_tap_t){
            offset_at(at, step), lines->count * lines->depth * c->blocking.width * CVY_UNIT_BYTES};
        for (int i = 0; i < 2; i++)
            lines->inside[lines->count][i] =
                may_leave_out && (i < axis || box->axis[i + 1].count == 1)
                    ? taps_inside(&p->axis[i], box->axis[i + 1].first + at[i + 1])
                    : (cvy_range_t){0, p->axis[i].kernel};
        lines->count++;
    } while (box_step(box, at, axis));
}

static bool contains(cvy_range_t range, int64_t i)
{
    return i >= range.first && i < range_end(range);
}

static void list_rows(cvy_row_t *rows, const config_t *c, const cvy_box_t *taps, int64_t inputs,
                      const lines_t *lines, int64_t pitch)
{
    const int64_t *step = c->window.steps.tap;
    int64_t k[CVY_BOX_AXES] = {}, row = 0;

    do {
        uint64_t mask = 0;

        for (int i = 0; i < lines->count; i++)
            if (contains(lines->inside[i][0], taps->axis[1].first + k[1]) &&
                contains(lines->inside[i][1], taps->axis[2].first + k[2]))
                mask |= 1ULL << i;
        for (int64_t kw = 0; kw < taps->axis[3].count; kw++) {
            const int64_t a = k[1] * step[0] + k[2] * step[1] + kw * step[2];

            for (int64_t i = 0; i < inputs; i++, row++)
                rows[row] = (cvy_row_t){a + i * CVY_UNIT_BYTES, row * pitch, 0, mask};
        }
    } while (box_step(taps, k, 2));
}

/* Has a GEMM prefetch one panel's share of the pixels from `pixel` on. */
static void prefetch_share(cvy_gemm_t *gemm, const config_t *c, const cvy_tensor_t *t,
                           int64_t pixel, int64_t panel)
{
    gemm->ahead_step = div_up(t->pixel_step, c->blocking.panels);
    gemm->b_ahead =
        t->data + pixel * t->pixel_step + panel * shape_size(&c->box) * gemm->ahead_step - gemm->b;
}

/* Thin layers would spend as long waiting for their copies as multiplying. So some rows prefetch
 * the next box of src, and the others that of dst. */
static void multiply(const cvy_gradient_t *g, cvy_gemm_t gemm, int64_t next_pixel, int64_t panel)
{
    const config_t *c = PD_CONFIG(config_t, g->pd);
    const int64_t rows = gemm.row_count;

    if (c->src_rows > 0) {
        gemm.row_count = c->src_rows;
        prefetch_share(&gemm, c, &g->src, next_pixel, panel);
        g->kernels->gemm(&gemm);
        gemm.rows += c->src_rows;
        gemm.row_count = rows - c->src_rows;
    }
    if (c->prefetches)
        prefetch_share(&gemm, c, &g->dst, next_pixel, panel);
    g->kernels->gemm(&gemm);
}

static void accumulate(const cvy_gradient_t *g, int64_t index, cvy_range_t pixels, char *sums,
                       char *scratch)
{
    const cvy_problem_t *p = g->problem;
    const config_t *c = PD_CONFIG(config_t, g->pd);
    const cvy_block_t block = cvy_block(p, &c->blocking, index);
    const cvy_box_t taps = tap_set(p, c, block.tap_set);
    const int64_t width = c->blocking.width;
    cvy_row_t *rows = (cvy_row_t *)(scratch + c->at.rows);
    const bool in_place = c->plan.weights.in_place;
    const int64_t pitch = in_place ? g->weights.step[3] : width * CVY_UNIT_BYTES;
    cvy_box_t box;
    lines_t lines;
    const cvy_view_t view = {
        .kernels = g->kernels,
        .tensor = &g->src,
        .axis = p->axis,
        .outputs = &box,
        .taps = &taps,
        .channels = {block.group * p->ic + block.inputs.first, block.inputs.count},
        .scratch = scratch + c->at.window};
    cvy_gemm_t gemm = {.b = scratch + c->at.panel,
                       .rows = rows,
                       .taps = lines.offsets,
                       .row_count = box_size(&taps) * block.inputs.count,
                       .a_step = c->window.steps.output[3],
                       .b_step = width * CVY_UNIT_BYTES,
                       .fused = CVY_UNFUSED};

    /* The lanes past the last channel are multiplied too, and garbage may be slow subnormals. */
    if (block.outputs.count % g->kernels->lanes)
        memset(scratch + c->at.panel, 0, shape_size(&c->box) * gemm.b_step);
    for (int64_t pixel = pixels.first; cvy_next_box(&box, &pixels, &g->dst.shape, &c->box);
         pixel = pixels.first) {
        list_lines(&lines, p, c, &box);
        list_rows(rows, c, &taps, block.inputs.count, &lines, pitch);
        gemm.a = cvy_window_open(&c->window, &view);
        gemm.depth = lines.depth;
        gemm.accumulate = !in_place || pixel > 0;
        for (int64_t o = 0; o < block.outputs.count; o += width) {
            gemm.c = in_place ? channel_address(&g->weights, block.outputs.first + o) +
                                    block.inputs.first * pitch
                              : sums + o / width * c->panel_bytes;
            gemm.columns = (int)min64(width, block.outputs.count - o);
            cvy_tensor_load(
                g->kernels, &g->dst, pixel, block.outputs.first + o,
                &(cvy_tile_t){scratch + c->at.panel, gemm.b_step, box_size(&box), gemm.columns});
            multiply(g, gemm, pixels.first, o / width);
        }
    }
}

static void store(const cvy_gradient_t *g, int64_t index, char *sums, char *)
{
    const cvy_problem_t *p = g->problem;
    const config_t *c = PD_CONFIG(config_t, g->pd);
    const cvy_block_t block = cvy_block(p, &c->blocking, index);
    const cvy_box_t taps = tap_set(p, c, block.tap_set);
    const int64_t width = c->blocking.width;

    for (int64_t o = 0; o < block.outputs.count; o += width, sums += c->panel_bytes) {
        cvy_tile_t tile = {sums, width * CVY_UNIT_BYTES, block.inputs.count,
                           min64(width, block.outputs.count - o)};
        int64_t k[CVY_BOX_AXES] = {};

        do {
            int64_t tap = 0;

            for (int i = 0; i < 3; i++)
                tap = tap * p->axis[i].kernel + taps.axis[i + 1].first + k[i + 1];
            store_gradient(g, &tile, tap, block.inputs.first, block.outputs.first + o);
            tile.data += tile.pixels * tile.pitch;
        } while (box_step(&taps, k, 3));
    }
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    return cvy_gradient_execute(primitive, exec, &(cvy_gradient_method_t){accumulate, store});
}

/* The boxes of a tensor are contiguous. */
static bool is_flat(const cvy_tensor_t *t, int64_t pixels, int64_t channels)
{
    return t->run == pixels && t->pixel_step == channels * (int64_t)cvy_dtype_size(t->dtype);
}

static void plan_prefetches(const cvy_pd_t *pd, const cvy_problem_t *p, config_t *c,
                            const cvy_tensor_t *src)
{
    const cvy_kernels_t *kernels = pd_isa(pd)->kernels;
    const cvy_tensor_t dst = cvy_dst_tensor(p, &p->dst, (cvy_place_t){});
    const int64_t tile =
        tile_rows(kernels->panel_vectors, (int)(c->blocking.width / kernels->lanes));

    c->prefetches =
        c->blocking.block_panels == c->blocking.panels && is_flat(&dst, pixel_count(p), p->oc);
    if (c->prefetches && tap_count(p) == 1 && c->blocking.inputs == p->ic &&
        is_flat(src, pixel_count(p), p->ic))
        c->src_rows = p->ic * p->ic / (p->ic + p->oc) / tile * tile;
}

/* A few pixels are summed straight into weights whose output channels are contiguous. */
static bool sums_in_place(const cvy_problem_t *p)
{
    const cvy_tensor_t weights = cvy_weights_tensor(p, (cvy_place_t){});

    return is_pointwise(p) && pixel_count(p) > 0 && pixel_count(p) <= FEW_PIXELS &&
           cvy_tensor_holds(&weights, CVY_UNIT_F32, p->oc);
}

static void plan(cvy_pd_t *pd, const cvy_problem_t *p, config_t *c)
{
    const cvy_shape_t kernel = {{1, p->axis[0].kernel, p->axis[1].kernel, p->axis[2].kernel}};
    const cvy_shape_t outputs = output_shape(p);
    int64_t tap_sets = 1;

    c->taps = cvy_shape_limit(&kernel, BLOCK_ROWS / min64(p->ic, FEWEST_INPUTS));
    for (int i = 1; i < CVY_BOX_AXES; i++) {
        c->taps.axis[i] = even_part(kernel.axis[i], c->taps.axis[i]);
        tap_sets *= div_up(kernel.axis[i], c->taps.axis[i]);
    }
    c->blocking = cvy_blocking(pd, p, tap_sets, BLOCK_ROWS / shape_size(&c->taps), BLOCK_COLUMNS);
    c->box = cvy_shape_limit(&outputs, min64(BOX_PIXELS, CVY_MAX_TAPS * outputs.axis[3]));

    const cvy_tensor_t src = cvy_src_tensor(p, (cvy_place_t){});

    const int64_t rows = shape_size(&c->taps) * c->blocking.inputs;
    const int64_t pitch = c->blocking.width * CVY_UNIT_BYTES;
    const int64_t vectors =
        c->blocking.block_panels * c->blocking.width / pd_isa(pd)->kernels->lanes;
    cvy_scratch_t *scratch = &c->plan.weights.scratch;

    plan_prefetches(pd, p, c, &src);
    c->window =
        cvy_window_plan(&src, p->axis,
                        &(cvy_window_needs_t){.unit = CVY_UNIT_F32,
                                              .outputs = c->box,
                                              .taps = c->taps,
                                              .channels = c->blocking.inputs,
                                              .copies = c->src_rows == 0 ||
                                                        src.pixel_step % CVY_ALIASING_PITCH == 0,
                                              .padded_axes = 3});
    c->plan.weights.chunk = p->groups > 1 ? shape_size(&c->box) : 0;
    c->panel_bytes = rows * pitch;
    c->at.rows = scratch_add(scratch, rows * (int64_t)sizeof(cvy_row_t));
    c->at.window = scratch_add(scratch, c->window.bytes);
    c->at.panel = scratch_add(scratch, shape_size(&c->box) * pitch);
    cvy_gradient_plan(pd, &c->plan, pixel_count(p), cvy_block_count(p, &c->blocking),
                      c->blocking.block_panels * c->panel_bytes,
                      (double)vectors * ((double)rows * CVY_MULTIPLY_CYCLES + CVY_FETCH_CYCLES));
    c->plan.weights.in_place = sums_in_place(p) && c->plan.weights.split.row_parts == 1;
}

static cvy_status_t init(cvy_pd_t *pd)
{
    config_t *c = PD_CONFIG(config_t, pd);

    TRY(cvy_gradient_init(pd));

    const cvy_problem_t swapped = cvy_swap_sides(&pd->problem);

    c->plan.swapped = !sums_in_place(&pd->problem) && sums_in_place(&swapped);
    plan(pd, c->plan.swapped ? &swapped : &pd->problem, c);
    cvy_pd_describe(pd, "%s", pd_isa(pd)->name);
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_gradient_gemm = {
    .name = "cpu:gemm_bwd_weights", .init = init, .execute = execute};
