/* A line is built on the stack, so that a lack of memory can be logged, and is written whole. */
#include "kernels/core/log.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "kernels/core/utf8.h"

enum {
    MESSAGE_BYTES = 1024,
    LINE_BYTES = 8192,
    FRAME_BYTES = 1024, /* of a line are kept for names, numbers and punctuation */
};

static const char *const LEVEL_NAMES[] = {"debug", "info", "warning", "error"};

static bool is_json;
static LogLevel least_level = LOG_LEVEL_INFO;

typedef struct Line {
    size_t length;
    char text[LINE_BYTES];
} Line;

void log_configure(LogFormat format, LogLevel least) {
    is_json = format == LOG_FORMAT_JSON;
    least_level = least;
}

PRINTF_LIKE(2, 3)
static void add(Line *line, const char *format, ...) {
    size_t room = sizeof line->text - line->length;
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(line->text + line->length, room, format, arguments);
    va_end(arguments);
    line->length += length < room ? length : room - 1;
}

/* Controls, the other line breaks of Unicode, and what reverses the direction of text. */
static bool is_unprintable(uint32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void add_escaped(Line *line, const char *text, bool quoted) {
    const char *end = text + strlen(text);
    while (text < end && line->length < LINE_BYTES - FRAME_BYTES) {
        uint32_t code;
        int size = utf8_decode(text, (size_t)(end - text), &code);
        if (size == 0 && is_json)
            add(line, "\\ufffd");
        else if (size == 0 || (size == 1 && is_unprintable(code) && !is_json))
            add(line, "\\x%02x", (unsigned char)*text);
        else if (is_unprintable(code))
            add(line, "\\u%04x", code);
        else
            add(line, "%s%.*s", quoted && (code == '"' || code == '\\') ? "\\" : "", size, text);
        text += size ? size : 1;
    }
}

static bool needs_quotes(const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at <= ' ' || *at >= 0x7F || strchr("\"\\=", *at))
            return true;
    }
    return text[0] == '\0';
}

static void add_field(Line *line, const LogField *field) {
    if (!field->is_number && !field->text)
        return;
    add(line, is_json ? ",\"%s\":" : " %s=", field->name);
    if (field->is_number) {
        add(line, "%lld", field->number);
        return;
    }
    const char *quote = is_json || needs_quotes(field->text) ? "\"" : "";
    add(line, "%s", quote);
    add_escaped(line, field->text, true);
    add(line, "%s", quote);
}

static void add_time(Line *line) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct tm calendar;
    char seconds[32];
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &calendar));
    add(line, "%s.%03ldZ", seconds, now.tv_nsec / 1000000);
}

void log_event(LogLevel level, const char *message, const LogField *fields, int count) {
    if (level < least_level)
        return;
    Line line = {0};
    add(&line, "%s", is_json ? "{\"time\":\"" : "");
    add_time(&line);
    add(&line, is_json ? "\",\"level\":\"%s\",\"message\":\"" : " %s ", LEVEL_NAMES[level]);
    add_escaped(&line, message, is_json);
    add(&line, "%s", is_json ? "\"" : "");
    for (int i = 0; i < count; i++)
        add_field(&line, &fields[i]);
    add(&line, "%s\n", is_json ? "}" : "");
    fwrite(line.text, 1, line.length, stderr);
}

#define DEFINE_LEVEL(function, level)                          \
    void function(const char *format, ...) {                   \
        char message[MESSAGE_BYTES];                           \
        va_list arguments;                                     \
        va_start(arguments, format);                           \
        vsnprintf(message, sizeof message, format, arguments); \
        va_end(arguments);                                     \
        log_event(level, message, NULL, 0);                    \
    }

DEFINE_LEVEL(log_debug, LOG_LEVEL_DEBUG)
DEFINE_LEVEL(log_info, LOG_LEVEL_INFO)
DEFINE_LEVEL(log_warning, LOG_LEVEL_WARNING)
DEFINE_LEVEL(log_error, LOG_LEVEL_ERROR)
