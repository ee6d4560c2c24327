/* Turns labels that are text into codes, and the sorted list of classes that those index. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "api/formats/csv/reader.h"
#include "kernels/core/draws.h"
#include "kernels/core/utf8.h"
#include "kernels/core/util.h"

enum { MOST_CLASSES = 1000000 };

typedef struct Class {
    Cell name;
    int64_t arrival; /* how many were seen before it */
} Class;

typedef struct Classes {
    Class *list;
    int32_t count;
    int32_t *slots; /* a hash table of places in the list, each plus one */
    uint64_t mask, seed;
} Classes;

static int compare_names(Cell a, Cell b) {
    size_t a_length = cell_length(a), b_length = cell_length(b);
    int order = memcmp(a.start, b.start, min_size(a_length, b_length));
    return order != 0 ? order : (a_length > b_length) - (a_length < b_length);
}

static int compare_classes(const void *a, const void *b) {
    return compare_names(((const Class *)a)->name, ((const Class *)b)->name);
}

static Status find_or_add(Reader *reader, Classes *classes, Cell name, int64_t *arrival) {
    if (name.doubles_quotes) {
        const char *plain;
        TRY(reader_copy(reader, name, &plain));
        name = cell_of(plain);
    }
    uint64_t slot = XXH3_64bits_withSeed(name.start, cell_length(name), classes->seed);
    for (; classes->slots[slot & classes->mask] != 0; slot++) {
        *arrival = classes->slots[slot & classes->mask] - 1;
        if (compare_names(classes->list[*arrival].name, name) == 0)
            return STATUS_OK;
    }
    if (classes->count == MOST_CLASSES)
        return FAIL_AT(reader->error, STATUS_TOO_LARGE, "label",
                       "the label has more than %d classes; is it the right column?", MOST_CLASSES);
    *arrival = classes->count;
    classes->list[*arrival] = (Class){name, *arrival};
    classes->slots[slot & classes->mask] = ++classes->count;
    return STATUS_OK;
}

static Status write_classes(Reader *reader, const Classes *classes) {
    int64_t bytes = 0;
    for (int32_t i = 0; i < classes->count; i++)
        bytes += (int64_t)(sizeof(uint32_t) + cell_length(classes->list[i].name));
    if (bytes > UINT32_MAX)
        return FAIL_AT(reader->error, STATUS_TOO_LARGE, "label", "the classes take over 4 GiB");
    Tensor *tensor = &reader->table->classes;
    TRY(tensor_create(DTYPE_UINT8, &SHAPE(bytes), tensor, reader->error));
    tensor->dtype = DTYPE_BYTES;
    tensor->shape = SHAPE(classes->count);
    char *at = tensor->data;
    for (int32_t i = 0; i < classes->count; i++) {
        uint32_t length = (uint32_t)cell_length(classes->list[i].name);
        at = mempcpy(at, &length, sizeof length);
        at = mempcpy(at, classes->list[i].name.start, length);
    }
    return STATUS_OK;
}

/* Full stops, and spaces of any width or none. */
static bool is_overlooked(uint32_t code) {
    return code == '.' || code <= ' ' || code == 0xA0 || code == 0xAD ||
           (code >= 0x2000 && code <= 0x200F) || code == 0x202F || code == 0x2060 ||
           code == 0x3000 || code == 0xFEFF;
}

/* The ASCII character for one that is full-width, or that a word processor has put in its place. */
static uint32_t as_typed(uint32_t code) {
    enum { WIDE_FIRST = 0xFF01, WIDE_LAST = 0xFF5E };
    if (code >= WIDE_FIRST && code <= WIDE_LAST)
        return code - WIDE_FIRST + '!';
    if ((code >= 0x2010 && code <= 0x2015) || code == 0x2212)
        return '-';
    if (code == 0x2018 || code == 0x2019)
        return '\'';
    return code == 0x201C || code == 0x201D ? '"' : code;
}

/* The next character as a careless eye sees it, or 0 at the end: without case, and with all
 * accented Latin letters alike, whether in one piece or, as macOS writes them, in two. */
static uint32_t next_glimpse(Cell *name) {
    enum { ACCENTED = 0xC0, LAST_LATIN = 0x24F };
    uint32_t code;
    do {
        if (name->start >= name->end)
            return 0;
        name->start += utf8_decode(name->start, cell_length(*name), &code);
        code = as_typed(code);
    } while (is_overlooked(code));
    bool has_accent = name->start < name->end && *name->start == '\xCC';
    name->start += has_accent ? 2 : 0;
    if (has_accent || (code >= ACCENTED && code <= LAST_LATIN))
        return ACCENTED;
    return code >= 'A' && code <= 'Z' ? code + ('a' - 'A') : code;
}

static bool look_alike(Cell a, Cell b) {
    for (uint32_t code; (code = next_glimpse(&a)) == next_glimpse(&b);)
        if (code == 0)
            return true;
    return false;
}

static uint64_t hash_glimpses(Cell name, uint64_t hash) {
    for (uint32_t code; (code = next_glimpse(&name)) != 0;)
        hash = XXH3_64bits_withSeed(&code, sizeof code, hash);
    return hash;
}

/* Fills the hash table anew. */
static Status warn_of_look_alikes(Reader *reader, const Classes *classes) {
    memset(classes->slots, 0, (classes->mask + 1) * sizeof *classes->slots);
    for (int32_t i = 0; i < classes->count; i++) {
        Cell name = classes->list[i].name;
        uint64_t slot = hash_glimpses(name, classes->seed);
        for (; classes->slots[slot & classes->mask] != 0; slot++) {
            Cell other = classes->list[classes->slots[slot & classes->mask] - 1].name;
            if (look_alike(other, name))
                return reader_warn(reader, "\"%.*s\" and \"%.*s\" look alike, but are two classes",
                                   CELL_SHOWN(other), CELL_SHOWN(name));
        }
        classes->slots[slot & classes->mask] = i + 1;
    }
    return STATUS_OK;
}

Status reader_encode_classes(Reader *reader) {
    int64_t room = min_i64(reader->rows, MOST_CLASSES);
    Classes classes = {.mask = UINT64_MAX >> __builtin_clzll(2 * (uint64_t)room),
                       .seed = draw_entropy()};
    TRY(READER_NEW(reader, room, &classes.list));
    TRY(READER_NEW(reader, classes.mask + 1, &classes.slots));
    int64_t *codes = reader->table->labels.data;
    for (int64_t row = 0; row < reader->rows; row++)
        TRY(find_or_add(reader, &classes, reader->label_cells[row], &codes[row]));
    qsort(classes.list, (size_t)classes.count, sizeof *classes.list, compare_classes);
    int32_t *ranks = classes.slots;
    for (int32_t i = 0; i < classes.count; i++)
        ranks[classes.list[i].arrival] = i;
    for (int64_t row = 0; row < reader->rows; row++)
        codes[row] = ranks[codes[row]];
    TRY(warn_of_look_alikes(reader, &classes));
    return write_classes(reader, &classes);
}
