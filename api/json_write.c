/* Writing JSON straight into a Text, with no tree. */
#include "api/json_write.h"

#include <string.h>

#include "api/formats/chars.h"
#include "kernels/core/utf8.h"

static bool is_plain(unsigned char c) {
    return c >= 0x20 && c < 0x7F && c != '"' && c != '\\';
}

/* Writes one character that is not plain, and returns how many bytes it had. */
static size_t write_special(Text *text, const unsigned char *at, size_t left) {
    uint32_t code;
    size_t length = (size_t)utf8_decode((const char *)at, left, &code);
    if (length > 1) {
        text_append(text, at, length);
        return length;
    }
    if (*at == '"' || *at == '\\')
        text_append(text, (const char[]){'\\', (char)*at}, 2);
    else
        text_printf(text, "\\u%04x", *at < 0x80 ? *at : 0xFFFD);
    return 1;
}

void json_write_bytes(Text *text, const char *bytes, size_t length) {
    const unsigned char *at = (const unsigned char *)bytes;
    const unsigned char *end = at + length;
    text_append(text, "\"", 1);
    while (at < end) {
        const unsigned char *start = at;
        while (at < end && is_plain(*at))
            at++;
        text_append(text, start, (size_t)(at - start));
        if (at < end)
            at += write_special(text, at, (size_t)(end - at));
    }
    text_append(text, "\"", 1);
}

void json_write_string(Text *text, const char *string) {
    json_write_bytes(text, string, strlen(string));
}

void json_write_base64(Text *text, const void *bytes, size_t length) {
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const unsigned char *source = bytes;
    text_add(text, "\"");
    char *end = text_reserve(text, (length + 2) / 3 * 4);
    for (size_t at = 0; end && at < length; at += 3, text->length += 4) {
        size_t left = length - at;
        unsigned bits = (unsigned)source[at] << 16 | (left > 1 ? source[at + 1] << 8 : 0) |
                        (left > 2 ? source[at + 2] : 0);
        for (size_t digit = 0; digit < 4; digit++)
            *end++ = (char)(digit <= left ? DIGITS[bits >> (18 - 6 * digit) & 63] : '=');
    }
    text_add(text, "\"");
}

void json_write_integer(Text *text, int64_t number) {
    char digits[CHARS_MAX];
    text_append(text, digits, (size_t)(chars_print_signed(digits, number) - digits));
}

void json_write_separator(Text *text, int64_t index) {
    if (index > 0)
        text_append(text, ",", 1);
}
