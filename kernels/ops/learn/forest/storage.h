/* Writes a `forest` tensor, and checks one before it is trusted. */
#pragma once

#include "kernels/ops/learn/forest/forest.h"

/* Makes the output at `port`. The header has all that a harvest does not tell. `labels` is in host
 * or device memory. */
Status forest_write(Procedure *procedure, const ForestDevice *device, int port, ForestHeader header,
                    const Harvest *harvest, const void *labels);

/* Opens the input at `port`, whatever its bytes, unless they are no sound forest. Text labels are
 * left for text_labels_decode to check. */
Status forest_open(Procedure *procedure, const ForestDevice *device, int port, Forest *forest);

#define FOREST_DAMAGED(error, format, ...)                             \
    INVALID(error, "inputs.forest",                                    \
            "the forest is damaged: " format "; pass the tensor of a " \
            "fit as it came",                                          \
            __VA_ARGS__)
