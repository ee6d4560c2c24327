/* The file of keys: on each line a key, then settings like label=ann or disk=10GiB. No error shows
 * any word of it, since any may be a key. */
#pragma once

#include <stdbool.h>

#include "kernels/core/error.h"
#include "server/quota.h"

enum { KEY_LABEL_BYTES = 65 };

typedef struct KeyLine {
    const char *key;
    const char *label; /* NULL for none */
    Quota quota;
    int number; /* of the line; 0 for --api-key */
} KeyLine;

/* The line lasts only for the call. */
typedef Status (*KeyLineReader)(void *context, const KeyLine *line, Error *error);

Status key_file_read(const char *path, KeyLineReader reader, void *context, Error *error);

/* Gives `quota` what it lacks. False if the two differ in something that both have. */
bool key_file_fill_quota(Quota *quota, const Quota *other);
