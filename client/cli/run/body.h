/* A request's body, as curl would send it, among the inputs of a run. These quit on a failure. */
#pragma once

#include "client/cli/run/target.h"

/* What a file or a word holds, if that is a request; else NULL. */
json_t *body_read(const char *word);

/* Each has the name of its port as its key. */
Inputs body_inputs(const Target *target, const json_t *body);

/* Gives the request all but the body's inputs and attributes. */
void body_configure(const Target *target, const json_t *body);
