/* The log: one line an event on standard error, as text or JSON, from any thread. Whatever could
 * end or disguise a line is escaped, so a user's text cannot forge one. */
#pragma once

#include <stdbool.h>

#include "kernels/core/error.h"

typedef enum LogLevel {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
} LogLevel;

typedef enum LogFormat { LOG_FORMAT_TEXT, LOG_FORMAT_JSON } LogFormat;

/* Before any thread logs. The default is text, from LOG_LEVEL_INFO up. */
void log_configure(LogFormat format, LogLevel least);

void log_debug(const char *format, ...) PRINTF_LIKE(1, 2);
void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* Its value is `number` if it is a number, else `text`. One whose text is NULL is left out. */
typedef struct LogField {
    const char *name;
    const char *text;
    bool is_number;
    long long number;
} LogField;

#define LOG_NUMBER(name, value) \
    { name, NULL, true, (long long)(value) }

void log_event(LogLevel level, const char *message, const LogField *fields, int count);
