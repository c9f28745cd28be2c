/* Cuts a batch file into words, in constant memory. */
#ifndef BENCHDNN_WORDS_H
#define BENCHDNN_WORDS_H

#include <stdio.h>

#include "support.h"

typedef struct {
    FILE *file;
    int64_t line;      /* of the next character */
    int64_t word_line; /* on which the latest word began */
    text_t word;
} word_reader_t;

typedef enum { WORD_READ, WORD_END, WORD_ERROR } word_status_t;

/* Starts at the beginning of `file`, which must be seekable. The caller frees `word`. */
word_reader_t word_reader(FILE *file);
word_status_t read_word(word_reader_t *reader);

#endif
