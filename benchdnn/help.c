#include "help.h"

#include <stdio.h>
#include <string.h>

#include "options.h"

enum { HELP_INDENT = 6, HELP_WIDTH = 88 };

static const char usage[] =
    "usage: benchdnn [OPTION | PROBLEM]...\n"
    "       benchdnn [OPTION]... --ck VERIFY INIT TIME [NDIM G N K C FILTER.. INPUT..\n"
    "                                 STRIDES.. DILATIONS.. PAD_BEGIN.. PAD_END..]\n\n"
    "Verifies and times Convoy's convolutions. Words are read left to right. An option holds\n"
    "until it is set again, and a problem runs once for every combination of the values in\n"
    "force. An empty value is the default, which is the first one shown.\n\n"
    "A problem is keys with numbers, then n and a name: g, mb, ic and oc; and i, o, k, s, p\n"
    "and d (input, output, kernel, stride, padding, dilation), each followed by d, h or w.\n\n"
    "Options. [list] takes comma-separated values, and [kept] outlasts --reset.\n";

static const char examples[] =
    "\nExamples:\n"
    "  benchdnn --dt=f32,bf16 --stag=axb --dtag=axb mb1_ic64oc64_ih56kh3ph1\n"
    "  benchdnn --dt=u8:s8:u8 --attr-zero-points=src:common:119 --impl=all ic8oc8_iw9kw3\n"
    "  benchdnn --engine=auto --mode=CP --table --mb=1 --batch=benchdnn/inputs/shapes/resnet50\n"
    "  benchdnn --mode=I -v1 g32ic32oc32_ih112kh3ph1\n"
    "  benchdnn --attr-post-ops=relu --ck 1 2 1  2 1 4 32 16  3 3  28 28  1 1  1 1  1 1  1 1\n\n"
    "The exit status is 0, or 1 if a case failed, or 2 for a wrong call or a missing engine.\n";

static void print_wrapped(const char *text)
{
    while (*text) {
        size_t length = strlen(text);
        if (length > HELP_WIDTH - HELP_INDENT)
            for (length = HELP_WIDTH - HELP_INDENT; text[length] != ' ';)
                length--;
        printf("%*s%.*s\n", HELP_INDENT, "", (int)length, text);
        text += length + (text[length] == ' ');
    }
}

void print_help(void)
{
    fputs(usage, stdout);
    for (const option_t *option = options; option < options + option_count; option++) {
        printf("  --%s%s%s%s%s\n", option->name, *option->form ? "=" : "", option->form,
               option->flags & OPTION_LIST ? "  [list]" : "",
               option->flags & OPTION_KEPT ? "  [kept]" : "");
        print_wrapped(option->help);
    }
    fputs(examples, stdout);
}

void print_options_as_markdown(void)
{
    puts("| option | values | | meaning |\n| --- | --- | --- | --- |");
    for (const option_t *option = options; option < options + option_count; option++) {
        printf("| `--%s` | ", option->name);
        for (const char *form = option->form; *form;) {
            int length = (int)strcspn(form, "|");
            printf("`%.*s`%s ", length, form, form[length] ? "," : "");
            form += length + (form[length] == '|');
        }
        const char *kind = option->flags & OPTION_LIST ? "list " : "";
        printf("| %s| %s |\n", option->flags & OPTION_KEPT ? "kept " : kind, option->help);
    }
}
