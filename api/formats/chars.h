/* The C++ library's from_chars and to_chars, for C. They are exact, ignore the locale, and are many
 * times faster than strtod and printf. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most that one printed number takes. */
enum { CHARS_MAX = 32 };

/* Read the number at `at` and return its end, or NULL when there is none. One too small for the
 * type is zero and one too large is infinite, with its sign. A delimiter must follow it. */
const char *chars_read_float(const char *at, const char *end, float *value);
const char *chars_read_double(const char *at, const char *end, double *value);

/* Print at `at`, with no NUL, and return the end. Floats must be finite, and get the fewest digits
 * that read back the same. */
char *chars_print_float(char *at, float value);
char *chars_print_double(char *at, double value);
char *chars_print_signed(char *at, int64_t value);
char *chars_print_unsigned(char *at, uint64_t value);

#ifdef __cplusplus
}
#endif
