/* Threads print pieces of a tensor into slots in the text's own spare memory, each wide enough for
 * the longest numbers. The gaps are closed while later pieces are still being printed. */
#include <stdatomic.h>
#include <string.h>

#include "api/formats/chars.h"
#include "api/json/element.h"
#include "api/json/numbers.h"
#include "kernels/core/parallel.h"
#include "kernels/core/util.h"

enum { PIECE_ELEMENTS = 1 << 13, MOST_PIECES = 256, PIECES_FOR_THREAD = 4 };

/* As many pieces as are printed at once. */
typedef struct Round {
    Text *text;
    DType dtype;
    const void *array;
    int64_t first, stop;
    char *slots;
    _Atomic uint32_t lengths[MOST_PIECES + 1]; /* 0 until a piece is printed */
    atomic_bool is_joining;                    /* guards `joined` and the text */
    int64_t joined;
} Round;

static char *print_elements(char *at, DType dtype, const void *array, int64_t first, int64_t stop) {
    for (int64_t i = first; i < stop; i++) {
        if (i > 0)
            *at++ = ',';
        at = element_print(at, dtype, array, i);
    }
    return at;
}

/* The last element may use CHARS_MAX bytes on the way to its text. */
static size_t slot_bytes(DType dtype, int64_t elements) {
    return (size_t)elements * (element_most_chars(dtype) + 1) + CHARS_MAX;
}

static char *slot_of(const Round *round, int64_t piece) {
    return round->slots + (size_t)piece * slot_bytes(round->dtype, PIECE_ELEMENTS);
}

/* Moves up the pieces that are next in turn, unless another thread is doing so. */
static void join_pieces(Round *round) {
    if (atomic_exchange(&round->is_joining, true))
        return;
    Text *text = round->text;
    for (size_t length; (length = atomic_load(&round->lengths[round->joined])) > 0;) {
        memmove(text->data + text->length, slot_of(round, round->joined++), length);
        text->length += length;
    }
    atomic_store(&round->is_joining, false);
}

static Status print_piece(void *context, int worker, int64_t piece) {
    (void)worker;
    Round *round = context;
    int64_t first = round->first + piece * PIECE_ELEMENTS;
    int64_t stop = min_i64(round->stop, first + PIECE_ELEMENTS);
    char *slot = slot_of(round, piece);
    char *end = print_elements(slot, round->dtype, round->array, first, stop);
    atomic_store(&round->lengths[piece], (uint32_t)(end - slot));
    join_pieces(round);
    return STATUS_OK;
}

/* Prints as many pieces as have slots in the room that the text has, since growing it takes fresh
 * pages. Returns where it stopped. */
static int64_t print_round(Text *text, DType dtype, const void *array, int64_t first,
                           int64_t count) {
    size_t slots = (text->capacity - text->length - 1) / slot_bytes(dtype, PIECE_ELEMENTS);
    int64_t stop = min_i64(count, first + (int64_t)min_size(slots, MOST_PIECES) * PIECE_ELEMENTS);
    Round round = {text, dtype, array, first, stop, text->data + text->length};
    int64_t pieces = divide_up(stop - first, PIECE_ELEMENTS);
    int threads = numbers_threads(divide_up(pieces, PIECES_FOR_THREAD));
    parallel_for(threads, pieces, print_piece, &round);
    join_pieces(&round);
    text->data[text->length] = '\0';
    return stop;
}

static void print_last_piece(Text *text, DType dtype, const void *array, int64_t first,
                             int64_t count) {
    char *slot = text_reserve(text, slot_bytes(dtype, count - first));
    if (!slot)
        return;
    char *end = print_elements(slot, dtype, array, first, count);
    *end = '\0';
    text->length += (size_t)(end - slot);
}

void numbers_write(Text *text, int64_t count, DType dtype, const void *array) {
    int64_t first = 0;
    while (count - first > PIECE_ELEMENTS) {
        if (!text_reserve(text, slot_bytes(dtype, PIECE_ELEMENTS)))
            return;
        first = print_round(text, dtype, array, first, count);
    }
    if (first < count)
        print_last_piece(text, dtype, array, first, count);
}
