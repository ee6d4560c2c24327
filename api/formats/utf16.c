#include "api/formats/utf16.h"

#include "kernels/core/utf8.h"

enum { BYTE_ORDER_MARK = 0xFEFF };

static uint32_t unit_at(const char *at, bool big_endian) {
    const unsigned char *bytes = (const unsigned char *)at;
    return (uint32_t)bytes[big_endian ? 0 : 1] << 8 | bytes[big_endian ? 1 : 0];
}

static uint32_t wide_unit_at(const char *at, bool big_endian) {
    return unit_at(at + (big_endian ? 0 : 2), big_endian) << 16 |
           unit_at(at + (big_endian ? 2 : 0), big_endian);
}

static bool is_wide(const char *data, size_t bytes, bool big_endian) {
    uint32_t first = bytes >= 4 ? wide_unit_at(data, big_endian) : 0;
    return first == BYTE_ORDER_MARK || (first > 0 && first < 0x80);
}

static bool is_utf32(const char *data, size_t bytes) {
    return is_wide(data, bytes, true) || is_wide(data, bytes, false);
}

bool utf16_detect(const char *data, size_t bytes) {
    return is_utf32(data, bytes) ||
           (bytes >= 2 && (unit_at(data, true) == BYTE_ORDER_MARK ||
                           unit_at(data, false) == BYTE_ORDER_MARK || !data[0] != !data[1]));
}

const char *utf16_encoding(const char *data, size_t bytes) {
    return is_utf32(data, bytes) ? "utf-32" : "utf-16";
}

static void append(Text *text, uint32_t code) {
    char encoded[UTF8_MAX_BYTES];
    text_append(text, encoded, (size_t)utf8_encode(code, encoded));
}

static Status convert_wide(const char *data, size_t bytes, Text *converted, Error *error) {
    bool big_endian = data[0] == 0;
    for (size_t at = 0; at < bytes; at += 4) {
        uint32_t code = bytes - at >= 4 ? wide_unit_at(data + at, big_endian) : UINT32_MAX;
        if (!utf8_is_character(code))
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "the body starts like UTF-32, but byte %zu begins no character; send text "
                        "in UTF-8",
                        at);
        if (at > 0 || code != BYTE_ORDER_MARK)
            append(converted, code);
    }
    return converted->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

Status utf16_convert(const char *data, size_t bytes, Text *converted, Error *error) {
    if (is_utf32(data, bytes))
        return convert_wide(data, bytes, converted, error);
    if (bytes % 2 != 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the body starts like UTF-16 but has an odd length; send it in UTF-8");
    bool big_endian = data[0] == 0 || unit_at(data, true) == BYTE_ORDER_MARK;
    const char *end = data + bytes;
    data += unit_at(data, big_endian) == BYTE_ORDER_MARK ? 2 : 0;
    for (const char *at = data; at < end; at += 2) {
        uint32_t code = unit_at(at, big_endian);
        uint32_t next = at + 2 < end ? unit_at(at + 2, big_endian) : 0;
        if ((code & 0xFC00) == 0xD800 && (next & 0xFC00) == 0xDC00) {
            code = 0x10000 + ((code & 0x3FF) << 10 | (next & 0x3FF));
            at += 2;
        }
        append(converted, code);
    }
    return converted->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}
