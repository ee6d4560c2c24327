#include "api/json/slips.h"

#include <ctype.h>
#include <string.h>

#include "kernels/core/util.h"

#define USE_A_FILE "put the JSON in a file, and send that with --data-binary @FILE"
#define FOR_ARRAYS " (for an array, send json.dumps of its .tolist())"
#define CURLY "JSON takes straight double quotes (\"), not curly quotes"
#define COMMENT "JSON allows no comments; remove this one"
#define UNSEEN "an invisible character stands here, as in text copied from a page; remove it"
#define CONSTANTS "JSON spells Python's True, False and None as true, false and null"
#define PRINTED "this is an array as Python prints it; send json.dumps of its .tolist()"

/* Told by how the unexpected text starts. */
static const struct {
    const char *start, *words;
} slips[] = {
    {"'", "JSON takes double quotes (\"), not single quotes; in Python, use json.dumps"},
    {"\u2018", CURLY},
    {"\u2019", CURLY},
    {"\u201A", CURLY},
    {"\u201C", CURLY},
    {"\u201D", CURLY},
    {"\u201E", CURLY},
    {"\u00AB", CURLY},
    {"\\\"", "this quote has a backslash that the shell left in; " USE_A_FILE},
    {"`", "a Markdown fence (```) is not part of JSON; remove it"},
    {"/", COMMENT},
    {"#", COMMENT},
    {"\u00A0", "a no-break space stands here, as in text copied from a page; use plain spaces"},
    {"\u200B", UNSEEN},
    {"\uFEFF", UNSEEN},
    {"\u2212", "this is a typographer's minus sign; write a hyphen (-)"},
    {"\u2013", "this is a dash; write a minus sign as a hyphen (-)"},
    {"...", "these dots stand for elements that were not printed; send them all, as json.dumps of "
            "the array's .tolist() does"},
    {"(", "JSON writes a tuple in square brackets; in Python, use json.dumps"},
    {"True", CONSTANTS},
    {"False", CONSTANTS},
    {"None", CONSTANTS},
    {"array(", PRINTED},
    {"tensor(", PRINTED},
    {"np.", PRINTED},
};

/* The last character before `at` that is not white space; NUL when there is none. */
static char character_before(Span text, const char *at) {
    while (at > text.start && syntax_is_space(at[-1]))
        at--;
    if (at == text.start)
        return '\0';
    return at[-1];
}

static bool is_bare_key(Span text, Span word, char before) {
    const char *after = syntax_skip_space(word.end, text.end);
    return (before == '{' || before == ',') && word.end > word.start && after < text.end &&
           *after == ':';
}

/* Like .5, 1. and 1.e-05, which NumPy prints. */
static bool has_bare_point(Span word) {
    const char *point = memchr(word.start, '.', (size_t)(word.end - word.start));
    if (!point || isalpha((unsigned char)*word.start))
        return false;
    bool follows_digit = point > word.start && syntax_is_digit(point[-1]);
    return follows_digit != (point + 1 < word.end && syntax_is_digit(point[1]));
}

const char *slips_explain(Span text, Span word) {
    const char *at = word.start;
    for (int i = 0; i < COUNT_OF(slips); i++) {
        size_t length = strlen(slips[i].start);
        if ((size_t)(text.end - at) >= length && memcmp(at, slips[i].start, length) == 0)
            return slips[i].words;
    }
    char before = character_before(text, at);
    if ((*at == ']' || *at == '}') && before == ',')
        return "JSON allows no trailing comma; remove the one before this bracket";
    if (is_bare_key(text, word, before))
        return "a key needs double quotes; if you typed them, the shell took them off, as "
               "PowerShell and cmd.exe do, so " USE_A_FILE;
    return NULL;
}

const char *slips_advise(Span text, Span word) {
    const char *at = word.start;
    if (has_bare_point(word))
        return "; JSON has digits on both sides of a point, like 0.5 or 1.0" FOR_ARRAYS;
    if ((syntax_is_digit(*at) || *at == '-') && syntax_is_digit(character_before(text, at)) &&
        syntax_is_space(at[-1]))
        return "; a comma is missing before it" FOR_ARRAYS;
    return "";
}
