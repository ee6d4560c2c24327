/* Base64, in which events carry a tensor's raw bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* False unless `text` is the padded encoding of exactly that many bytes. */
bool base64_decode(const char *text, unsigned char *target, size_t bytes);
