#include "html.h"

#include <inttypes.h>
#include <string.h>

/* report.html, which has this mark where the rows go. */
static const char page[] = {
#embed "report.html" suffix(, )
    0};
static const char rows_mark[] = "<!-- rows -->";

static void write_escaped(FILE *file, const char *text)
{
    for (; *text; text++) {
        if (strchr("&<>\"'", *text))
            fprintf(file, "&#%d;", *text);
        else
            fputc(*text, file);
    }
}

void html_begin(FILE *file)
{
    fwrite(page, 1, (size_t)(strstr(page, rows_mark) - page), file);
}

void html_device(FILE *file, const char *device)
{
    fputs("<template data-device=\"", file);
    write_escaped(file, device);
    fputs("\"></template>\n", file);
}

void html_row(FILE *file, const result_t *r)
{
    fprintf(file, "<tr data-gflops=\"%.4g\" data-gbps=\"%.4g\" title=\"", r->roofline.gflops,
            r->roofline.gbps);
    write_escaped(file, r->repro);
    fprintf(file, "\"><td>%" PRId64 "<td>", r->c->index);
    write_escaped(file, layer_label(r->c));
    fputs("<td>", file);
    write_escaped(file, r->impl);
    fprintf(file, "<td>%" PRId64 "<td>%.4f<td>%.2f<td>%.2f<td>%.2f<td>%.1f\n", r->c->shape.count,
            r->time.min, giga_per_second(r->operations, r->time.min),
            giga_per_second(r->bytes, r->time.min), r->operations / MAX(r->bytes, 1),
            roofline_share(r));
}

void html_end(FILE *file, double total_ms, const int64_t outcomes[OUTCOME_COUNT])
{
    fprintf(file,
            "<template data-summary=\"%.4g ms in all, each layer weighted by its count. %" PRId64
            " passed, %" PRId64 " skipped, %" PRId64 " failed.\"></template>",
            total_ms, outcomes[PASSED], outcomes[SKIPPED], outcomes[FAILED]);
    fputs(strstr(page, rows_mark) + strlen(rows_mark), file);
}
