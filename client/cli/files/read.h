/* Whole files, read once and kept until the process ends. These quit on a failure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct File {
    const char *name; /* for messages */
    const char *data; /* a NUL follows it */
    size_t bytes;
} File;

/* "-" is standard input. */
File file_read(const char *path);

/* Its text in UTF-8, without a byte-order mark. */
const char *file_text(File file);

bool file_exists(const char *path);

/* In any case. `extension` is like ".npy". */
bool path_ends_with(const char *path, const char *extension);
