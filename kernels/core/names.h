/* Names as people type them: matching without regard to case or underscores, and finding the valid
 * name nearest to a wrong one. */
#pragma once

#include <stdbool.h>

bool names_match(const char *a, const char *b);

/* Whether `name` matches a word of the space-separated list, which may be NULL. */
bool names_match_any(const char *list, const char *name);

/* Start from {.typed = name}, offer every valid name, then read `nearest`. */
typedef struct NameSearch {
    const char *typed;
    const char *nearest; /* NULL until one is offered */
    int distance;        /* edits between the two */
} NameSearch;

void names_offer(NameSearch *search, const char *valid);
