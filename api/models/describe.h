/* A model's description, as JSON. */
#pragma once

#include "api/models/model.h"

/* The members that /v1/models and /v2/models share, with no braces. */
void describe_model(Text *text, const Model *model);

/* A list of sizes, -1 being free. An unknown rank is written as [-1]. */
void describe_sizes(Text *text, const Declaration *declared);

const char *describe_platform(const Model *model);

/* Entry `index` of a list of inputs or outputs. */
void describe_port(Text *text, int index, const Declaration *declared);
