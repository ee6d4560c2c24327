/* The log: one line an event on standard error, from any thread. Control characters are escaped,
 * so a user's text cannot forge a line. */
#pragma once

#include "kernels/core/error.h"

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);
