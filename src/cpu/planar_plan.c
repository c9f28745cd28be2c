/* Decides whether a convolution goes by planes, and chooses its passes and split. */
#include "cpu/gemm.h"
#include "cpu/lanewise.h"
#include "cpu/planar.h"

enum {
    BOX_PIXELS = 2048,
    PASS_TAPS = 1024, /* over all of a pass's channels */
    PASS_BYTES = 128 * 1024,
    MAX_WINDOW_BYTES = 192 * 1024, /* and so of each output channel's sums */
};

/* Cycles on Zen 3, fitted to 360 random layers in both layouts. */
static const struct {
    double product, load;       /* of a vector */
    double plane, row;          /* copying one; closing the gap after one */
    double copied, stored;      /* a vector of contiguous pixels */
    double gathered, scattered; /* any other element */
    double gathered_row;
} PLANAR = {0.3, 0.76, 260, 24, 2.4, 4.4, 3.3, 14, 135};

/* Likewise with channels in the lanes: a step of each kernel, and what a pixel costs besides. */
static const struct {
    double gemm, depthwise, grouped, dot, dots_panel;
    double stored, dot_stored, transposed_in, transposed_out;
} CHANNELWISE = {0.91, 0.68, 1.4, 0.85, 1.85, 4.8, 8.4, 3, 4.1};

static const double WORTHWHILE = 0.8; /* of the other's time, since either may be off by a fifth */

static bool has_contiguous_pixels(const cvy_tensor_t *t)
{
    return t->step[3] == (int64_t)cvy_dtype_size(t->dtype);
}

/* Both predictions are for one pixel of one group. */
static double predict_planar(const cvy_pd_t *pd, const cvy_planar_plan_t *c,
                             const cvy_tensor_t *src, const cvy_tensor_t *dst)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_kernels_t *kernels = pd_isa(pd)->kernels;
    const double lanes = kernels->lanes, pixels = (double)shape_size(&c->box);
    const double oc = (double)p->oc, elements = (double)c->window.bytes / CVY_UNIT_BYTES;
    const double rows = (double)c->window.bytes / (double)c->window.axis[1].slot;
    const double steps = (double)(tap_count(p) * c->sums_plane) / CVY_UNIT_BYTES / lanes;
    const double loads = ceil(oc / widest_panel(kernels->panel_vectors));
    const double copying = has_contiguous_pixels(src) && c->window.axis[2].interval == 1
                               ? elements / lanes * PLANAR.copied
                               : elements * PLANAR.gathered + rows * PLANAR.gathered_row;
    const double input =
        PLANAR.plane + copying + steps * (oc * PLANAR.product + loads * PLANAR.load);
    const double output = PLANAR.row / (double)c->box.axis[3] +
                          (has_contiguous_pixels(dst) ? PLANAR.stored / lanes : PLANAR.scattered);

    return (double)p->ic * input / pixels + oc * output;
}

static double predict_channelwise(const cvy_pd_t *pd, const cvy_form_t *form,
                                  const cvy_tensor_t *src, const cvy_tensor_t *dst)
{
    const cvy_problem_t *p = &pd->problem;
    const double ic = (double)p->ic, oc = (double)p->oc;
    const double vectors = ceil(ic / pd_isa(pd)->kernels->lanes);
    double taps = (double)tap_count(p), step = ic * CHANNELWISE.gemm, rest = CHANNELWISE.stored;

    for (int i = 0; i < 3; i++)
        taps *= share_inside(&p->axis[i]);
    if (form->family == CVY_FORM_LANEWISE) {
        step = p->ic * p->oc == 1 ? CHANNELWISE.depthwise : ic * CHANNELWISE.grouped;
    } else if (form->family == CVY_FORM_DOTS) {
        step = vectors * oc * CHANNELWISE.dot + (double)form->panels * CHANNELWISE.dots_panel;
        rest = oc * CHANNELWISE.dot_stored;
    }
    rest += (is_channels_first(src) ? vectors * CHANNELWISE.transposed_in : 0) +
            (is_channels_first(dst) ? CHANNELWISE.transposed_out : 0);
    return (taps * step + rest) / form->block_groups;
}

/* A pass takes a power of two of channels, so that its weights lie as every other pass's do. */
static void plan_scratch(cvy_pd_t *pd, cvy_planar_plan_t *c)
{
    const cvy_problem_t *p = &pd->problem;

    c->channels = pd_isa(pd)->kernels->lanes;
    while (c->channels > 1 &&
           (c->channels * c->plane > PASS_BYTES || c->channels * tap_count(p) > PASS_TAPS))
        c->channels /= 2;
    c->channels = min64(c->channels, p->ic);
    c->at.taps = scratch_add(&c->scratch, c->channels * tap_count(p) * (int64_t)sizeof(cvy_tap_t));
    c->at.planes = scratch_add(&c->scratch, c->channels * c->plane);
    c->at.sums = scratch_add(&c->scratch, p->oc * c->sums_plane);
    c->at.outputs = scratch_add(&c->scratch, shape_size(&c->box) * CVY_UNIT_BYTES);
    scratch_reserve(&c->scratch, pd, &c->split);
}

cvy_status_t cvy_plan_planar(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    cvy_planar_plan_t *c = PD_CONFIG(cvy_planar_plan_t, pd);
    const int64_t lanes = pd_isa(pd)->kernels->lanes;

    REQUIRE(pd, p->flow == CVY_FLOW_FORWARD, "not a forward convolution");
    REQUIRE(pd, !is_int8(p->src.dtype), "not a floating type");
    REQUIRE(pd, p->oc <= lanes, "more output channels than lanes");
    REQUIRE(pd, tap_count(p) <= PASS_TAPS, "more than %d taps", PASS_TAPS);
    c->form = cvy_lanewise_takes(pd) ? cvy_lanewise_form(pd) : cvy_gemm_form(pd);
    REQUIRE(pd, c->form.unit == CVY_UNIT_F32, "bf16 products are faster");

    const cvy_tensor_t src = cvy_src_tensor(p, (cvy_place_t){});
    const cvy_tensor_t dst = cvy_dst_tensor(p, &p->dst, (cvy_place_t){});

    c->box = cvy_shape_limit(&dst.shape, BOX_PIXELS);
    c->window = cvy_window_plan(&src, p->axis,
                                &(cvy_window_needs_t){.unit = CVY_UNIT_F32,
                                                      .outputs = c->box,
                                                      .taps = c->form.slices,
                                                      .channels = 1,
                                                      .copies = true,
                                                      .padded_axes = 3});
    REQUIRE(pd, c->window.steps.output[3] == CVY_UNIT_BYTES, "a stride along W");
    REQUIRE(pd, c->window.bytes <= MAX_WINDOW_BYTES, "the kernel reaches too far");

    const cvy_box_t box = whole_box(&c->box);
    const int64_t tile = CVY_PLANAR_VECTORS * lanes * CVY_UNIT_BYTES;

    c->plane = round_up(c->window.bytes + tile, CVY_CACHE_LINE);
    c->sums_plane = round_up(run_bytes(&c->window, &box), tile);

    const double cycles = predict_planar(pd, c, &src, &dst);

    REQUIRE(pd, cycles < WORTHWHILE * predict_channelwise(pd, &c->form, &src, &dst),
            "channels fill the lanes about as well");
    TRY(cvy_pd_use_form(pd, &c->form));
    /* Tasks that share a group each open a window for all its channels. */
    c->split = cvy_split(pd, pixel_count(p), p->groups,
                         (cvy_cost_t){.cell = cycles, .column = (double)p->ic * PLANAR.plane});
    plan_scratch(pd, c);
    cvy_pd_describe(pd, "%s", pd_isa(pd)->name);
    return CVY_SUCCESS;
}
