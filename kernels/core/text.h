/* A growing string of bytes. Start from {0}. A failed allocation sticks in `failed` and makes later
 * calls do nothing, so a writer checks once, at its end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "kernels/core/error.h"

typedef struct Text {
    char *data; /* NUL-terminated after any append; NULL while nothing is written */
    size_t length;
    size_t capacity;
    bool failed;
    bool is_borrowed; /* else the data is from malloc */
} Text;

void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_vprintf(Text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* The slow part of text_reserve. */
char *text_grow(Text *text, size_t length);

/* Room for `length` bytes and a NUL at the end, or NULL. The caller advances text->length. */
static inline char *text_reserve(Text *text, size_t length) {
    bool has_room = !text->failed && length < text->capacity - text->length;
    return has_room ? text->data + text->length : text_grow(text, length);
}

/* These are inline since a reply is mostly short literals, whose lengths then fold. */
static inline void text_append(Text *text, const void *bytes, size_t length) {
    char *end = text_reserve(text, length);
    if (!end)
        return;
    if (length > 0)
        memcpy(end, bytes, length);
    end[length] = '\0';
    text->length += length;
}

static inline void text_add(Text *text, const char *string) {
    text_append(text, string, strlen(string));
}

/* Moves the text into mapped pages that outlive it, and have room for it. Should it outgrow them,
 * it goes back to malloc's memory, and has the kernel take back what it had touched. */
void text_borrow(Text *text, void *pages, size_t bytes);

/* The string so far; "" when there is none. */
const char *text_string(const Text *text);

void text_destroy(Text *text);
