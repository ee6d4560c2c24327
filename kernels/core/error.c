#include "kernels/core/error.h"

#include <stdio.h>
#include <string.h>

/* Formats into `target`. Where the text does not fit, no half of a UTF-8 character is left. */
PRINTF_LIKE(3, 0)
static void format_whole(char *target, size_t size, const char *format, va_list arguments) {
    int wanted = vsnprintf(target, size, format, arguments);
    if (wanted < 0 || (size_t)wanted < size)
        return;
    size_t end = size - 1;
    while (end > 0 && ((unsigned char)target[end - 1] & 0xC0) == 0x80)
        end--;
    if (end > 0 && (unsigned char)target[end - 1] >= 0xC0)
        end--;
    target[end] = '\0';
}

/* Each of these formats into a copy first, since an argument may be the error's own text. */

void error_vformat(Error *error, Status status, const char *format, va_list arguments) {
    char message[sizeof error->message];
    format_whole(message, sizeof message, format, arguments);
    memcpy(error->message, message, strlen(message) + 1);
    error->status = status;
    error->field[0] = '\0';
}

void error_format(Error *error, Status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_vformat(error, status, format, arguments);
    va_end(arguments);
}

void error_locate(Error *error, const char *format, ...) {
    char field[sizeof error->field];
    va_list arguments;
    va_start(arguments, format);
    format_whole(field, sizeof field, format, arguments);
    va_end(arguments);
    memcpy(error->field, field, strlen(field) + 1);
}

void error_prefix(Error *error, const char *format, ...) {
    Error joined;
    va_list arguments;
    va_start(arguments, format);
    error_vformat(&joined, error->status, format, arguments);
    va_end(arguments);
    error_format(&joined, error->status, "%s%s", joined.message, error->message);
    memcpy(error->message, joined.message, strlen(joined.message) + 1);
}

const char *status_name(Status status) {
    static const char *const names[] = {
        [STATUS_OK] = "ok",
        [STATUS_INVALID_ARGUMENT] = "invalid_argument",
        [STATUS_UNSUPPORTED] = "unsupported",
        [STATUS_UNAUTHENTICATED] = "unauthenticated",
        [STATUS_FORBIDDEN] = "forbidden",
        [STATUS_NOT_FOUND] = "not_found",
        [STATUS_METHOD_NOT_ALLOWED] = "method_not_allowed",
        [STATUS_CONFLICT] = "conflict",
        [STATUS_TOO_LARGE] = "too_large",
        [STATUS_BUSY] = "busy",
        [STATUS_UNAVAILABLE] = "unavailable",
        [STATUS_DEADLINE_EXCEEDED] = "deadline_exceeded",
        [STATUS_OUT_OF_MEMORY] = "out_of_memory",
        [STATUS_INTERNAL] = "internal",
    };
    return names[status];
}
