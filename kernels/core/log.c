#include "kernels/core/log.h"

#include <stdio.h>
#include <time.h>

enum { MESSAGE_BYTES = 1024, ESCAPE_BYTES = 4 };

PRINTF_LIKE(2, 0)
static void write_line(const char *level, const char *format, va_list arguments) {
    char message[MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, arguments);

    char line[MESSAGE_BYTES * ESCAPE_BYTES + 64];
    time_t now = time(NULL);
    struct tm calendar;
    size_t length = strftime(line, sizeof line, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &calendar));
    length += (size_t)snprintf(line + length, sizeof line - length, " %s ", level);
    for (const char *at = message; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < 0x20 || byte == 0x7F)
            length += (size_t)snprintf(line + length, sizeof line - length, "\\x%02x", byte);
        else
            line[length++] = *at;
    }
    line[length++] = '\n';
    fwrite(line, 1, length, stderr);
}

#define DEFINE_LEVEL(function, level)         \
    void function(const char *format, ...) {  \
        va_list arguments;                    \
        va_start(arguments, format);          \
        write_line(level, format, arguments); \
        va_end(arguments);                    \
    }

DEFINE_LEVEL(log_info, "info")
DEFINE_LEVEL(log_warning, "warning")
DEFINE_LEVEL(log_error, "error")
