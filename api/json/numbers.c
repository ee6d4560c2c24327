/* However lists nest, one comma stands between two elements. So the text can be cut at any commas,
 * and counting them tells each part the index of its first element, and which brackets it needs. */
#include "api/json/numbers.h"

#include <string.h>

#include "api/formats/chars.h"
#include "api/json/element.h"
#include "kernels/core/host.h"
#include "kernels/core/parallel.h"
#include "kernels/core/util.h"

enum { MOST_THREADS = 8, MOST_PARTS = 64, LEAST_PART_BYTES = 256 << 10 };
enum { PIECE_ELEMENTS = 1 << 15, PIECES_AT_ONCE = 16, ELEMENT_ROOM = CHARS_MAX + 1 };

typedef struct Reading {
    const char *end;
    const Nesting *nesting;
    int64_t count;
    DType dtype;
    void *array;
    const char *starts[MOST_PARTS];
    int64_t firsts[MOST_PARTS + 1];
} Reading;

typedef struct Printing {
    DType dtype;
    const void *array;
    int64_t first, stop;
    char *room;
    size_t lengths[PIECES_AT_ONCE];
} Printing;

static int threads_for(int64_t parts) {
    return parts > 1 ? (int)min_i64(host_core_count(), MOST_THREADS) : 1;
}

int64_t numbers_count_commas(const char *at, size_t length) {
    enum { BLOCK = 64 }; /* a fixed length, so that the compiler vectorises the loop */
    int64_t count = 0;
    for (; length >= BLOCK; at += BLOCK, length -= BLOCK) {
        uint8_t in_block = 0;
        for (int i = 0; i < BLOCK; i++)
            in_block += at[i] == ',';
        count += in_block;
    }
    for (size_t i = 0; i < length; i++)
        count += at[i] == ',';
    return count;
}

/* How many lists begin at this element, and so end before it. */
static int lists_at(const Nesting *nesting, int64_t index) {
    int lists = 0;
    for (int axis = nesting->depth - 1; axis >= 0 && index % nesting->lengths[axis] == 0; axis--) {
        index /= nesting->lengths[axis];
        lists++;
    }
    return lists;
}

static bool take(const char **at, const char *end, char sign, int times) {
    for (; times > 0; times--, ++*at) {
        *at = syntax_skip_space(*at, end);
        if (*at == end || **at != sign)
            return false;
    }
    return true;
}

static Status read_part(void *context, int worker, int64_t part) {
    (void)worker;
    const Reading *reading = context;
    const char *at = reading->starts[part], *end = reading->end;
    int64_t index = reading->firsts[part];
    int64_t width = reading->nesting->lengths[reading->nesting->depth - 1];
    int64_t next_row = index - index % width + width;
    int lists = lists_at(reading->nesting, index);
    while (index < reading->firsts[part + 1]) {
        if (!take(&at, end, '[', lists))
            return STATUS_INVALID_ARGUMENT;
        at = syntax_skip_space(at, end);
        if (element_read(&at, end, reading->dtype, reading->array, index++) != ELEMENT_OK)
            return STATUS_INVALID_ARGUMENT;
        lists = 0;
        if (index == next_row) {
            lists = lists_at(reading->nesting, index);
            next_row += width;
        }
        bool is_last = index == reading->count;
        if (!take(&at, end, ']', lists) || !(is_last ? at == end : take(&at, end, ',', 1)))
            return STATUS_INVALID_ARGUMENT;
    }
    return STATUS_OK;
}

/* Every part but the first begins after a comma. Returns how many there are, or 0 if the commas
 * are too many for the elements. */
static int cut_into_parts(Span data, Reading *reading) {
    size_t bytes = (size_t)(data.end - data.start);
    size_t step = max_size(LEAST_PART_BYTES, bytes / MOST_PARTS + 1);
    const char *at = data.start;
    int64_t first = 0;
    int parts = 0;
    for (;;) {
        if (first >= reading->count)
            return 0;
        reading->starts[parts] = at;
        reading->firsts[parts++] = first;
        size_t left = (size_t)(data.end - at);
        const char *comma = left > step ? memchr(at + step, ',', left - step) : NULL;
        if (!comma)
            break;
        first += numbers_count_commas(at, (size_t)(comma + 1 - at));
        at = comma + 1;
    }
    reading->firsts[parts] = reading->count;
    return parts;
}

bool numbers_read(Span data, const Nesting *nesting, int64_t count, DType dtype, void *array) {
    if (nesting->depth == 0)
        return false;
    Reading reading = {data.end, nesting, count, dtype, array};
    int parts = cut_into_parts(data, &reading);
    return parts > 0 && parallel_for(threads_for(parts), parts, read_part, &reading) == STATUS_OK;
}

static char *room_of(const Printing *printing, int64_t piece) {
    return printing->room + piece * PIECE_ELEMENTS * ELEMENT_ROOM;
}

static Status print_piece(void *context, int worker, int64_t piece) {
    (void)worker;
    Printing *printing = context;
    int64_t first = printing->first + piece * PIECE_ELEMENTS;
    int64_t stop = min_i64(printing->stop, first + PIECE_ELEMENTS);
    char *at = room_of(printing, piece);
    for (int64_t i = first; i < stop; i++) {
        if (i > 0)
            *at++ = ',';
        at = element_print(at, printing->dtype, printing->array, i);
    }
    printing->lengths[piece] = (size_t)(at - room_of(printing, piece));
    return STATUS_OK;
}

/* Pieces are printed apart in the text's own spare memory, and then closed up. */
void numbers_write(Text *text, int64_t count, DType dtype, const void *array) {
    Printing printing = {dtype, array};
    for (; printing.first < count; printing.first = printing.stop) {
        int64_t elements =
            min_i64(count - printing.first, (int64_t)PIECES_AT_ONCE * PIECE_ELEMENTS);
        printing.stop = printing.first + elements;
        printing.room = text_reserve(text, (size_t)elements * ELEMENT_ROOM);
        if (!printing.room)
            return;
        int64_t pieces = divide_up(elements, PIECE_ELEMENTS);
        parallel_for(threads_for(pieces), pieces, print_piece, &printing);
        for (int64_t piece = 0; piece < pieces; piece++) {
            memmove(text->data + text->length, room_of(&printing, piece), printing.lengths[piece]);
            text->length += printing.lengths[piece];
        }
        text->data[text->length] = '\0';
    }
}
