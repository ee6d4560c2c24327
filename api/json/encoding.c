/* Bodies as editors and shells save them. UTF-16 is converted here because iconv needs modules that
 * a bundle or a slim image lacks. */
#include "api/json/encoding.h"

#include <stdint.h>
#include <string.h>

static bool skip_mark(Span *text, const char *mark) {
    size_t length = strlen(mark);
    if ((size_t)(text->end - text->start) < length || memcmp(text->start, mark, length) != 0)
        return false;
    text->start += length;
    return true;
}

static uint32_t unit_at(const char *at, bool big_endian) {
    const unsigned char *bytes = (const unsigned char *)at;
    return (uint32_t)bytes[big_endian ? 0 : 1] << 8 | bytes[big_endian ? 1 : 0];
}

static void append_utf8(Text *text, uint32_t code) {
    static const unsigned char LEADS[] = {0x00, 0xC0, 0xE0, 0xF0};
    int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    unsigned char bytes[4];
    for (int i = tail; i > 0; i--, code >>= 6)
        bytes[i] = 0x80 | (code & 0x3F);
    bytes[0] = (unsigned char)(LEADS[tail] | code);
    text_append(text, bytes, (size_t)tail + 1);
}

static Status convert_utf16(Span *text, bool big_endian, Text *converted, Error *error) {
    if ((text->end - text->start) % 2 != 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the body starts like UTF-16 but has an odd length; send JSON in UTF-8");
    for (const char *at = text->start; at < text->end; at += 2) {
        uint32_t code = unit_at(at, big_endian);
        uint32_t next = at + 2 < text->end ? unit_at(at + 2, big_endian) : 0;
        if ((code & 0xFC00) == 0xD800 && (next & 0xFC00) == 0xDC00) {
            code = 0x10000 + ((code & 0x3FF) << 10 | (next & 0x3FF));
            at += 2;
        }
        append_utf8(converted, code);
    }
    if (converted->failed)
        return FAIL_NO_MEMORY(error);
    text->start = text_string(converted);
    text->end = text->start + converted->length;
    return STATUS_OK;
}

Status encoding_to_utf8(Span *text, Text *converted, Error *error) {
    if (skip_mark(text, "\xEF\xBB\xBF"))
        return STATUS_OK;
    if (skip_mark(text, "\xFF\xFE"))
        return convert_utf16(text, false, converted, error);
    if (skip_mark(text, "\xFE\xFF"))
        return convert_utf16(text, true, converted, error);
    /* JSON starts with an ASCII character, of which one byte is zero in UTF-16. */
    if (text->end - text->start >= 2 && (text->start[0] == 0) != (text->start[1] == 0))
        return convert_utf16(text, text->start[0] == 0, converted, error);
    return STATUS_OK;
}
