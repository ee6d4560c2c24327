/* From a body to UTF-8 text. */
#include <string.h>

#include "api/formats/csv/reader.h"
#include "api/formats/detect.h"
#include "api/formats/utf16.h"
#include "kernels/core/utf8.h"

static bool starts_with(const char *data, const char *prefix) {
    return strncmp(data, prefix, strlen(prefix)) == 0;
}

static int64_t line_of(const Reader *reader, const char *at) {
    Cursor cursor = reader->start;
    while (cursor_line(cursor).end < at)
        cursor_skip_line(&cursor);
    return cursor.line;
}

/* The first byte that is not UTF-8, or NULL. */
static const char *find_malformed(const char *at, const char *end) {
    while (at < end) {
        uint64_t words[4];
        if (end - at >= (ptrdiff_t)sizeof words) {
            memcpy(words, at, sizeof words);
            if (((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080U) == 0) {
                at += sizeof words;
                continue;
            }
        }
        uint32_t code;
        int size = utf8_decode(at, (size_t)(end - at), &code);
        if (size == 0)
            return at;
        at += size;
    }
    return NULL;
}

/* Western words seldom have four letters beyond ASCII in a row; Cyrillic and East Asian ones do. */
static const char *find_other_script(const char *at, const char *end) {
    for (int run = 0; at < end; at++) {
        run = *at & 0x80 ? run + 1 : 0;
        if (run == 4)
            return at;
    }
    return NULL;
}

static Status adopt_converted(Reader *reader, const char *encoding) {
    if (reader->converted.failed)
        return FAIL_NO_MEMORY(reader->error);
    reader->table->encoding = encoding;
    reader->start.at = text_string(&reader->converted);
    reader->end = reader->start.at + reader->converted.length;
    return STATUS_OK;
}

static Status convert_windows_1252(Reader *reader) {
    /* It is Latin-1 but for these, from 0x80 on. */
    static const uint16_t codes[32] = {
        0x20AC, 0x0081, 0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021, 0x02C6, 0x2030, 0x0160,
        0x2039, 0x0152, 0x008D, 0x017D, 0x008F, 0x0090, 0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
        0x2013, 0x2014, 0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0x009D, 0x017E, 0x0178};
    const char *copied = reader->start.at;
    for (const char *at = copied; at < reader->end; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < 0x80)
            continue;
        char encoded[UTF8_MAX_BYTES];
        int size = utf8_encode(byte < 0xA0 ? codes[byte - 0x80] : byte, encoded);
        text_append(&reader->converted, copied, (size_t)(at - copied));
        text_append(&reader->converted, encoded, (size_t)size);
        copied = at + 1;
    }
    text_append(&reader->converted, copied, (size_t)(reader->end - copied));
    return adopt_converted(reader, "windows-1252");
}

static Status decode_bytes(Reader *reader, Encoding encoding) {
    if (encoding == ENCODING_WINDOWS)
        return convert_windows_1252(reader);
    const char *malformed = find_malformed(reader->start.at, reader->end);
    if (!malformed)
        return STATUS_OK;
    if (encoding == ENCODING_UTF8)
        return INVALID(reader->error, "encoding",
                       "line %" PRId64
                       " has bytes that are not %s; save the file again as CSV UTF-8",
                       line_of(reader, malformed), reader->table->encoding);
    const char *foreign = find_other_script(reader->start.at, reader->end);
    if (foreign)
        return INVALID(reader->error, "encoding",
                       "the file is not UTF-8, and line %" PRId64
                       " does not look like Windows-1252; "
                       "save it as CSV UTF-8, or give encoding=windows-1252 if it is that, or if "
                       "only its numbers matter",
                       line_of(reader, foreign));
    return convert_windows_1252(reader);
}

Status reader_decode(Reader *reader, const char *data, size_t bytes) {
    TRY(format_refuse_mistake(data, bytes, WANTED_TABLE, reader->error));
    reader->table->encoding = "utf-8";
    reader->start = (Cursor){data, 1};
    reader->end = data + bytes;
    Encoding encoding = reader->options.encoding; /* a byte-order mark overrules it */
    if (starts_with(data, "\xEF\xBB\xBF")) {
        reader->start.at += 3;
        encoding = ENCODING_UTF8;
    } else if (utf16_detect(data, bytes)) {
        TRY(utf16_convert(data, bytes, &reader->converted, reader->error));
        TRY(adopt_converted(reader, utf16_encoding(data, bytes)));
        encoding = ENCODING_UTF8;
    }
    const char *nul = reader->start.at + strlen(reader->start.at);
    if (nul < reader->end)
        return FAIL(reader->error, STATUS_INVALID_ARGUMENT,
                    "line %" PRId64 " has a NUL character, so the body is not text in UTF-8 or "
                    "UTF-16; save the table as CSV UTF-8",
                    line_of(reader, nul));
    return decode_bytes(reader, encoding);
}
