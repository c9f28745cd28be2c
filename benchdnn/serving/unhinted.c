/* Each layer twice: with the form of weights that its size suggests, and with the one for any. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "serving.h"
#include "timing.h"

enum { HINTED, UNHINTED };

static double time_layer(device_t *device, const case_t *c, const candidate_t *candidate)
{
    job_t job = {.c = *c, .layer = describe(c)};
    stopwatch_t stopwatch = {.device = device, .job = &job};
    timing_t timing;
    job.c.mode = MODE_P;
    check(stopwatch_run(&stopwatch, candidate, &timing));
    return timing.min;
}

void measure_unhinted(const network_t *network)
{
    candidate_t(*pairs)[2] = allocate((size_t)network->count * sizeof *pairs);
    double total[2] = {};
    device_t device;
    open_device(&device, network);
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < network->count; i++) {
        layer_t layer = describe(&network->cases[i]);
        create_candidate(&pairs[i][HINTED], &device, &layer);
        layer.conv.weights = form_without_hint(&device, &layer);
        create_candidate(&pairs[i][UNHINTED], &device, &layer);
        compile_candidate(&pairs[i][HINTED]);
        compile_candidate(&pairs[i][UNHINTED]);
    }
    for (int i = 0; i < network->count; i++) {
        const case_t *c = &network->cases[i];
        const cvy_pd_t *hinted = pairs[i][HINTED].conv.pd, *unhinted = pairs[i][UNHINTED].conv.pd;
        cvy_md_t forms[] = {cvy_pd_md(hinted, CVY_ARG_WEIGHTS),
                            cvy_pd_md(unhinted, CVY_ARG_WEIGHTS)};
        bool same = md_equal(&forms[0], &forms[1]) &&
                    strcmp(cvy_pd_name(hinted), cvy_pd_name(unhinted)) == 0;
        double ms[2] = {time_layer(&device, c, &pairs[i][HINTED])};
        ms[UNHINTED] = same ? ms[HINTED] : time_layer(&device, c, &pairs[i][UNHINTED]);
        if (!same)
            printf("  %.2fx %s: %s for %s\n", ms[UNHINTED] / ms[HINTED], layer_label(c),
                   cvy_pd_name(unhinted), cvy_pd_name(hinted));
        for (int way = HINTED; way <= UNHINTED; way++) {
            total[way] += ms[way] * (double)c->shape.count;
            destroy_candidate(&pairs[i][way]);
        }
    }
    printf("%.3fx: %.4g ms without a hint, %.4g ms with one\n", total[UNHINTED] / total[HINTED],
           total[UNHINTED], total[HINTED]);
    free(pairs);
    device_close(&device);
}
