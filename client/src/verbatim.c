/* jansson refuses NaN and integers from 2^63, and drops the sign of -0. So each number passes
 * through it as a string that starts with NUL, which no other string may hold. */
#include "client/src/verbatim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARK "\"\\u0000"
#define DIGITS "0123456789"
#define WORD "+-._" DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool is_word(const char *text, size_t length, const char *word) {
    return length == strlen(word) && memcmp(text, word, length) == 0;
}

/* Moves past digits, and says whether there were any. */
static bool skip_digits(const char **text) {
    size_t count = strspn(*text, DIGITS);
    *text += count;
    return count > 0;
}

static bool is_number(const char *text, size_t length) {
    const char *next = text + (*text == '-'), *end = text + length;
    if (is_word(text, length, "NaN") || is_word(next, (size_t)(end - next), "Infinity"))
        return true;
    if (*next == '0')
        next++;
    else if (!skip_digits(&next))
        return false;
    if (*next == '.') {
        next++;
        if (!skip_digits(&next))
            return false;
    }
    if (*next == 'e' || *next == 'E') {
        next += next[1] == '+' || next[1] == '-' ? 2 : 1;
        if (!skip_digits(&next))
            return false;
    }
    return next == end;
}

static size_t token_length(const char *text) {
    if (*text != '"')
        return strchr(WORD, *text) ? strspn(text, WORD) : 1;
    size_t length = 1;
    while (text[length] && text[length] != '"')
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return length + (text[length] == '"');
}

/* A copy, from malloc, whose numbers are marked strings; or else zeros that are as long. */
static char *rewrite(const char *text, bool marks) {
    char *copy = NULL;
    size_t bytes;
    FILE *stream = open_memstream(&copy, &bytes);
    if (!stream)
        return NULL;
    for (size_t length; *text; text += length) {
        length = token_length(text);
        if (!is_number(text, length))
            fwrite(text, 1, length, stream);
        else if (marks)
            fprintf(stream, MARK "%.*s\"", (int)length, text);
        else
            fprintf(stream, "%*d", (int)length, 0);
    }
    bool whole = !ferror(stream);
    if (fclose(stream) == 0 && whole)
        return copy;
    free(copy);
    return NULL;
}

/* For mistakes that people often make. `end` is where jansson stopped. */
static const char *advice(const char *text, size_t end, const char *complaint) {
    if (strstr(complaint, "near '''"))
        return "; JSON needs double quotes, so write a Python dict with json.dumps";
    if (strstr(complaint, "near 'True'") || strstr(complaint, "near 'False'") ||
        strstr(complaint, "near 'None'"))
        return "; JSON spells them true, false and null, so use Python's json.dumps";
    if (strstr(complaint, "near '/'") || strstr(complaint, "near '#'"))
        return "; JSON has no comments";
    if (end < 2 || (text[end - 1] != ']' && text[end - 1] != '}'))
        return "";
    for (end--; end > 1 && strchr(" \t\r\n", text[end - 1]);)
        end--;
    return text[end - 1] == ',' ? "; JSON allows no trailing comma, so remove it" : "";
}

/* Judges a copy of the same length, so that the place of a mistake is the caller's. */
static tp_status check(const char *text, Failure *failure) {
    char *plain = rewrite(text, false);
    if (!plain)
        return failure_no_memory(failure);
    json_error_t error;
    json_t *value = json_loads(plain, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);
    free(plain);
    bool is_valid = value != NULL;
    json_decref(value);
    if (is_valid)
        return TP_OK;
    if (json_error_code(&error) == json_error_out_of_memory)
        return failure_no_memory(failure);
    return failure_set(failure, TP_ERROR_ARGUMENT, "invalid JSON at line %d, column %d: %s%s",
                       error.line, error.column, error.text,
                       advice(text, strnlen(text, (size_t)error.position), error.text));
}

json_t *verbatim_parse(const char *text, Failure *failure) {
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    if (check(text, failure) != TP_OK)
        return NULL;
    char *marked = rewrite(text, true);
    json_t *value = marked ? json_loads(marked, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) : NULL;
    free(marked);
    if (!value)
        failure_no_memory(failure);
    return value;
}

double verbatim_number(const json_t *value) {
    if (json_string_length(value) > 0 && json_string_value(value)[0] == '\0')
        return strtod(json_string_value(value) + 1, NULL);
    return json_number_value(value);
}

size_t verbatim_restore(char *text, size_t length) {
    char *target = text;
    const char *next = text, *end = text + length;
    for (const char *mark; (mark = memmem(next, (size_t)(end - next), MARK, strlen(MARK)));) {
        const char *number = mark + strlen(MARK);
        const char *quote = memchr(number, '"', (size_t)(end - number));
        memmove(target, next, (size_t)(mark - next));
        target += mark - next;
        memmove(target, number, (size_t)(quote - number));
        target += quote - number;
        next = quote + 1;
    }
    memmove(target, next, (size_t)(end - next));
    return (size_t)(target - text) + (size_t)(end - next);
}
