/* Writing JSON straight into a Text, with no tree. */
#pragma once

#include <stdint.h>

#include "kernels/core/text.h"

/* Quotes and escapes. Bytes that are not UTF-8 become U+FFFD. */
void json_write_string(Text *text, const char *string);
void json_write_bytes(Text *text, const char *bytes, size_t length);

/* As a string, quoted and padded. */
void json_write_base64(Text *text, const void *bytes, size_t length);

void json_write_integer(Text *text, int64_t number);

/* The comma before entry `index` of a list, unless that is the first. */
void json_write_separator(Text *text, int64_t index);
