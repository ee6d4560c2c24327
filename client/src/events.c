/* The server writes each event as a line that names it, a line of JSON, and an empty line. */
#include "client/src/events.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/src/result.h"

enum { HTTP_OK = 200 };

static tp_status hand_over_step(const EventReader *reader, const char *text, Failure *failure) {
    tp_result *step = result_create(REPLY_OUTPUTS);
    tp_status status =
        step ? result_append_text(step, text, strlen(text), failure) : failure_no_memory(failure);
    if (status == TP_OK)
        status = result_finish(step, failure);
    if (status == TP_OK && !reader->on_step(reader->context, result_integer(step, "step"), step))
        status = failure_set(failure, TP_STOPPED, "the caller stopped the loop");
    tp_result_destroy(step);
    return status;
}

/* The line's value if it is that field, else NULL. */
static const char *field_value(const char *line, const char *field) {
    size_t length = strlen(field);
    return strncmp(line, field, length) == 0 ? line + length + (line[length] == ' ') : NULL;
}

static tp_status read_line(EventReader *reader, tp_result *result, Failure *failure) {
    const char *name = field_value(reader->line, "event:");
    const char *data = field_value(reader->line, "data:");
    if (name)
        snprintf(reader->name, sizeof reader->name, "%s", name);
    if (!data)
        return TP_OK;
    if (strcmp(reader->name, "step") == 0)
        return hand_over_step(reader, data, failure);
    if (strcmp(reader->name, "error") == 0)
        return failure_from_reply(failure, HTTP_OK, data);
    if (strcmp(reader->name, "done") != 0)
        return TP_OK;
    reader->is_done = true;
    return result_append_text(result, data, strlen(data), failure);
}

static bool extend_line(EventReader *reader, const char *data, size_t bytes) {
    size_t needed = reader->length + bytes + 1;
    if (needed > reader->capacity) {
        char *line = realloc(reader->line, 2 * needed);
        if (!line)
            return false;
        reader->line = line;
        reader->capacity = 2 * needed;
    }
    memcpy(reader->line + reader->length, data, bytes);
    reader->length += bytes;
    reader->line[reader->length] = '\0';
    return true;
}

tp_status events_receive(EventReader *reader, const char *data, size_t bytes, tp_result *result,
                         Failure *failure) {
    if (!reader->on_step)
        return failure_set(failure, TP_ERROR_ARGUMENT,
                           "the model streams its steps; run it with tp_stream");
    for (const char *end = data + bytes; data < end;) {
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        if (!extend_line(reader, data, (size_t)((newline ? newline : end) - data)))
            return failure_no_memory(failure);
        if (!newline)
            break;
        data = newline + 1;
        reader->length = 0;
        tp_status status = read_line(reader, result, failure);
        if (status != TP_OK)
            return status;
    }
    return TP_OK;
}

void events_destroy(EventReader *reader) {
    free(reader->line);
    *reader = (EventReader){0};
}
