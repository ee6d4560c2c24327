/* Reads the report of a reply. */
#pragma once

#include "client/src/value.h"
#include "tensorpost.h"

/* It lives in `arena` and points into `json`. NULL when memory runs out. */
const tp_report *report_read(const Value *json, Arena *arena);
