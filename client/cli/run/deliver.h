/* Where results go: to files, to the server's store, or to the screen. These quit on a failure. */
#pragma once

#include "client/cli/files/write.h"
#include "client/cli/run/target.h"

typedef struct Place {
    const char *output; /* NULL: every output that has no place of its own */
    const char *path;   /* a file, a folder that ends with '/', "-" or "@name" */
    const FileFormat *format;
    int index; /* of the output in the reply, if the request was made here; else -1 */
} Place;

typedef struct Places {
    int count;
    Place *items;
    bool takes_stdout;
} Places;

/* From the options. Finds out now whether the files can be made. */
Places places_read(bool can_store);

/* Asks for the outputs that the options name. */
void places_ask(Places *places, const Target *target);

Tensors tensors_of(const tp_result *result);

/* Writes and shows the tensors, and then the report of `result`, which may be NULL. */
void deliver(const Places *places, Tensors tensors, const tp_result *result);

/* One step of a stream, as a line. */
void deliver_step(int64_t step, const tp_result *outputs);
