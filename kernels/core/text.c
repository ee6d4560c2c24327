#include "kernels/core/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kernels/core/util.h"

enum { FIRST_CAPACITY = 1000 }; /* within malloc's per-thread cache */

static char *reallocate(Text *text, size_t capacity) {
    if (!text->is_borrowed)
        return realloc(text->data, capacity);
    char *own = malloc(capacity);
    if (!own)
        return NULL;
    memcpy(own, text->data, text->length);
    madvise(text->data, text->capacity, MADV_DONTNEED);
    text->is_borrowed = false;
    return own;
}

char *text_grow(Text *text, size_t length) {
    if (text->failed || length >= SIZE_MAX / 2 - text->length) {
        text->failed = true;
        return NULL;
    }
    size_t needed = text->length + length + 1;
    if (needed > text->capacity) {
        size_t capacity = max_size(max_size(needed, FIRST_CAPACITY), text->capacity * 2);
        char *grown = reallocate(text, capacity);
        if (!grown) {
            text->failed = true;
            return NULL;
        }
        grown[text->length] = '\0';
        text->data = grown;
        text->capacity = capacity;
    }
    return text->data + text->length;
}

void text_vprintf(Text *text, const char *format, va_list arguments) {
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    char *end = length < 0 ? NULL : text_reserve(text, (size_t)length);
    if (!end) {
        text->failed = true;
        return;
    }
    vsnprintf(end, (size_t)length + 1, format, arguments);
    text->length += (size_t)length;
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_borrow(Text *text, void *pages, size_t bytes) {
    Text moved = {pages, text->length, bytes, text->failed, true};
    memcpy(pages, text_string(text), text->length);
    moved.data[moved.length] = '\0';
    text_destroy(text);
    *text = moved;
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

void text_destroy(Text *text) {
    if (!text->is_borrowed)
        free(text->data);
    *text = (Text){0};
}
