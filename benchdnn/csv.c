#include "csv.h"

#include <inttypes.h>
#include <string.h>

void csv_begin(FILE *file)
{
    fputs("index,status,reason,name,engine,impl,repro,count,gops,bytes,create_ms,min_ms,mean_ms,"
          "max_ms,gflops,gbps,roofline_percent\n",
          file);
}

static void write_text(FILE *file, const char *text)
{
    /* A spreadsheet would take these for the start of a formula, even within quotes. */
    fputs(*text && strchr("=+-@\t\r", *text) ? ",\"'" : ",\"", file);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', file);
        fputc(*text, file);
    }
    fputc('"', file);
}

void csv_row(FILE *file, const result_t *r)
{
    fprintf(file, "%" PRId64 ",%s", r->c->index, outcome_name(r->outcome));
    text_t command = {};
    text_add(&command, "benchdnn %s", r->repro);
    const char *texts[] = {r->reason, r->c->shape.name, r->engine, r->impl, command.chars};
    for (int i = 0; i < COUNT(texts); i++)
        write_text(file, texts[i]);
    text_free(&command);

    const double figures[] = {(double)r->c->shape.count,
                              r->operations * 1e-9,
                              r->bytes,
                              r->create_ms,
                              r->time.min,
                              r->time.mean,
                              r->time.max,
                              giga_per_second(r->operations, r->time.min),
                              giga_per_second(r->bytes, r->time.min),
                              roofline_share(r)};
    for (int i = 0; i < COUNT(figures); i++)
        fprintf(file, figures[i] > 0 ? ",%.9g" : ",", figures[i]);
    fputc('\n', file);
    fflush(file);
}
