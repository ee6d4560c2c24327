/* UTF-16, as Windows programs save text. It is converted here because iconv needs modules that a
 * bundle or a slim image lacks. */
#pragma once

#include "kernels/core/text.h"

/* By a byte-order mark, or else by a first character that is ASCII, of which one byte is zero. */
bool utf16_detect(const char *data, size_t bytes);

/* Appends such text as UTF-8, without its mark. */
Status utf16_convert(const char *data, size_t bytes, Text *converted, Error *error);
