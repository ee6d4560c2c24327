/* Fills in errors: the library's own, and those that the server sends. */
#include "client/src/failure.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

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

static void copy_member(char *target, size_t size, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    snprintf(target, size, "%s", text ? text : "");
}

tp_status failure_from_reply(Failure *failure, int http_status, const char *body) {
    json_t *reply = json_loads(body, 0, NULL);
    const char *message = json_string_value(json_object_get(reply, "error"));
    if (message)
        failure_set(failure, TP_ERROR_SERVER, "%s", message);
    else
        failure_set(failure, TP_ERROR_SERVER, "HTTP status %d: %.200s", http_status, body);
    failure->http_status = http_status;
    copy_member(failure->code, sizeof failure->code, reply, "code");
    copy_member(failure->field, sizeof failure->field, reply, "field");
    json_decref(reply);
    return TP_ERROR_SERVER;
}
