/* The JSON of a reply, read into an arena. jansson would take longer over a small reply than
 * libcurl takes over the whole call. Every function takes NULL for a value that is missing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "client/src/arena.h"

typedef enum ValueKind {
    VALUE_NULL,
    VALUE_FALSE,
    VALUE_TRUE,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_OBJECT
} ValueKind;

typedef struct Value {
    ValueKind kind;
    const char *key;          /* in an object */
    const struct Value *next; /* in a list or an object */
    const struct Value *first;
    size_t count;
    const char *text;
    int64_t integer;
    double real; /* also of an integer */
} Value;

/* NULL if the text is not JSON, and then `fault` is where it stops being so; or if memory ran out,
 * and then that is SIZE_MAX. */
const Value *value_parse(const char *text, size_t bytes, Arena *arena, size_t *fault);

const Value *value_member(const Value *object, const char *key);

static inline bool value_is(const Value *value, ValueKind kind) {
    return value && value->kind == kind;
}

/* These give NULL, 0 or `otherwise` for a value of another kind. */
static inline const Value *value_first(const Value *list) {
    return value_is(list, VALUE_LIST) ? list->first : NULL;
}

static inline size_t value_count(const Value *list) {
    return value_is(list, VALUE_LIST) ? list->count : 0;
}

static inline const char *value_text(const Value *value, const char *otherwise) {
    return value_is(value, VALUE_STRING) ? value->text : otherwise;
}

static inline int64_t value_integer(const Value *value, int64_t otherwise) {
    return value_is(value, VALUE_INTEGER) ? value->integer : otherwise;
}

static inline double value_number(const Value *value, double otherwise) {
    return value_is(value, VALUE_INTEGER) || value_is(value, VALUE_REAL) ? value->real : otherwise;
}
