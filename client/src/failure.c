/* Fills in errors: the library's own, and those that the server sends. */
#include "client/src/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

tp_status failure_set(Failure *failure, tp_status status, const char *format, ...) {
    *failure = (Failure){.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->message, sizeof failure->message, format, arguments);
    va_end(arguments);
    return status;
}

tp_status failure_no_memory(Failure *failure) {
    return failure_set(failure, TP_ERROR_MEMORY, "the client is out of memory");
}

tp_status failure_from_value(Failure *failure, int http_status, const Value *reply) {
    failure_set(failure, TP_ERROR_SERVER, "%s", value_text(value_member(reply, "error"), ""));
    failure->http_status = http_status;
    snprintf(failure->code, sizeof failure->code, "%s",
             value_text(value_member(reply, "code"), ""));
    snprintf(failure->field, sizeof failure->field, "%s",
             value_text(value_member(reply, "field"), ""));
    return TP_ERROR_SERVER;
}

tp_status failure_from_reply(Failure *failure, int http_status, const char *body) {
    Arena arena = {0};
    size_t fault;
    failure_from_value(failure, http_status, value_parse(body, strlen(body), &arena, &fault));
    arena_destroy(&arena);
    if (!*failure->message)
        snprintf(failure->message, sizeof failure->message, "HTTP status %d: %.200s", http_status,
                 body);
    return TP_ERROR_SERVER;
}
