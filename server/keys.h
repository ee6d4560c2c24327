/* API keys. Only their digests are kept. Read-only once loaded. */
#pragma once

#include "kernels/core/error.h"

/* Start from {0}, which lets everyone in. */
typedef struct Keys {
    int count;
    struct Key *keys;
} Keys;

/* Takes a key and the path of a file of keys; either may be NULL. Overwrites `key`, so that the
 * list of processes no longer shows it. */
Status keys_load(Keys *keys, char *key, const char *path, Error *error);
void keys_destroy(Keys *keys);

/* Gives the store's owner for the value of an Authorization header, which may be NULL. */
Status keys_authenticate(const Keys *keys, const char *authorization, const char **owner,
                         Error *error);
