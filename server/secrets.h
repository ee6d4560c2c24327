/* Finds keys inside other text, so that no reply or log repeats one. It keeps only fingerprints. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/core/error.h"

/* Start from {0}. Any number of threads may search while none adds. */
typedef struct Secrets {
    uint64_t base;
    int count;
    uint64_t *fingerprints; /* sorted */
    int window_count;
    struct Window *windows; /* one for each length of secret */
} Secrets;

/* A secret of fewer than 8 characters is left out: it would be found in ordinary words. */
Status secrets_add(Secrets *secrets, const char *secret, Error *error);
void secrets_destroy(Secrets *secrets);

/* Whether one is in `text`, as it is or as a URL spells it. NULL is fine. */
bool secrets_find(const Secrets *secrets, const char *text);
