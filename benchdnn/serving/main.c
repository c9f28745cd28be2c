#include <stdio.h>
#include <stdlib.h>

#include "script.h"
#include "serving.h"

static const char usage[] =
    "usage: benchdnn-serving MEASUREMENT WORD...   where the words are benchdnn's\n"
    "  startup   the time until every layer's primitives are ready\n"
    "  sizes     each layer's kernels and creation time over 1,000 input sizes\n"
    "  memory    resident memory over 100,000 input sizes of each layer\n"
    "  unhinted  the time with weights packed without a size hint, against that with one\n"
    "  in-order  the time of one pass through the layers, each with weights of its own\n";

static void stop(int status, const char *why)
{
    fprintf(stderr, "benchdnn-serving: %s\n", why);
    exit(status);
}

void check(cvy_status_t status)
{
    if (status != CVY_SUCCESS)
        stop(EXIT_FAILED, cvy_last_error());
}

void open_device(device_t *device, const network_t *network)
{
    if (!device_open(device, network->cases))
        stop(EXIT_WRONG_CALL, cvy_last_error());
}

layer_t describe(const case_t *c)
{
    layer_t layer;
    if (!layer_describe(&layer, c))
        stop(EXIT_WRONG_CALL, complaint());
    return layer;
}

static bool add_case(void *context, const case_t *c)
{
    network_t *network = context;
    case_t *added = &network->cases[network->count++];
    *added = *c;
    added->options = added->file = ""; /* which last only as long as this call */
    return true;
}

int main(int argc, char **argv)
{
    void (*const measurements[])(const network_t *) = {
        measure_startup, measure_sizes, measure_memory, measure_unhinted, measure_in_order};
    int chosen = argc > 2 ? name_index("startup|sizes|memory|unhinted|in-order", argv[1]) : -1;
    if (chosen < 0) {
        fputs(usage, stderr);
        return EXIT_WRONG_CALL;
    }
    plan_t plan;
    if (!script_plan(&plan, argc - 2, argv + 2))
        stop(EXIT_WRONG_CALL, complaint());
    if (!plan.chosen)
        stop(EXIT_WRONG_CALL, "no problem is given");
    network_t network = {allocate((size_t)plan.chosen * sizeof(case_t)), 0};
    if (!script_run(&plan, argc - 2, argv + 2, add_case, &network))
        stop(EXIT_WRONG_CALL, complaint());
    measurements[chosen](&network);
    free(network.cases);
    return 0;
}
