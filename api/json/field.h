/* Reading the envelope's objects and values, with errors that name the field and what would be
 * right. A field's path grows as its error returns, so success formats nothing. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "kernels/core/dtype.h"
#include "kernels/core/error.h"
#include "kernels/core/names.h"

/* Puts a path in front of the error's field. */
void field_nest(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* TRY, for a call whose fields lie within the given path. */
#define TRY_WITHIN(call, error, ...)        \
    do {                                    \
        Status nested_ = (call);            \
        if (nested_ != STATUS_OK) {         \
            field_nest(error, __VA_ARGS__); \
            return nested_;                 \
        }                                   \
    } while (0)

/* Gathers the names that would have been right. Start from {.search.typed = name}. */
typedef struct ValidNames {
    NameSearch search;
    int count;
    char list[320];
    bool list_is_full;
} ValidNames;

void field_offer(ValidNames *valid, const char *name);

/* Words "<owner> has no <kind> ...", with the nearest valid name and the others. */
void field_explain_unknown(const ValidNames *valid, const char *owner, const char *kind,
                           Error *error);

#define FIELD_UNKNOWN(valid, owner, kind, error) \
    (field_explain_unknown(valid, owner, kind, error), STATUS_INVALID_ARGUMENT)

/* Words "<name> must be <wanted>, not <value>". A NULL value is a missing one. */
void field_explain_wrong(const json_t *value, const char *name, const char *wanted, Error *error);

#define FIELD_WRONG(value, name, wanted, error) \
    (field_explain_wrong(value, name, wanted, error), STATUS_INVALID_ARGUMENT)

typedef struct Member {
    const char *name;
    const char *aliases; /* space-separated */
} Member;

/* Sets values[i] to the object's members[i], or to NULL when that is absent or null. Refuses any
 * other key, and one given twice. `owner` says what the object is, like "a node". At most 64. */
Status field_members(json_t *object, const char *owner, const Member *members, int count,
                     json_t **values, Error *error);

/* Each leaves `result` alone when `value` is NULL. */
Status field_string(const json_t *value, const char *name, const char **result, Error *error);
Status field_flag(const json_t *value, const char *name, bool *result, Error *error);
Status field_integer(const json_t *value, const char *name, int64_t low, int64_t high,
                     int64_t *result, Error *error);
Status field_real(const json_t *value, const char *name, double *result, Error *error);
Status field_positive(const json_t *value, const char *name, double high, double *result,
                      Error *error);
Status field_dtype(const json_t *value, const char *name, DType *result, Error *error);

/* The index of one of the NULL-terminated `choices`. */
Status field_choice(const json_t *value, const char *name, const char *const *choices, int *result,
                    Error *error);

/* For lists where one value stands for a list of one. */
size_t field_list_size(const json_t *value);
const json_t *field_list_at(const json_t *value, size_t index);
