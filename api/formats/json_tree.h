/* Parsing JSON with jansson, safely when memory is short. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* As json_loadb. When memory is short it gives NULL, and json_tree_lacked_memory says so. */
json_t *json_tree_parse(const char *text, size_t length, size_t flags, json_error_t *failure);

/* Whether that is why this thread's last parse failed. */
bool json_tree_lacked_memory(void);
