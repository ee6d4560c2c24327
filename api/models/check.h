/* Finds what is wrong with a new model whatever its inputs are. It works out only what holds for
 * every run, and whatever it cannot know passes. It never reads a weight. */
#pragma once

#include "api/models/model.h"

/* The error names the node or the output. */
Status check_model(const Model *model, Error *error);
