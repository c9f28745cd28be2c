#include "runner.h"

#include <omp.h>
#include <stdlib.h>

#include "filter.h"
#include "help.h"
#include "report.h"
#include "roofline.h"
#include "timing.h"
#include "verify.h"

/* The window closes at this many programs a thread: enough to even out their compile times. */
enum { PROGRAMS_PER_THREAD = 8, MAX_WINDOW = 256 };

typedef struct {
    report_t report;
    device_t device;
    case_t opened_by; /* the case whose options chose the device */
    peaks_t peaks;
    job_t *window[MAX_WINDOW];
    int jobs, programs;
    int stop_status; /* the exit status, once the run has to stop */
} runner_t;

/* One job's state while its candidates run. */
typedef struct {
    runner_t *runner;
    job_t *job;
    roofline_t roofline;
    stopwatch_t stopwatch;
} turn_t;

static void write_repro(const case_t *c, const candidate_t *candidate, text_t *out)
{
    text_add(out, "%s", c->options);
    if (candidate && case_takes_all(c))
        text_add(out, "--impl=%s%s ", cvy_pd_name(candidate->conv.pd),
                 candidate->name_is_ambiguous ? "$" : "");
    else
        describe_filters(c, out);
    text_add(out, "%s", c->shape.text);
}

/* Completes `result` and reports it. `candidate` is null if it stands for the whole case. */
static void publish(const turn_t *turn, const candidate_t *candidate, result_t result)
{
    const job_t *job = turn->job;
    const cvy_engine_info_t *info = turn->runner->device.info;
    text_t repro = {}, details = {};
    write_repro(&job->c, candidate, &repro);
    result.c = &job->c;
    result.repro = repro.chars;
    result.reason = result.reason ? result.reason : "";
    result.engine = (info ? (int)info->kind : job->c.engine_kind) == CVY_GPU ? "gpu" : "cpu";
    result.impl = candidate ? cvy_pd_name(candidate->conv.pd) : "";
    result.operations = shape_operations(&job->c.shape);
    result.roofline = turn->roofline;
    if (candidate) {
        result.bytes = layer_traffic(&job->layer, &job->c.shape);
        result.create_ms = candidate->conv.create_ms;
    }
    if (result.outcome == FAILED && candidate)
        text_add(&details, "  implementation %s\n%s", result.impl,
                 text_string(&candidate->details));
    else if (result.outcome == FAILED)
        text_add(&details, "  %s\n", job->error.chars);
    result.details = text_string(&details);
    report_result(&turn->runner->report, &result);
    text_free(&repro);
    text_free(&details);
}

/* Puts a failed call down to the candidate. A lost device also ends the run. */
static void blame(const turn_t *turn, candidate_t *candidate, const char *doing,
                  cvy_status_t status)
{
    if (status == CVY_SUCCESS)
        return;
    candidate->failed = true;
    text_add(&candidate->details, "  %s while %s: %s\n", cvy_status_name(status), doing,
             cvy_last_error());
    if (status != CVY_RUNTIME_ERROR)
        return;
    text_add(&candidate->details, "  the device is lost, so the run stops here\n");
    turn->runner->stop_status = EXIT_FAILED;
}

static void announce(const turn_t *turn, const candidate_t *candidate)
{
    if (turn->job->c.verbosity < 2)
        return;
    text_t repro = {};
    write_repro(&turn->job->c, candidate, &repro);
    report_note(&turn->runner->report, "run: %s\n", repro.chars);
    text_free(&repro);
}

/* Times the candidate if it has not failed so far, and reports it. */
static void finish(turn_t *turn, candidate_t *candidate)
{
    const case_t *c = &turn->job->c;
    timing_t timing = {};
    if (!candidate->failed && (case_times(c) || c->mode == MODE_R)) {
        announce(turn, candidate);
        blame(turn, candidate, "running", stopwatch_run(&turn->stopwatch, candidate, &timing));
    }
    publish(turn, candidate,
            candidate->failed ? (result_t){.outcome = FAILED}
                              : (result_t){.outcome = PASSED, .time = timing});
}

/* Checks every candidate on one data set. Each is finished after the last set, or at once if it
 * has lost the device. */
static void verify_all(turn_t *turn, data_set_t set, bool is_last)
{
    runner_t *runner = turn->runner;
    verifier_t verifier;
    cvy_status_t status = verifier_create(&verifier, &runner->device, turn->job, set);
    for (candidate_t *candidate = turn->job->candidates; candidate && !runner->stop_status;
         candidate = candidate->next) {
        blame(turn, candidate, "running ref to verify with", status);
        if (!candidate->failed) {
            announce(turn, candidate);
            blame(turn, candidate, "verifying", verifier_check(&verifier, candidate));
        }
        if (is_last || runner->stop_status)
            finish(turn, candidate);
    }
    verifier_free(&verifier);
}

static void note_compile_errors(job_t *job)
{
    if (job->reference.conv.error)
        text_add(&job->error, "no ref to verify with: %s", job->reference.conv.error);
    for (candidate_t *candidate = job->candidates; candidate; candidate = candidate->next) {
        const program_t *packer = candidate->packer;
        if (candidate->conv.error)
            text_add(&candidate->details, "  creating it: %s\n", candidate->conv.error);
        if (packer && packer->error)
            text_add(&candidate->details, "  creating its weights' reorder: %s\n", packer->error);
        candidate->failed = candidate->details.length > 0;
    }
}

static void run_candidates(turn_t *turn)
{
    runner_t *runner = turn->runner;
    const case_t *c = &turn->job->c;
    if (case_times(c) && report_wants_roofline(&runner->report, c))
        turn->roofline = roofline_of(&runner->peaks, &runner->device, turn->job);
    if (!case_verifies(c)) {
        for (candidate_t *candidate = turn->job->candidates; candidate && !runner->stop_status;
             candidate = candidate->next)
            finish(turn, candidate);
        return;
    }
    if (c->data_set != DECIMALS)
        verify_all(turn, INTEGERS, c->data_set == INTEGERS);
    if (c->data_set != INTEGERS && !runner->stop_status)
        verify_all(turn, DECIMALS, true);
}

static void run_job(runner_t *runner, job_t *job)
{
    device_t *device = &runner->device;
    turn_t turn = {runner, job, .stopwatch = {.device = device, .job = job}};
    report_begin_case(&runner->report, &job->c);
    note_compile_errors(job);
    if (job->c.mode == MODE_L)
        publish(&turn, nullptr, (result_t){.outcome = LISTED});
    else if (job->skipped.length)
        publish(&turn, nullptr, (result_t){.outcome = SKIPPED, .reason = job->skipped.chars});
    else if (job->error.length)
        publish(&turn, nullptr, (result_t){.outcome = FAILED});
    else
        run_candidates(&turn);
    if (job->notes.length)
        report_note(&runner->report, "%s", job->notes.chars);
    report_end_case(&runner->report);
    /* Buffers stay for the next case, unless they might crowd it out. */
    if (device->engine && device_buffer_bytes(device) > device->info->memory_bytes / 8)
        device_release_buffers(device);
}

static void drain_window(runner_t *runner)
{
    program_t **programs = allocate((size_t)runner->programs * sizeof(program_t *));
    int count = 0;
    for (int i = 0; i < runner->jobs; i++)
        count += job_programs(runner->window[i], programs + count);
    [[maybe_unused]] bool compiles = runner->device.engine && runner->device.info->kind == CVY_GPU;
#pragma omp parallel for schedule(dynamic) if (compiles)
    for (int i = 0; i < count; i++)
        program_compile(programs[i]);
    free(programs);

    for (int i = 0; i < runner->jobs; i++) {
        if (!runner->stop_status)
            run_job(runner, runner->window[i]);
        job_destroy(runner->window[i]);
    }
    runner->jobs = runner->programs = 0;
}

static void select_device(runner_t *runner, const case_t *c)
{
    const case_t *old = &runner->opened_by;
    if (runner->device.engine && c->engine_kind == old->engine_kind && c->runtime == old->runtime &&
        c->device_index == old->device_index && c->auto_engine == old->auto_engine)
        return;
    drain_window(runner);
    if (runner->stop_status)
        return;
    device_close(&runner->device);
    runner->opened_by = *c;
    runner->peaks = (peaks_t){};
    if (device_open(&runner->device, c)) {
        report_device(&runner->report, c, runner->device.info);
    } else {
        fprintf(stderr, "benchdnn: no engine: %s\n", cvy_last_error());
        runner->stop_status = EXIT_WRONG_CALL;
    }
}

static bool take_case(void *context, const case_t *c)
{
    runner_t *runner = context;
    if (c->mode != MODE_L)
        select_device(runner, c);
    if (runner->stop_status)
        return false;
    job_t *job = runner->window[runner->jobs++] = job_create(c, &runner->device);
    runner->programs += job_programs(job, nullptr);
    /* The CPU compiles nothing, so its results need not wait. */
    if (c->mode == MODE_L || runner->device.info->kind == CVY_CPU || runner->jobs == MAX_WINDOW ||
        runner->programs >= PROGRAMS_PER_THREAD * omp_get_max_threads())
        drain_window(runner);
    return !runner->stop_status;
}

static int wrong_call(void)
{
    fprintf(stderr, "benchdnn: %s\n", complaint());
    return EXIT_WRONG_CALL;
}

int run_benchdnn(int count, char *const *words)
{
    for (int i = 0; i < count; i++) {
        int form = name_index("--help=markdown|--help|-h", words[i]);
        if (form >= 0) {
            (form ? print_help : print_options_as_markdown)();
            return 0;
        }
    }
    if (!count) {
        record_complaint("give a problem or --batch=FILE; --help tells how");
        return wrong_call();
    }
    plan_t plan;
    runner_t runner = {};
    if (!script_plan(&plan, count, words) || !report_open(&runner.report, &plan))
        return wrong_call();
    if (!plan.chosen)
        fputs("benchdnn: no case to run: there is no problem, or --match or --start left none\n",
              stderr);
    int status = script_run(&plan, count, words, take_case, &runner) ? 0 : wrong_call();
    drain_window(&runner);
    if (!report_close(&runner.report))
        status = wrong_call();
    device_close(&runner.device);
    if (runner.report.outcomes[FAILED])
        status = MAX(status, EXIT_FAILED);
    return MAX(status, runner.stop_status);
}
