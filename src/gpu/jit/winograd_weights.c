/* Winograd's packed form: the transformed weights, in the form that the nested convolution asks
 * for. A descriptor has no room for that one, so the convolution and the reorder both put the same
 * stand-in to the iterator, and the descriptor keeps the answer's check. */
#include <string.h>

#include "common/activation.h"
#include "common/weights.h"
#include "gpu/jit/winograd.h"
#include "gpu/weights.h"

enum { FAMILY = 0x180, FORM_VERSION = 1, STAND_IN_TILES = 256, THREADS = 128, MAX_BLOCKS = 65536 };

/* The kernel's Planes. */
typedef struct {
    int64_t planes, oc, kd, ic;
    cvy_gpu_weights_view_t from;
} args_t;

cvy_problem_t cvy_winograd_products(const cvy_problem_t *p, int tile, int64_t tiles)
{
    const cvy_axis_t unit = {.in = 1, .out = 1, .kernel = 1, .stride = 1, .spacing = 1};
    cvy_problem_t products = {
        .axes = 1,
        .batch = tiles,
        .groups = cvy_winograd_points(tile) * p->groups,
        .ic = p->ic,
        .oc = p->oc,
        .axis = {unit, unit, p->axis[0]},
        .weights = {.dtype = CVY_F32, .alignment = CVY_GPU_CHUNK_BYTES, .layout = CVY_ANY},
    };

    products.src = cvy_dense_activation(&products, false, CVY_F32, CVY_CHANNELS_LAST);
    products.dst = cvy_dense_activation(&products, true, CVY_F32, CVY_CHANNELS_LAST);
    return products;
}

int cvy_winograd_packed_tile(const cvy_packing_t *packing)
{
    return packing->family == FAMILY ? packing->blocks[0] : 0;
}

/* Only the dimensions of p's weights count. `products` gets the nested form. */
static cvy_status_t choose_form(cvy_pd_t *pd, cvy_problem_t p, int tile, cvy_problem_t *products,
                                cvy_packing_t *form)
{
    const int64_t kd = p.axis[0].kernel;
    cvy_pd_t *chooser = nullptr;

    p.axis[0] = (cvy_axis_t){.in = kd, .out = 1, .kernel = kd, .stride = 1, .spacing = 1};
    *products = cvy_winograd_products(&p, tile, STAND_IN_TILES);
    TRY(cvy_pd_find_convolution(&chooser, pd, "form_of_the_products", products, false));
    products->weights = chooser->problem.weights;
    cvy_pd_destroy(chooser);
    REQUIRE(pd, products->weights.layout == CVY_PACKED, "no tuned kernel takes the products");

    const cvy_packing_t *nested = &products->weights.packing;
    *form = (cvy_packing_t){
        .family = FAMILY, .version = FORM_VERSION, .blocks = {tile}, .size = nested->size};
    memcpy(&form->blocks[1], &nested->check, sizeof nested->check);
    return CVY_SUCCESS;
}

cvy_status_t cvy_winograd_use_weights(cvy_pd_t *pd, int tile, cvy_weights_t *nested)
{
    cvy_problem_t products;
    cvy_packing_t form;

    TRY(choose_form(pd, pd->problem, tile, &products, &form));
    *nested = products.weights;
    return cvy_pd_use_packed_weights(pd, form);
}

/* ---- The reorder: a transform into the scratchpad, and a child that packs it ---- */

static cvy_status_t nest_packing(cvy_pd_t *pd, cvy_problem_t products)
{
    const int64_t row = products.axis[2].kernel * products.ic;
    cvy_reorder_problem_t reorder = {.dst = cvy_weights_md(&products, true)};

    products.weights = (cvy_weights_t){
        .dtype = CVY_F32,
        .alignment = CVY_SCRATCHPAD_ALIGNMENT,
        .layout = CVY_STRIDED,
        .stride = {.group = products.oc * row, .oc = row, .ic = 1, .axis = {0, 0, products.ic}},
    };
    reorder.src = cvy_weights_md(&products, true);
    return cvy_pd_nest_reorder(pd, "pack_the_points", &reorder);
}

typedef struct {
    args_t args;
    size_t transformed; /* in the scratchpad */
} plan_t;

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_packing_t *given = &pd->reorder.dst.packing;
    const int tile = pd->reorder.dst.layout == CVY_PACKED ? cvy_winograd_packed_tile(given) : 0;
    plan_t *plan = (plan_t *)pd->config;
    cvy_problem_t products;
    cvy_packing_t form;

    REQUIRE(pd, tile != 0, "dst is not packed for Winograd");
    REQUIRE(pd, given->version == FORM_VERSION, "dst is in version %d of the form, not %d",
            given->version, FORM_VERSION);

    const cvy_problem_t p = cvy_pd_weights_to_pack(pd);
    TRY(choose_form(pd, p, tile, &products, &form));
    REQUIRE(pd, !memcmp(form.blocks, given->blocks, sizeof form.blocks) && form.size == given->size,
            "the form is another device's");

    const int64_t kd = p.axis[0].kernel, planes = p.groups * p.oc * kd * p.ic;
    plan->args = (args_t){planes, p.oc, kd, p.ic, cvy_gpu_weights_view(&p, &p.weights)};
    plan->transformed =
        cvy_pd_reserve(pd, (size_t)(cvy_winograd_points(tile) * planes) * sizeof(float));
    return nest_packing(pd, products);
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const cvy_problem_t p = cvy_pd_weights_to_pack(pd);
    cvy_text_t source = cvy_gpu_begin_source(pd->engine);

    cvy_gpu_define(&source, "THREADS", THREADS);
    cvy_gpu_define(&source, "TILE", cvy_winograd_packed_tile(&pd->reorder.dst.packing));
    cvy_gpu_include_weights(&source, &p.weights);
    cvy_gpu_include(&source, cvy_kernel_items);
    cvy_gpu_include(&source, cvy_kernel_winograd);
    cvy_gpu_include(&source, cvy_kernel_winograd_weights);
    return cvy_gpu_create_kernel(primitive, &source, "winograd_weights", 0);
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const plan_t *plan = (const plan_t *)primitive->pd->config;
    const cvy_place_t transformed = cvy_place_after(exec->scratchpad, (int64_t)plan->transformed);
    cvy_gpu_launch_t launch = {.blocks = min64(div_up(plan->args.planes, THREADS), MAX_BLOCKS),
                               .threads = THREADS,
                               .overlaps = cvy_gpu_can_overlap(primitive->pd->engine)};

    cvy_gpu_add_buffer(&launch, &exec->src);
    cvy_gpu_add_buffer(&launch, &transformed);
    cvy_gpu_add_param(&launch, &plan->args, sizeof plan->args);
    TRY(cvy_gpu_launch(exec->stream, primitive->state, &launch));
    return cvy_run_reorder(primitive, 0, exec, transformed, exec->dst);
}

const cvy_impl_t cvy_gpu_pack_winograd = {.name = "pack_winograd",
                                          .init = init,
                                          .create = create,
                                          .execute = execute,
                                          .destroy = cvy_gpu_destroy_kernel};
