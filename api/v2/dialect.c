/* Sorts the protocol's `parameters`. Values are copied, since other threads read the same tree. */
#include "api/v2/dialect.h"

#include <string.h>

#include "api/formats/json_tree.h"
#include "api/run/decoder.h"

static const char ATTRIBUTE_LEAD[] = "attr.";

static const AttributeSpec *find_spec(const Op *op, const char *name) {
    for (const AttributeSpec *spec = op->attributes; spec && spec->name; spec++)
        if (names_match(name, spec->name) || names_match_any(spec->aliases, name))
            return spec;
    return NULL;
}

static json_t *split_words(const char *words) {
    json_t *list = json_array();
    for (const char *at = words; list && *(at += strspn(at, ", ")); at += strcspn(at, ", ")) {
        if (json_array_append_new(list, json_stringn(at, strcspn(at, ", "))) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* "1,0" or "[1, 0]" as a list, "0.5" as a number, and any other text as it is. NULL when memory is
 * short. */
static json_t *parse_numbers(const json_t *value) {
    const char *numbers = json_string_value(value);
    if (numbers[strspn(numbers, "0123456789+-.eE,[] ")] != '\0')
        return json_deep_copy(value);
    Text text = {0};
    text_printf(&text, strchr(numbers, ',') && numbers[0] != '[' ? "[%s]" : "%s", numbers);
    json_t *parsed =
        text.failed ? NULL : json_tree_parse(text.data, text.length, JSON_DECODE_ANY, NULL);
    bool is_text = !parsed && !text.failed && !json_tree_lacked_memory();
    text_destroy(&text);
    return is_text ? json_deep_copy(value) : parsed;
}

/* The protocol's values are scalars, so lists come as text. */
static json_t *copy_attribute(const AttributeSpec *spec, const json_t *value) {
    const char *text = json_string_value(value);
    if (text && spec && (spec->kind == ATTRIBUTE_CHOICES || spec->kind == ATTRIBUTE_WORDS))
        return split_words(text);
    bool is_text = spec && (spec->kind == ATTRIBUTE_STRING || spec->kind == ATTRIBUTE_CHOICE);
    return text && !is_text ? parse_numbers(value) : json_deep_copy(value);
}

/* Takes over `value`. */
static Status set(json_t **object, const char *name, json_t *value, Error *error) {
    if (!*object)
        *object = json_object();
    if (json_object_get(*object, name)) {
        json_decref(value);
        return INVALID(error, name, "%.80s is given twice; keep one", name);
    }
    return json_object_set_new(*object, name, value) == 0 ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static Status read_timeout(const json_t *value, Dialect *dialect, Error *error) {
    int64_t microseconds = 0;
    TRY(field_integer(value, "timeout", 0, 1000000000000000, &microseconds, error));
    if (microseconds == 0)
        return STATUS_OK;
    return set(&dialect->parameters, "timeout_ms", json_real((double)microseconds / 1000), error);
}

static Status read_one(const char *name, const json_t *value, const Op *op, Dialect *dialect,
                       Error *error) {
    if (strcmp(name, "timeout") == 0)
        return read_timeout(value, dialect, error);
    if (strcmp(name, "priority") == 0 && json_is_integer(value) && json_integer_value(value) == 0)
        return STATUS_OK; /* the protocol's way to ask for the default */
    if (strncmp(name, "sequence_", strlen("sequence_")) == 0 && !(op && find_spec(op, name)))
        return FAIL_AT(error, STATUS_UNSUPPORTED, name,
                       "this server keeps no sequences; give an output `store` to keep state");
    if (!op || parameters_has(name))
        return set(&dialect->parameters, name, json_deep_copy(value), error);
    if (strncmp(name, ATTRIBUTE_LEAD, strlen(ATTRIBUTE_LEAD)) == 0)
        name += strlen(ATTRIBUTE_LEAD);
    return set(&dialect->attributes, name, copy_attribute(find_spec(op, name), value), error);
}

Status dialect_read(json_t *mixed, const Op *op, Dialect *dialect, Error *error) {
    if (mixed && !json_is_object(mixed))
        return FAIL(error, STATUS_INVALID_ARGUMENT, "`parameters` must be an object");
    const char *name;
    json_t *value;
    json_object_foreach (mixed, name, value)
        if (!json_is_null(value))
            TRY(read_one(name, value, op, dialect, error));
    return STATUS_OK;
}

void dialect_destroy(Dialect *dialect) {
    json_decref(dialect->parameters);
    json_decref(dialect->attributes);
    *dialect = (Dialect){0};
}
