/* Finds the orientation tag. EXIF data is a TIFF file, in a JPEG's segment or a PNG's chunk. */
#include "client/cli/files/exif.h"

#include <stdint.h>
#include <string.h>

#include "kernels/core/util.h"

enum { JPEG_APP1 = 0xe1, JPEG_SCAN = 0xda };
enum { TAG_ORIENTATION = 0x112, TYPE_SHORT = 3, TYPE_LONG = 4, ENTRY_BYTES = 12 };

typedef struct Span {
    const uint8_t *data;
    size_t bytes;
    bool is_little_endian;
} Span;

/* As much of it as there is. */
static Span part(Span span, size_t at, size_t bytes) {
    at = min_size(at, span.bytes);
    return (Span){span.data + at, min_size(bytes, span.bytes - at), span.is_little_endian};
}

/* 0 past the end. */
static size_t number_at(Span span, size_t at, size_t width) {
    Span digits = part(span, at, width);
    size_t value = 0;
    for (size_t i = 0; digits.bytes == width && i < width; i++)
        value = value << 8 | digits.data[span.is_little_endian ? width - 1 - i : i];
    return value;
}

static bool has_at(Span span, size_t at, const char *text, size_t length) {
    return part(span, at, length).bytes == length && memcmp(span.data + at, text, length) == 0;
}

static Span exif_of_jpeg(Span file) {
    for (size_t at = 2; number_at(file, at, 1) == 0xff;) {
        size_t marker = number_at(file, at + 1, 1), length = number_at(file, at + 2, 2);
        if (marker == JPEG_SCAN)
            break;
        if (marker == JPEG_APP1 && length >= 8 && has_at(file, at + 4, "Exif\0\0", 6))
            return part(file, at + 10, length - 8);
        at += marker == 0xff ? 1 : 2 + length; /* a marker may be padded */
    }
    return part(file, 0, 0);
}

static Span exif_of_png(Span file) {
    for (size_t at = 8; at < file.bytes; at += 12 + number_at(file, at, 4))
        if (has_at(file, at + 4, "eXIf", 4))
            return part(file, at + 8, number_at(file, at, 4));
    return part(file, 0, 0);
}

static size_t orientation_in(Span tiff) {
    tiff.is_little_endian = has_at(tiff, 0, "II*\0", 4);
    if (!tiff.is_little_endian && !has_at(tiff, 0, "MM\0*", 4))
        return 0;
    size_t directory = number_at(tiff, 4, 4);
    for (size_t i = 0; i < number_at(tiff, directory, 2); i++) {
        Span entry = part(tiff, directory + 2 + i * ENTRY_BYTES, ENTRY_BYTES);
        size_t type = number_at(entry, 2, 2);
        if (entry.bytes == ENTRY_BYTES && number_at(entry, 0, 2) == TAG_ORIENTATION &&
            number_at(entry, 4, 4) == 1 && (type == TYPE_SHORT || type == TYPE_LONG))
            return number_at(entry, 8, type == TYPE_SHORT ? 2 : 4);
    }
    return 0;
}

Turn exif_turn(File file) {
    static const Turn TURNS[] = {
        [2] = {.flips_columns = true},
        [3] = {.flips_rows = true, .flips_columns = true},
        [4] = {.flips_rows = true},
        [5] = {.transposes = true},
        [6] = {.transposes = true, .flips_columns = true},
        [7] = {.transposes = true, .flips_rows = true, .flips_columns = true},
        [8] = {.transposes = true, .flips_rows = true},
    };
    Span whole = {(const uint8_t *)file.data, file.bytes};
    size_t orientation =
        orientation_in(has_at(whole, 0, "\x89PNG", 4) ? exif_of_png(whole) : exif_of_jpeg(whole));
    return TURNS[orientation < COUNT_OF(TURNS) ? orientation : 0];
}
