/* JSON's tokens, and errors that say where in the text they are. */
#include "api/json/syntax.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "api/json/slips.h"

enum { SHOWN_MAX = 48 };

static bool continues_character(char c) {
    return ((unsigned char)c & 0xC0) == 0x80;
}

const char *syntax_word_end(const char *at, const char *end) {
    while (at < end && (isalnum((unsigned char)*at) || (*at && strchr("+-._", *at))))
        at++;
    return at;
}

bool syntax_word_is(Span word, const char *expected) {
    size_t length = (size_t)(word.end - word.start);
    return length == strlen(expected) && memcmp(word.start, expected, length) == 0;
}

static bool word_is_in_any_case(Span word, const char *expected) {
    size_t length = (size_t)(word.end - word.start);
    return length == strlen(expected) && strncasecmp(word.start, expected, length) == 0;
}

bool syntax_non_finite(Span word, double *value) {
    bool negative = word.start < word.end && *word.start == '-';
    if (negative || (word.start < word.end && *word.start == '+'))
        word.start++;
    if (word_is_in_any_case(word, "nan")) {
        *value = NAN;
        return true;
    }
    *value = negative ? -INFINITY : INFINITY;
    return word_is_in_any_case(word, "infinity") || word_is_in_any_case(word, "inf");
}

int syntax_shown_length(Span token) {
    if (token.end - token.start <= SHOWN_MAX)
        return (int)(token.end - token.start);
    int length = SHOWN_MAX;
    while (length > 0 && continues_character(token.start[length]))
        length--;
    return length;
}

void syntax_locate(Span text, const char *at, Error *error) {
    size_t line = 1;
    size_t column = 1;
    for (const char *c = text.start; c < at; c++) {
        if (*c == '\n') {
            line++;
            column = 1;
        } else if (!continues_character(*c)) {
            column++;
        }
    }
    error_prefix(error, "line %zu, column %zu: ", line, column);
}

static void describe_surprise(Span text, const char *at, const char *expected, Error *error) {
    const Status status = STATUS_INVALID_ARGUMENT;
    if (at >= text.end) {
        error_format(error, status, "the JSON is cut off; expected %s", expected);
        return;
    }
    Span word = {at, syntax_word_end(at, text.end)};
    const char *slip = slips_explain(text, word);
    if (slip)
        error_format(error, status, "%s", slip);
    else if (word.end > at)
        error_format(error, status, "expected %s, not %.*s%s", expected, syntax_shown_length(word),
                     at, slips_advise(text, word));
    else if (isprint((unsigned char)*at))
        error_format(error, status, "expected %s, not '%c'", expected, *at);
    else
        error_format(error, status, "expected %s, not the byte 0x%02X", expected,
                     (unsigned char)*at);
}

void syntax_explain(Span text, const char *at, const char *expected, Error *error) {
    describe_surprise(text, at, expected, error);
    syntax_locate(text, at, error);
}
