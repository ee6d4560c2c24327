/* UTF-8, one character at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UTF8_MAX_BYTES = 4 };

static inline bool utf8_is_character(uint32_t code) {
    return code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
}

/* Reads the character that starts `length` > 0 bytes. Returns its size, or 0 if it is malformed. */
static inline int utf8_decode(const char *bytes, size_t length, uint32_t *code) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)bytes;
    *code = at[0];
    if (at[0] < 0x80)
        return 1;
    int size = at[0] >= 0xF0 ? 4 : at[0] >= 0xE0 ? 3 : 2;
    if (at[0] < 0xC0 || at[0] >= 0xF8 || (size_t)size > length)
        return 0;
    *code &= 0x7FU >> size;
    for (int i = 1; i < size; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3FU);
    }
    return *code >= least[size] && utf8_is_character(*code) ? size : 0;
}

/* Writes a code that passes utf8_is_character, and returns its size. */
static inline int utf8_encode(uint32_t code, char *bytes) {
    static const unsigned char first[] = {0, 0, 0xC0, 0xE0, 0xF0};
    int size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (int i = size - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)(first[size] | code);
    return size;
}
