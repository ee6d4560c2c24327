/* A caller's JSON, with its numbers kept as they were written. */
#pragma once

#include <jansson.h>

#include "client/src/failure.h"

/* NULL after a failure, which says what is wrong and where. */
json_t *verbatim_parse(const char *text, Failure *failure);

/* The value of a number, parsed here or made by jansson; 0 for anything else. */
double verbatim_number(const json_t *value);

/* Puts the numbers back into what jansson has dumped, and returns the new length. */
size_t verbatim_restore(char *text, size_t length);
