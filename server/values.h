/* Values as people write them in flags, files and headers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Like "512MiB", and above zero. */
bool value_read_size(const char *text, size_t *size);

/* From 1 to `most`. */
bool value_read_count(const char *text, size_t most, size_t *count);

/* Whether it has 1 to `longest` characters, each a letter, a digit or one of `marks`. */
bool value_is_word(const char *text, size_t longest, const char *marks);

/* For the name of a replica, and a key's label. */
#define NAME_MARKS "._-@"
