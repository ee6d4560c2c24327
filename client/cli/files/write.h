/* Tensors from the server, in each format. These quit on a failure. */
#pragma once

#include <tensorpost.h>

#include "client/cli/files/sink.h"

typedef struct Tensors {
    size_t count;
    const tp_tensor **items;
} Tensors;

typedef struct FileFormat {
    const char *name; /* also its extension */
    bool holds_several, is_text;
    void (*write)(Sink *sink, Tensors tensors);
} FileFormat;

/* NULL if there is none such. */
const FileFormat *format_named(const char *name);

/* The members of a tensor's JSON object, without the braces. */
void write_json_head(Text *text, const tp_tensor *tensor);
void write_json_data(Sink *sink, const tp_tensor *tensor);
