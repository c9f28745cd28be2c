#include "tag.h"

#include <ctype.h>
#include <string.h>

/* Whether `word` uses only letters of `alphabet`, each once. */
static bool is_arrangement(const char *word, const char *alphabet)
{
    for (const char *c = word; *c; c++)
        if (!strchr(alphabet, *c) || strchr(c + 1, *c))
            return false;
    return true;
}

static bool is_plain(const char *word)
{
    if (strchr(word, 'n'))
        return strchr(word, 'c') &&
               (is_arrangement(word, "ncdhwx") || name_index("gnxc|gncx", word) >= 0);
    if (strchr(word, 'o'))
        return strchr(word, 'i') && is_arrangement(word, "goidhwx");
    char alphabet[] = "xabcdefghijkl";
    size_t length = strlen(word);
    if (length >= sizeof alphabet - 1)
        return false;
    bool has_rest = strchr(word, 'x');
    alphabet[length + !has_rest] = '\0';
    return is_arrangement(word, alphabet);
}

bool tag_parse(tag_t *tag, const char *word, const char **unsupported)
{
    *tag = (tag_t){};
    if (name_index("any|undef", word) >= 0)
        return true;
    /* A blocked tag is a plain one with capitals, then blocks such as 16c. */
    bool blocked = false, valid = true;
    size_t length = strcspn(word, "0123456789");
    for (size_t i = 0; word[i]; i++) {
        blocked |= isupper((unsigned char)word[i]) != 0;
        valid &= isalnum((unsigned char)word[i]) != 0;
        if (i < MIN(length, sizeof tag->letters - 1))
            tag->letters[i] = (char)tolower((unsigned char)word[i]);
    }
    if (!valid || !length || (word[length] && !blocked) || !is_plain(tag->letters))
        return COMPLAIN("'%s' is not a layout tag, such as any, abx, axb, nhwc or acdb", word);
    if (blocked) {
        *tag = (tag_t){};
        *unsupported = "blocked layout";
    }
    return true;
}

/* The logical dimension that a letter stands for; out of range if the tensor has none such. */
static int dimension_of(char letter, bool named, int ndims, int axes)
{
    if (!named)
        return letter - 'a';
    int spatial = ndims - axes;
    switch (letter) {
    case 'g': return spatial - 3;
    case 'n':
    case 'o': return spatial - 2;
    case 'c':
    case 'i': return spatial - 1;
    case 'd': return axes == 3 ? ndims - 3 : -1;
    case 'h': return axes >= 2 ? ndims - 2 : -1;
    default: return ndims - 1;
    }
}

/* Fills `order` with the dimensions, outermost first. */
static bool order_dimensions(const char *letters, int ndims, int axes, int *order)
{
    bool named = strpbrk(letters, "no");
    int count = 0;
    if (named && ndims - axes == 3 && !strchr(letters, 'g'))
        order[count++] = 0;
    int rest = strchr(letters, 'x') ? ndims - count - ((int)strlen(letters) - 1) : 0;
    if (rest < 0 ||
        count + rest + (int)strlen(letters) - (strchr(letters, 'x') != nullptr) != ndims)
        return false;
    for (const char *c = letters; *c; c++) {
        for (int d = ndims - rest; *c == 'x' && d < ndims; d++)
            order[count++] = d;
        if (*c == 'x')
            continue;
        order[count] = dimension_of(*c, named, ndims, axes);
        if (order[count] < 0 || order[count++] >= ndims - rest)
            return false;
    }
    return true;
}

bool tag_apply(const char *letters, cvy_md_t *md, int axes, int64_t groups)
{
    md->layout = *letters ? CVY_STRIDED : CVY_ANY;
    if (!*letters)
        return true;
    bool group_major = strncmp(letters, "gn", 2) == 0;
    int order[CVY_MAX_DIMS] = {};
    if (!order_dimensions(letters + group_major, md->ndims, axes, order))
        return COMPLAIN("the tag %s does not fit a tensor of %d dimensions", letters, md->ndims);

    int64_t split = group_major ? groups : 1, stride = 1;
    for (int i = md->ndims - 1; i >= 0; i--) {
        md->strides[order[i]] = stride;
        stride *= MAX(1, md->dims[order[i]] / (order[i] == 1 ? split : 1));
    }
    if (split > 1) {
        md->groups = split;
        md->group_stride = stride;
    }
    return true;
}
