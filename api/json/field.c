/* Reading the envelope's objects and values. */
#include "api/json/field.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "api/formats/chars.h"
#include "api/json/syntax.h"

void field_nest(Error *error, const char *format, ...) {
    char outer[sizeof error->field];
    char inner[sizeof error->field];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outer, sizeof outer, format, arguments);
    va_end(arguments);
    memcpy(inner, error->field, sizeof inner);
    error_locate(error, "%s%s%s", outer, inner[0] ? "." : "", inner);
}

void field_offer(ValidNames *valid, const char *name) {
    names_offer(&valid->search, name);
    valid->count++;
    size_t used = strlen(valid->list);
    if (used + strlen(name) + sizeof ", " > sizeof valid->list)
        valid->list_is_full = true;
    else
        snprintf(valid->list + used, sizeof valid->list - used, "%s%s", used ? ", " : "", name);
}

void field_explain_unknown(const ValidNames *valid, const char *owner, const char *kind,
                           Error *error) {
    const char *typed = valid->search.typed;
    const Status status = STATUS_INVALID_ARGUMENT;
    if (!valid->search.nearest)
        error_format(error, status, "%s has no %s \"%.80s\", nor any other", owner, kind, typed);
    else if (valid->count == 1 || valid->list_is_full)
        error_format(error, status, "%s has no %s \"%.80s\"; did you mean \"%.80s\"?", owner, kind,
                     typed, valid->search.nearest);
    else
        error_format(error, status, "%s has no %s \"%.80s\"; did you mean \"%.80s\"? It has: %s",
                     owner, kind, typed, valid->search.nearest, valid->list);
}

typedef struct ValueText {
    char text[96];
} ValueText;

static ValueText describe(const json_t *value) {
    static const char *const KINDS[] = {[JSON_OBJECT] = "an object",
                                        [JSON_ARRAY] = "a list",
                                        [JSON_TRUE] = "true",
                                        [JSON_FALSE] = "false",
                                        [JSON_NULL] = "null"};
    ValueText shown = {{0}};
    if (json_is_string(value))
        snprintf(shown.text, sizeof shown.text, "\"%.80s\"", json_string_value(value));
    else if (json_is_integer(value))
        chars_print_signed(shown.text, json_integer_value(value));
    else if (json_is_real(value))
        chars_print_double(shown.text, json_real_value(value));
    else
        snprintf(shown.text, sizeof shown.text, "%s", KINDS[json_typeof(value)]);
    return shown;
}

void field_explain_wrong(const json_t *value, const char *name, const char *wanted, Error *error) {
    if (value)
        error_format(error, STATUS_INVALID_ARGUMENT, "%s must be %s, not %s", name, wanted,
                     describe(value).text);
    else
        error_format(error, STATUS_INVALID_ARGUMENT, "%s is missing; give %s", name, wanted);
    error_locate(error, "%s", name);
}

static int find_member(const Member *members, int count, const char *key) {
    for (int i = 0; i < count; i++)
        if (members[i].name[0] == key[0] && strcmp(members[i].name, key) == 0)
            return i;
    for (int i = 0; i < count; i++)
        if (names_match(members[i].name, key) || names_match_any(members[i].aliases, key))
            return i;
    return -1;
}

static Status refuse_key(const char *key, const char *owner, const Member *members, int count,
                         Error *error) {
    ValidNames valid = {.search.typed = key};
    for (int i = 0; i < count; i++)
        field_offer(&valid, members[i].name);
    field_explain_unknown(&valid, owner, "key", error);
    error_locate(error, "%s", key);
    return STATUS_INVALID_ARGUMENT;
}

Status field_members(json_t *object, const char *owner, const Member *members, int count,
                     json_t **values, Error *error) {
    memset((void *)values, 0, (size_t)count * sizeof(json_t *));
    if (object && !json_is_object(object))
        return FAIL(error, STATUS_INVALID_ARGUMENT, "%s must be an object, not %s", owner,
                    describe(object).text);
    uint64_t seen = 0;
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        int index = find_member(members, count, key);
        if (index < 0)
            return refuse_key(key, owner, members, count, error);
        if (seen >> index & 1)
            return INVALID(error, key, "%s is given twice, the second time as \"%.80s\"; keep one",
                           members[index].name, key);
        seen |= (uint64_t)1 << index;
        values[index] = json_is_null(value) ? NULL : value;
    }
    return STATUS_OK;
}

Status field_string(const json_t *value, const char *name, const char **result, Error *error) {
    if (value && !json_is_string(value))
        return FIELD_WRONG(value, name, "a string", error);
    if (value)
        *result = json_string_value(value);
    return STATUS_OK;
}

/* 2.0 counts, up to where a double may have lost digits. */
static bool whole_number(const json_t *value, int64_t *result) {
    if (json_is_integer(value)) {
        *result = json_integer_value(value);
        return true;
    }
    double real = json_real_value(value);
    if (!json_is_real(value) || real != floor(real) || fabs(real) >= 0x1p53)
        return false;
    *result = (int64_t)real;
    return true;
}

Status field_flag(const json_t *value, const char *name, bool *result, Error *error) {
    if (!value)
        return STATUS_OK;
    int64_t number = json_is_true(value);
    if (!json_is_boolean(value) && (!whole_number(value, &number) || number < 0 || number > 1))
        return FIELD_WRONG(value, name, "true or false (or 1 or 0)", error);
    *result = number;
    return STATUS_OK;
}

Status field_integer(const json_t *value, const char *name, int64_t low, int64_t high,
                     int64_t *result, Error *error) {
    if (!value || (whole_number(value, result) && *result >= low && *result <= high))
        return STATUS_OK;
    char wanted[96] = "an integer";
    if (high < INT64_MAX)
        snprintf(wanted, sizeof wanted, "an integer from %" PRId64 " to %" PRId64, low, high);
    else if (low > INT64_MIN)
        snprintf(wanted, sizeof wanted, "an integer of at least %" PRId64, low);
    return FIELD_WRONG(value, name, wanted, error);
}

Status field_real(const json_t *value, const char *name, double *result, Error *error) {
    if (json_is_number(value))
        *result = json_number_value(value);
    if (!value || json_is_number(value))
        return STATUS_OK;
    const char *word = json_string_value(value);
    if (word && syntax_non_finite((Span){word, word + strlen(word)}, result))
        return STATUS_OK;
    return FIELD_WRONG(value, name, "a number", error);
}

Status field_positive(const json_t *value, const char *name, double high, double *result,
                      Error *error) {
    if (!value)
        return STATUS_OK;
    *result = json_number_value(value);
    if (*result > 0 && *result <= high)
        return STATUS_OK;
    char wanted[64];
    snprintf(wanted, sizeof wanted, "a number above 0 and at most %g", high);
    return FIELD_WRONG(value, name, wanted, error);
}

Status field_dtype(const json_t *value, const char *name, DType *result, Error *error) {
    if (!value)
        return STATUS_OK;
    *result = json_is_string(value) ? dtype_from_name(json_string_value(value)) : DTYPE_NONE;
    if (*result != DTYPE_NONE)
        return STATUS_OK;
    return FIELD_WRONG(value, name, dtype_set_text(TYPES_ALL).text, error);
}

Status field_choice(const json_t *value, const char *name, const char *const *choices, int *result,
                    Error *error) {
    if (!value)
        return STATUS_OK;
    const char *typed = json_is_string(value) ? json_string_value(value) : "";
    for (int i = 0; choices[i]; i++) {
        if (names_match(choices[i], typed)) {
            *result = i;
            return STATUS_OK;
        }
    }
    ValidNames valid = {.search.typed = typed};
    for (int i = 0; choices[i]; i++)
        field_offer(&valid, choices[i]);
    return INVALID(error, name, "%s must be one of %s; not %s", name, valid.list,
                   describe(value).text);
}

size_t field_list_size(const json_t *value) {
    return json_is_array(value) ? json_array_size(value) : 1;
}

const json_t *field_list_at(const json_t *value, size_t index) {
    return json_is_array(value) ? json_array_get(value, index) : value;
}
