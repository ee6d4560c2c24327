/* This pass has one core while the request waits, so it takes the text in blocks, with vectors,
 * and looks singly only at signs: the characters that can begin or end something. */
#include "api/json/outline.h"

#include <string.h>

#include "api/formats/json_tree.h"
#include "kernels/core/util.h"

enum { LANES = 16, BLOCK = 64 };

typedef int8_t Chars __attribute__((vector_size(LANES)));
typedef uint64_t Words __attribute__((vector_size(LANES)));

typedef struct Block {
    uint64_t signs; /* a bit for each character */
    int commas;
} Block;

typedef struct Tracer {
    const char *at;
    int64_t commas; /* before `at` */
    int64_t open;
    int64_t lowest; /* the fewest lists that a ']' has left open */
    Outline *outline;
} Tracer;

/* The sum must fit a byte. */
static uint64_t sum_bytes(uint64_t word) {
    return word * 0x0101010101010101 >> 56;
}

static Chars find_signs(Chars chars) {
    Chars folded = chars | ('{' - '['); /* a bracket becomes its brace */
    return (folded == '{') | (folded == '}') | (chars == '"') | (chars == ':') | (chars == 0);
}

static uint64_t lanes_to_bits(Chars found) {
    const Chars weights = {1, 2, 4, 8, 16, 32, 64, -128, 1, 2, 4, 8, 16, 32, 64, -128};
    Words bits = (Words)(found & weights);
    return sum_bytes(bits[0]) | sum_bytes(bits[1]) << 8;
}

static Block read_block(const char *at) {
    Chars signs[BLOCK / LANES], any = {0}, commas = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK / LANES; i++) {
        Chars chars;
        memcpy(&chars, at + i * LANES, LANES);
        signs[i] = find_signs(chars);
        any |= signs[i];
        commas -= chars == ','; /* true is -1 */
    }
    Block block = {.commas = (int)sum_bytes(((Words)commas)[0] + ((Words)commas)[1])};
    if ((((Words)any)[0] | ((Words)any)[1]) == 0)
        return block;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK / LANES; i++)
        block.signs |= lanes_to_bits(signs[i]) << i * LANES;
    return block;
}

/* NULs fill the last block, so that the text's end is a sign. */
static Block next_block(const char *at, const char *end) {
    char padded[BLOCK];
    if (end - at < BLOCK) {
        memset(padded, 0, BLOCK);
        at = memcpy(padded, at, (size_t)(end - at));
    }
    return read_block(at);
}

static void advance(Tracer *tracer, const char *to) {
    for (; tracer->at < to; tracer->at++)
        tracer->commas += *tracer->at == ',';
}

/* Goes to the next sign that needs more than counting: any but a bracket, or the ']' of the first
 * list at some depth. Gives false at the end of the block instead, if that has none. */
static bool find_stop(Tracer *tracer, const char *end) {
    Block block = next_block(tracer->at, end);
    for (; block.signs != 0; block.signs &= block.signs - 1) {
        const char *sign = tracer->at + __builtin_ctzll(block.signs);
        if (sign < end && *sign == '[') {
            tracer->open++;
        } else if (sign < end && *sign == ']' && tracer->open > tracer->lowest) {
            tracer->open--;
        } else {
            advance(tracer, sign);
            return true;
        }
    }
    tracer->at += BLOCK;
    tracer->commas += block.commas;
    return false;
}

static void close_first_list(Tracer *tracer) {
    Outline *outline = tracer->outline;
    outline->depth = max_i64(outline->depth, tracer->open);
    tracer->lowest = --tracer->open;
    if (tracer->open < NESTING_MAX)
        outline->counts[tracer->open] = tracer->commas + 1;
    tracer->at++;
}

static bool pass_stop(Tracer *tracer, const char *end) {
    if (tracer->at == end)
        return false;
    if (*tracer->at == ']') {
        close_first_list(tracer);
        return true;
    }
    const char *after = *tracer->at == '"' ? json_skip_string(tracer->at, end) : NULL;
    if (after)
        tracer->at = after;
    return after != NULL;
}

bool outline_trace(const char **at, const char *end, Outline *outline) {
    Tracer tracer = {.at = *at, .lowest = INT64_MAX, .outline = outline};
    int64_t step = max_i64(OUTLINE_LEAST_STEP, (end - *at) / OUTLINE_MOST_MARKS + 1);
    const char *marked = *at;
    outline->depth = outline->mark_count = 0;
    while (tracer.lowest > 0) {
        if (tracer.at - marked >= step) {
            marked = tracer.at;
            outline->marks[outline->mark_count++] = (OutlineMark){marked, tracer.commas};
        }
        if (find_stop(&tracer, end) && !pass_stop(&tracer, end))
            break;
    }
    *at = tracer.at;
    return tracer.lowest == 0;
}

bool outline_nesting(const Outline *outline, Nesting *nesting) {
    if (outline->depth > NESTING_MAX)
        return false;
    nesting->depth = (int)outline->depth;
    int64_t inner = 1;
    for (int axis = nesting->depth - 1; axis >= 0; axis--) {
        if (outline->counts[axis] % inner != 0)
            return false;
        nesting->lengths[axis] = outline->counts[axis] / inner;
        inner = outline->counts[axis];
    }
    return true;
}
