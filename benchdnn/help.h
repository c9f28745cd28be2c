#ifndef BENCHDNN_HELP_H
#define BENCHDNN_HELP_H

void print_help(void);
/* The table of options in docs/benchdnn.md. */
void print_options_as_markdown(void);

#endif
