/* Parsing JSON with jansson, safely when memory is short, and stepping over strings unparsed. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "kernels/core/error.h"

/* As json_loadb. When memory is short it gives NULL, and json_tree_lacked_memory says so. */
json_t *json_tree_parse(const char *text, size_t length, size_t flags, json_error_t *failure);

/* Whether that is why this thread's last parse failed. */
bool json_tree_lacked_memory(void);

/* For text that need not be JSON: `root` is then NULL. It fails only when memory is short. */
Status json_tree_try(const char *text, size_t length, size_t flags, json_t **root, Error *error);

/* Just past the string that opens at `at`; NULL when it never closes. */
const char *json_skip_string(const char *at, const char *end);
