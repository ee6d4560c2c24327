/* Statuses and errors. A fallible function returns a Status and, unless that is STATUS_OK, has
 * filled the caller's Error with words that a user can act on. */
#pragma once

#include <stdarg.h>

typedef enum Status {
    STATUS_OK = 0,
    STATUS_INVALID_ARGUMENT,
    STATUS_UNSUPPORTED,
    STATUS_UNAUTHENTICATED,
    STATUS_FORBIDDEN,
    STATUS_NOT_FOUND,
    STATUS_METHOD_NOT_ALLOWED,
    STATUS_CONFLICT,
    STATUS_TOO_LARGE,
    STATUS_BUSY,
    STATUS_UNAVAILABLE,
    STATUS_DEADLINE_EXCEEDED,
    STATUS_OUT_OF_MEMORY,
    STATUS_INTERNAL,
} Status;

typedef struct Error {
    Status status;
    char field[160];   /* where in the request, like "inputs.W"; empty when nowhere */
    char message[640]; /* what is wrong and what would be right; cut at a whole UTF-8 character */
} Error;

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Sets the status and the message, and clears the field. */
void error_format(Error *error, Status status, const char *format, ...) PRINTF_LIKE(3, 4);
void error_vformat(Error *error, Status status, const char *format, va_list arguments)
    PRINTF_LIKE(3, 0);

/* Replaces the field. */
void error_locate(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts text in front of the message. */
void error_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* The interface's name for a status, like "invalid_argument". */
const char *status_name(Status status);

/* These fill the error and yield the status: `return FAIL(error, STATUS_BUSY, "...")`. They are
 * macros so that static analysis sees which status comes back. */
#define FAIL(error, status, ...) (error_format(error, status, __VA_ARGS__), (status))
#define FAIL_AT(error, status, field, ...) \
    (error_format(error, status, __VA_ARGS__), error_locate(error, "%s", field), (status))
#define INVALID(error, field, ...) FAIL_AT(error, STATUS_INVALID_ARGUMENT, field, __VA_ARGS__)
#define FAIL_NO_MEMORY(error)         \
    FAIL(error, STATUS_OUT_OF_MEMORY, \
         "the server is out of host memory; send less at once, or give it more")

/* Returns from the calling function when `call` fails. */
#define TRY(call)                \
    do {                         \
        Status tried_ = (call);  \
        if (tried_ != STATUS_OK) \
            return tried_;       \
    } while (0)
