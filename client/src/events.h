/* Reads a reply of server-sent events as it arrives. */
#pragma once

#include "client/src/message.h"

/* Start from {0}, with the first two fields set. */
typedef struct EventReader {
    tp_step_handler on_step;
    void *context;
    char *line; /* what has come of the next one */
    size_t length;
    size_t capacity;
    char name[8]; /* of the event that it belongs to */
    bool is_done;
} EventReader;

/* Hands each step to `on_step`, and puts the last event's text into `result`. */
tp_status events_receive(EventReader *reader, const char *data, size_t bytes, tp_result *result,
                         Failure *failure);

void events_destroy(EventReader *reader);
