#include "api/json/encoding.h"

#include <string.h>

#include "api/formats/utf16.h"

Status encoding_to_utf8(Span *text, Text *converted, Error *error) {
    size_t bytes = (size_t)(text->end - text->start);
    if (bytes >= 3 && memcmp(text->start, "\xEF\xBB\xBF", 3) == 0) {
        text->start += 3;
    } else if (utf16_detect(text->start, bytes)) {
        TRY(utf16_convert(text->start, bytes, converted, error));
        text->start = text_string(converted);
        text->end = text->start + converted->length;
    }
    return STATUS_OK;
}
