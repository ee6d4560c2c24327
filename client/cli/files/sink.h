/* A file that is being written. A regular file takes its name only once it is whole, so a failure
 * leaves what was there. These quit on a failure. */
#pragma once

#include <stdio.h>

#include "kernels/core/text.h"

typedef struct Sink {
    FILE *stream;
    const char *path; /* as the user gave it; "-" is standard output */
    const char
        *final; /* the name to take, and the one until then; NULL if it is written in place */
    const char *draft;
    Text pending; /* for the caller to fill, and sink_drain to write */
} Sink;

/* "-" for a path like /dev/stdout, so that nothing else is printed there; else the path. */
const char *sink_name(const char *path);

/* Finds out early, before a long run, if the file could not be made. */
void sink_check(const char *path);

/* With `follows_links`, a link's target is replaced; otherwise whatever has that name is. */
Sink sink_open(const char *path, bool follows_links);

/* Writes what is pending, if that is much. */
void sink_drain(Sink *sink);

/* Writes what is pending, and then these bytes. */
void sink_write(Sink *sink, const void *data, size_t bytes);

void sink_close(Sink *sink);
