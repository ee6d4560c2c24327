/* Writing JSON straight into a Text, with no tree. */
#include "api/json_write.h"

#include <string.h>

#include "api/json/chars.h"

/* The length of the well-formed UTF-8 character of two or more bytes at `at`; 0 if there is none.
 */
static size_t character_length(const unsigned char *at, size_t left) {
    static const uint32_t SMALLEST[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (at[0] < 0xC0 || at[0] > 0xF4)
        return 0;
    size_t length = 2 + (at[0] >= 0xE0) + (at[0] >= 0xF0);
    if (length > left)
        return 0;
    uint32_t code = at[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3FU);
    }
    bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < SMALLEST[length] || code > 0x10FFFF || is_surrogate ? 0 : length;
}

static bool is_plain(unsigned char c) {
    return c >= 0x20 && c < 0x7F && c != '"' && c != '\\';
}

/* Writes one character that is not plain, and returns how many bytes it had. */
static size_t write_special(Text *text, const unsigned char *at, size_t left) {
    size_t length = character_length(at, left);
    if (length > 0) {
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

void json_write_integer(Text *text, int64_t number) {
    char digits[CHARS_MAX];
    text_append(text, digits, (size_t)(chars_print_signed(digits, number) - digits));
}

void json_write_separator(Text *text, int64_t index) {
    if (index > 0)
        text_append(text, ",", 1);
}
