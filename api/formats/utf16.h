/* UTF-16 and UTF-32, as Windows programs save text. They are converted here because iconv needs
 * modules that a bundle or a slim image lacks. */
#pragma once

#include "kernels/core/error.h"
#include "kernels/core/text.h"

/* By a byte-order mark, or else by the zero bytes of a first character that is ASCII. */
bool utf16_detect(const char *data, size_t bytes);

/* Of such text: "utf-16" or "utf-32". */
const char *utf16_encoding(const char *data, size_t bytes);

/* Appends it as UTF-8, without the mark. */
Status utf16_convert(const char *data, size_t bytes, Text *converted, Error *error);
