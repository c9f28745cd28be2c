#include "words.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

enum { MAX_WORD_CHARS = 1 << 16 };

word_reader_t word_reader(FILE *file)
{
    char mark[3];
    if (fread(mark, 1, sizeof mark, file) < sizeof mark || memcmp(mark, "\xef\xbb\xbf", 3) != 0)
        fseek(file, 0, SEEK_SET);
    return (word_reader_t){.file = file, .line = 1};
}

static int peek(const word_reader_t *reader)
{
    return ungetc(getc_unlocked(reader->file), reader->file);
}

/* Every kind of line end reads as '\n'. */
static int take(word_reader_t *reader)
{
    int c = getc_unlocked(reader->file);
    if (c == '\r' && peek(reader) == '\n')
        getc_unlocked(reader->file);
    if (c != '\r' && c != '\n')
        return c;
    reader->line++;
    return '\n';
}

static bool is_line_end(int c)
{
    return c == '\n' || c == '\r' || c == EOF;
}

/* Skips blanks, and says whether there were any. */
static bool skip_blanks(word_reader_t *reader)
{
    bool skipped = false;
    for (; isspace(peek(reader)) && !is_line_end(peek(reader)); skipped = true)
        take(reader);
    return skipped;
}

static void skip_comment(word_reader_t *reader)
{
    if (peek(reader) == '#')
        while (!is_line_end(peek(reader)))
            take(reader);
}

/* After a backslash: joins the next line on if this one ends here. */
static bool join_lines(word_reader_t *reader)
{
    bool blanks = skip_blanks(reader);
    skip_comment(reader);
    if (!is_line_end(peek(reader))) {
        text_add_char(&reader->word, '\\');
        return !blanks || COMPLAIN("a \\ that joins lines must end its line");
    }
    take(reader);
    skip_blanks(reader);
    return true;
}

static bool take_word(word_reader_t *reader)
{
    text_t *word = &reader->word;
    for (bool quoted = false; word->length < MAX_WORD_CHARS;) {
        bool parted = !quoted && skip_blanks(reader) && word->length;
        if (!quoted)
            skip_comment(reader);
        if (parted && peek(reader) != '\\')
            return true;
        if (!word->length)
            reader->word_line = reader->line;
        int c = take(reader);
        if (c == '\0')
            return COMPLAIN("a NUL byte; a batch file is ASCII or UTF-8 text");
        if (is_line_end(c) && quoted)
            return COMPLAIN("a quote is not closed");
        if (c == EOF || (c == '\n' && word->length))
            return true;
        quoted ^= c == '"';
        if (c == '\\' && !quoted) {
            if (!join_lines(reader))
                return false;
        } else if (c != '\n') {
            text_add_char(word, (char)c);
        }
    }
    return COMPLAIN("a word must have fewer than %d characters", MAX_WORD_CHARS);
}

word_status_t read_word(word_reader_t *reader)
{
    text_clear(&reader->word);
    if (!take_word(reader))
        return WORD_ERROR;
    if (ferror(reader->file)) {
        record_complaint("%s", strerror(errno));
        return WORD_ERROR;
    }
    return reader->word.length ? WORD_READ : WORD_END;
}
