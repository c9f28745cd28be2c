/* libFuzzer's target: the input is a batch file, read up to the library's descriptors. If it starts
 * with --ck, it is a command line instead. It writes the file `input`, so run it in an empty
 * folder. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "filter.h"
#include "layer.h"
#include "script.h"

enum { MAX_CASES = 16, MAX_WORDS = 40 };

static bool describe(void *context, const case_t *c)
{
    int *cases = context;
    layer_t layer;
    case_accepts(c, "jit:name");
    if (layer_describe(&layer, c))
        layer_traffic(&layer, &c->shape);
    return ++*cases < MAX_CASES;
}

static void read_words(int count, char *const *words)
{
    static plan_t plan;
    int cases = 0;
    if (!script_plan(&plan, count, words))
        return;
    /* Skipping to a case takes time in proportion to its index. */
    plan.last.start = 0;
    plan.chosen = plan.cases;
    if (!script_run(&plan, count, words, describe, &cases))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size), *words[MAX_WORDS];
    int count = 0;
    if (strncmp(text, "--ck ", strlen("--ck ")) == 0) {
        for (char *word = strtok(text, " "); word && count < MAX_WORDS; word = strtok(nullptr, " "))
            words[count++] = word;
        read_words(count, words);
    } else if (!memchr(data, '/', size) && !strcasestr(text, "match=")) {
        /* A path could name any file of the machine, and a pattern is regcomp's to parse. */
        FILE *file = fopen("input", "w");
        if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
            abort();
        read_words(1, (char *[]){"--batch=input"});
    }
    free(text);
    return 0;
}
