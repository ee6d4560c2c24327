/* JSON's tokens, and errors that say where in the text they are. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "kernels/core/error.h"

/* A stretch of text. A NUL comes at `end` or somewhere after it. */
typedef struct Span {
    const char *start;
    const char *end;
} Span;

static inline bool syntax_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool syntax_is_space(char c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static inline const char *syntax_skip_space(const char *at, const char *end) {
    while (at < end && syntax_is_space(*at))
        at++;
    return at;
}

/* The end of the number or bare word at `at`; `at` itself when there is none. */
const char *syntax_word_end(const char *at, const char *end);

bool syntax_word_is(Span word, const char *expected);

/* Whether the word, without quotes, spells NaN or an infinity, and which. */
bool syntax_non_finite(Span word, double *value);

/* How much of a token a message shows, for "%.*s". */
int syntax_shown_length(Span token);

/* Puts the line and column of `at` in front of the error's message. */
void syntax_locate(Span text, const char *at, Error *error);

#define SYNTAX_FAIL(text, at, error, ...)                                                       \
    (error_format(error, STATUS_INVALID_ARGUMENT, __VA_ARGS__), syntax_locate(text, at, error), \
     STATUS_INVALID_ARGUMENT)

/* Words the error for finding something else than `expected` at `at`, knowing the usual slips. */
void syntax_explain(Span text, const char *at, const char *expected, Error *error);

#define SYNTAX_EXPECTED(text, at, expected, error) \
    (syntax_explain(text, at, expected, error), STATUS_INVALID_ARGUMENT)
