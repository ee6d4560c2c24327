/* Reads the report of a reply. */
#pragma once

#include <jansson.h>

#include "client/src/arena.h"
#include "tensorpost.h"

/* It lives in `arena` and points into `json`. NULL when memory runs out. */
const tp_report *report_read(const json_t *json, Arena *arena);
