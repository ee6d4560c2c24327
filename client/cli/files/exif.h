/* How a camera was held, as a picture's file tells it. */
#pragma once

#include "client/cli/files/read.h"

/* What makes the stored pixels upright: first the transposition, and then the flips. */
typedef struct Turn {
    bool transposes, flips_rows, flips_columns;
} Turn;

/* Of a JPEG or PNG file. It does nothing if the EXIF data is absent or damaged. */
Turn exif_turn(File file);
