#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "csv.h"
#include "html.h"
#include "template.h"

/* Progress appears once a run has lasted this long, and is redrawn at this interval. */
static const double progress_delay_ms = 2000, progress_interval_ms = 100;

static bool open_output(const char *path, FILE **file)
{
    *file = *path ? fopen(path, "w") : nullptr;
    return *file || !*path || COMPLAIN("cannot write %s: %s", path, strerror(errno));
}

static bool close_output(const char *path, FILE *file)
{
    if (!file)
        return true;
    bool failed = ferror(file);
    return (fclose(file) == 0 && !failed) || COMPLAIN("cannot write %s: %s", path, strerror(errno));
}

bool report_open(report_t *report, const plan_t *plan)
{
    *report = (report_t){.plan = plan, .start_ms = now_ms()};
    if (!open_output(plan->last.csv_path, &report->csv))
        return false;
    if (!open_output(plan->last.report_path, &report->html)) {
        close_output("", report->csv);
        return false;
    }
    if (report->csv)
        csv_begin(report->csv);
    if (report->html)
        html_begin(report->html);
    return true;
}

static void erase_progress(report_t *report)
{
    if (report->progress_shown)
        fputs("\r\033[K", stderr);
    report->progress_shown = false;
}

static void show_progress(report_t *report)
{
    double elapsed = now_ms() - report->start_ms;
    if (elapsed < progress_delay_ms ||
        (report->progress_shown && elapsed < report->progress_ms + progress_interval_ms) ||
        !isatty(STDERR_FILENO))
        return;
    int64_t done = report->cases_done, all = report->plan->chosen;
    int64_t seconds = (int64_t)(elapsed / 1e3 * (double)(all - done) / (double)done);
    fprintf(stderr,
            "\r\033[K%" PRId64 " of %" PRId64 " cases, %" PRId64 " failed, %" PRId64 ":%02" PRId64
            " left",
            done, all, report->outcomes[FAILED], seconds / 60, seconds % 60);
    report->progress_shown = true;
    report->progress_ms = elapsed;
}

void report_note(report_t *report, const char *format, ...)
{
    if (isatty(STDOUT_FILENO))
        erase_progress(report);
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    fflush(stdout);
}

bool report_wants_roofline(const report_t *report, const case_t *c)
{
    return report->html || c->roofline || c->peak_gflops > 0 || c->peak_gbps > 0 ||
           strcasestr(c->perf_template, "roofline%");
}

void report_device(report_t *report, const case_t *c, const cvy_engine_info_t *info)
{
    if (c->verbosity > 0 || report->plan->last.table)
        report_note(report, "device: %s (%s)\n", info->device, info->selection);
    if (report->html)
        html_device(report->html, info->device);
}

static void print_table_row(report_t *report, const char *layer, const char *impl, double ms,
                            double operations, double share)
{
    if (!report->table_has_header)
        report_note(report, "%-28s %-36s %11s %10s%s\n", "layer", "implementation", "time, ms",
                    "GFLOP/s", share > 0 ? "  roofline" : "");
    report->table_has_header = true;
    report_note(report, "%-28s %-36s %11.4f %10.1f", layer, impl, ms,
                giga_per_second(operations, ms));
    if (share > 0)
        report_note(report, " %8.0f%%", share);
    report_note(report, "\n");
}

static void print_total(report_t *report, const char *name, const total_t *total)
{
    double share = 100 * total->roofline_ms / total->ms;
    if (report->plan->last.table) {
        const char *slash = strrchr(name, '/');
        print_table_row(report, "total", slash ? slash + 1 : name, total->ms, total->operations,
                        share);
        return;
    }
    report_note(report, "total: %s: %g ms, %g GFLOP/s", name, total->ms,
                giga_per_second(total->operations, total->ms));
    if (share > 0)
        report_note(report, ", %.0f%% of the roofline", share);
    report_note(report, "\n");
}

static void add_total(total_t *to, const total_t *from)
{
    to->cases += from->cases;
    to->ms += from->ms;
    to->operations += from->operations;
    to->roofline_ms += from->roofline_ms;
}

static void end_batch(report_t *report)
{
    if (report->batch.cases && report->batch_file.length)
        print_total(report, report->batch_file.chars, &report->batch);
    add_total(&report->run, &report->batch);
    report->batch = (total_t){};
}

void report_begin_case(report_t *report, const case_t *c)
{
    if (strcmp(c->file, text_string(&report->batch_file)) == 0)
        return;
    end_batch(report);
    text_clear(&report->batch_file);
    text_add(&report->batch_file, "%s", c->file);
}

static void report_time(report_t *report, const result_t *r)
{
    if (report->plan->last.table) {
        print_table_row(report, layer_label(r->c), r->impl, r->time.min, r->operations,
                        roofline_share(r));
    } else {
        text_t line = {};
        template_expand(r->c->perf_template, r, &line);
        report_note(report, "%s\n", text_string(&line));
        text_free(&line);
    }
    if (report->html)
        html_row(report->html, r);
    double count = (double)r->c->shape.count, ms = count * r->time.min;
    if (!report->best.cases || ms < report->best.ms)
        report->best = (total_t){1, ms, count * r->operations, ms * roofline_share(r) / 100};
}

void report_result(report_t *report, const result_t *r)
{
    report->outcomes[r->outcome]++;
    bool timed = r->outcome == PASSED && case_times(r->c);
    if (!timed || !report->plan->last.table)
        report_note(report, "%" PRId64 ":%s%s%s%s __REPRO: %s\n%s", r->c->index,
                    outcome_name(r->outcome), *r->reason ? " (" : "", r->reason,
                    *r->reason ? ")" : "", r->repro, r->details);
    if (timed)
        report_time(report, r);
    if (report->csv)
        csv_row(report->csv, r);
}

void report_end_case(report_t *report)
{
    add_total(&report->batch, &report->best);
    report->best = (total_t){};
    report->cases_done++;
    show_progress(report);
}

bool report_close(report_t *report)
{
    erase_progress(report);
    int64_t last_batch = report->batch_file.length ? report->batch.cases : 0;
    end_batch(report);
    text_free(&report->batch_file);
    if (report->run.cases > MAX(last_batch, 1))
        print_total(report, "all cases", &report->run);

    const int64_t *n = report->outcomes;
    report_note(report,
                "tests:%" PRId64 " passed:%" PRId64 " skipped:%" PRId64 " failed:%" PRId64 "\n",
                n[PASSED] + n[FAILED] + n[SKIPPED] + n[LISTED], n[PASSED], n[SKIPPED], n[FAILED]);
    if (report->html)
        html_end(report->html, report->run.ms, n);
    bool csv_written = close_output(report->plan->last.csv_path, report->csv);
    return close_output(report->plan->last.report_path, report->html) && csv_written;
}
