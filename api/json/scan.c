/* The first pass over a body: a recursive descent that knows where tensors' data may stand. */
#include "api/json/scan.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "api/formats/chars.h"
#include "api/formats/json_tree.h"
#include "kernels/core/names.h"
#include "kernels/core/util.h"

enum { DEPTH_MAX = 32, ENVELOPE_MAX_MIB = 16, SHORT_KEY = 64 };

/* What a value is, by where it stands. */
typedef enum Place {
    PLACE_REQUEST,
    PLACE_TENSORS, /* a list of tensors, or an object of them by name */
    PLACE_TENSOR,
    PLACE_DATA,
    PLACE_OTHER,
} Place;

typedef struct Scanner {
    Span text;
    const char *at;
    const char *copied; /* all before this is in the envelope */
    int depth;
    int values; /* a tensor's data counts as one */
    const Layout *layout;
    Scan *scan;
    Error *error;
} Scanner;

static Status scan_value(Scanner *scanner, Place place);

/* The next character that is not white space; NUL at the end. */
static char peek(Scanner *scanner) {
    scanner->at = syntax_skip_space(scanner->at, scanner->text.end);
    if (scanner->at == scanner->text.end)
        return '\0';
    return *scanner->at;
}

static bool take(Scanner *scanner, char wanted) {
    bool found = peek(scanner) == wanted;
    scanner->at += found;
    return found;
}

static Status expected(const Scanner *scanner, const char *what) {
    return SYNTAX_EXPECTED(scanner->text, scanner->at, what, scanner->error);
}

static Status copy_until(Scanner *scanner, const char *end) {
    Text *envelope = &scanner->scan->envelope;
    size_t length = (size_t)(end - scanner->copied);
    if (envelope->length + length > ENVELOPE_MAX_MIB * MIB)
        return FAIL(
            scanner->error, STATUS_TOO_LARGE,
            "apart from tensors' data the JSON takes more than %d MiB; send a smaller graph",
            ENVELOPE_MAX_MIB);
    text_append(envelope, scanner->copied, length);
    return envelope->failed ? FAIL_NO_MEMORY(scanner->error) : STATUS_OK;
}

/* Puts `replacement` in the envelope instead of the text from `start` to here. */
static Status replace(Scanner *scanner, const char *start, const char *replacement) {
    Scan *scan = scanner->scan;
    TRY(copy_until(scanner, start));
    text_add(&scan->envelope, replacement);
    scanner->copied = scanner->at;
    if (scan->cut_count == scan->cut_capacity) {
        size_t capacity = max_size(8, 2 * scan->cut_capacity);
        Cut *cuts = realloc(scan->cuts, capacity * sizeof(Cut));
        if (!cuts)
            return FAIL_NO_MEMORY(scanner->error);
        scan->cuts = cuts;
        scan->cut_capacity = capacity;
    }
    scan->cuts[scan->cut_count++] = (Cut){{start, scanner->at}, scan->envelope.length};
    return STATUS_OK;
}

static Status cut_data(Scanner *scanner, const char *start) {
    char index[CHARS_MAX + 1];
    *chars_print_unsigned(index, scanner->scan->cut_count) = '\0';
    return replace(scanner, start, index);
}

static Status skip_string(Scanner *scanner) {
    const char *end = json_skip_string(scanner->at, scanner->text.end);
    if (!end)
        return SYNTAX_FAIL(scanner->text, scanner->at, scanner->error,
                           "this string has no closing quote; is the JSON cut off?");
    scanner->at = end;
    return STATUS_OK;
}

static Status refuse_in_lists(Scanner *scanner) {
    if (scanner->at == scanner->text.end)
        return expected(scanner, "']'");
    if (*scanner->at == '"')
        TRY(skip_string(scanner));
    return expected(scanner, "a tensor's elements, or ']' to close them");
}

/* A short text's outline is not kept: a body may have a million, and each is soon traced again. */
static Status scan_lists(Scanner *scanner) {
    const char *start = scanner->at;
    Outline outline;
    if (!outline_trace(&scanner->at, scanner->text.end, &outline))
        return refuse_in_lists(scanner);
    TRY(cut_data(scanner, start));
    if (outline.mark_count == 0)
        return STATUS_OK;
    Cut *cut = &scanner->scan->cuts[scanner->scan->cut_count - 1];
    cut->outline = malloc(sizeof outline);
    if (!cut->outline)
        return FAIL_NO_MEMORY(scanner->error);
    *cut->outline = outline;
    return STATUS_OK;
}

static Place place_by_name(const Scanner *scanner, Place parent, const char *name) {
    const Layout *layout = scanner->layout;
    if (parent == PLACE_REQUEST)
        return names_match(name, "inputs") ? PLACE_TENSORS : PLACE_OTHER;
    if (parent == PLACE_TENSOR)
        return names_match(name, "data") ? PLACE_DATA : PLACE_OTHER;
    return layout->is_list && layout->is_list(name, layout->context) ? PLACE_TENSORS : PLACE_TENSOR;
}

/* `key` has its quotes. */
static Status place_member(const Scanner *scanner, Place parent, Span key, Place *place) {
    *place = PLACE_OTHER;
    if (parent == PLACE_OTHER || parent == PLACE_DATA)
        return STATUS_OK;
    size_t length = (size_t)(key.end - key.start);
    if (length < SHORT_KEY && !memchr(key.start, '\\', length)) {
        char name[SHORT_KEY];
        memcpy(name, key.start + 1, length - 2);
        name[length - 2] = '\0';
        *place = place_by_name(scanner, parent, name);
        return STATUS_OK;
    }
    /* A key that jansson refuses here is refused again, with its position, in the envelope. */
    json_t *name;
    TRY(json_tree_try(key.start, length, JSON_DECODE_ANY, &name, scanner->error));
    *place = place_by_name(scanner, parent, name ? json_string_value(name) : "");
    json_decref(name);
    return STATUS_OK;
}

static Status scan_members(Scanner *scanner, Place place) {
    if (take(scanner, '}'))
        return STATUS_OK;
    do {
        if (peek(scanner) != '"')
            return expected(scanner, "a key in double quotes");
        const char *start = scanner->at;
        TRY(skip_string(scanner));
        Place inner;
        TRY(place_member(scanner, place, (Span){start, scanner->at}, &inner));
        if (!take(scanner, ':'))
            return expected(scanner, "':'");
        TRY(scan_value(scanner, inner));
    } while (take(scanner, ','));
    return take(scanner, '}') ? STATUS_OK : expected(scanner, "',' or '}'");
}

static Status scan_entries(Scanner *scanner, Place place) {
    if (take(scanner, ']'))
        return STATUS_OK;
    do {
        TRY(scan_value(scanner, place == PLACE_TENSORS ? PLACE_TENSOR : PLACE_OTHER));
    } while (take(scanner, ','));
    return take(scanner, ']') ? STATUS_OK : expected(scanner, "',' or ']'");
}

static Status scan_container(Scanner *scanner, Place place) {
    if (++scanner->depth > DEPTH_MAX)
        return SYNTAX_FAIL(scanner->text, scanner->at, scanner->error,
                           "the JSON nests more than %d deep", DEPTH_MAX);
    bool is_object = *scanner->at++ == '{';
    TRY(is_object ? scan_members(scanner, place) : scan_entries(scanner, place));
    scanner->depth--;
    return STATUS_OK;
}

static Status scan_string(Scanner *scanner, Place place) {
    const char *start = scanner->at;
    TRY(skip_string(scanner));
    double value;
    bool is_data =
        place == PLACE_DATA ||
        (place == PLACE_TENSOR && syntax_non_finite((Span){start + 1, scanner->at - 1}, &value));
    return is_data ? cut_data(scanner, start) : STATUS_OK;
}

static Status scan_word(Scanner *scanner, bool is_data) {
    Span word = {scanner->at, syntax_word_end(scanner->at, scanner->text.end)};
    double value;
    bool non_finite = syntax_non_finite(word, &value);
    bool is_null = syntax_word_is(word, "null");
    bool is_number = word.end > word.start && (*word.start == '-' || syntax_is_digit(*word.start));
    if (!is_number && !non_finite && !is_null && !syntax_word_is(word, "true") &&
        !syntax_word_is(word, "false"))
        return expected(scanner, "a value");
    scanner->at = word.end;
    if (is_data && !is_null)
        return cut_data(scanner, word.start);
    if (!non_finite)
        return STATUS_OK;
    /* jansson refuses these bare. */
    return replace(scanner, word.start,
                   value > 0 ? "\"Infinity\"" : (value < 0 ? "\"-Infinity\"" : "\"NaN\""));
}

static Status scan_value(Scanner *scanner, Place place) {
    bool is_data = place == PLACE_TENSOR || place == PLACE_DATA;
    if (++scanner->values > SCAN_MOST_VALUES)
        return FAIL(scanner->error, STATUS_TOO_LARGE,
                    "apart from tensors' data the JSON has more than %d values; send a smaller "
                    "graph, and give long lists of numbers as tensors in `inputs`",
                    SCAN_MOST_VALUES);
    char first = peek(scanner);
    if (first == '[' && is_data)
        return scan_lists(scanner);
    if (first == '[' || first == '{')
        return scan_container(scanner, place);
    return first == '"' ? scan_string(scanner, place) : scan_word(scanner, is_data);
}

Status scan_body(Span text, const Layout *layout, Scan *scan, Error *error) {
    Scanner scanner = {text, text.start, text.start, 0, 0, layout, scan, error};
    const char *wanted = layout->is_tensor ? "a tensor like [[1, 2], [3, 4]]"
                                           : "a JSON object like {\"inputs\": {\"x\": [1, 2]}}";
    char first = peek(&scanner);
    if (scanner.at == text.end)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "the body is empty; send %s", wanted);
    if (!layout->is_tensor && first != '{')
        return expected(&scanner, wanted);
    TRY(scan_value(&scanner, layout->is_tensor ? PLACE_TENSOR : PLACE_REQUEST));
    TRY(copy_until(&scanner, scanner.at));
    peek(&scanner);
    if (scanner.at == text.end)
        return STATUS_OK;
    if (*scanner.at == '{' || *scanner.at == '[')
        return expected(&scanner, "the end of the JSON (a body is one value, not JSON Lines)");
    return expected(&scanner, layout->is_tensor ? "the end of the body"
                                                : "the end of the JSON (raw tensors may follow "
                                                  "it, given Inference-Header-Content-Length)");
}

const char *scan_original(const Scan *scan, Span text, size_t offset) {
    for (size_t i = scan->cut_count; i-- > 0;)
        if (scan->cuts[i].envelope_end <= offset)
            return scan->cuts[i].text.end + (offset - scan->cuts[i].envelope_end);
    return text.start + offset;
}

void scan_destroy(Scan *scan) {
    text_destroy(&scan->envelope);
    for (size_t i = 0; i < scan->cut_count; i++)
        free(scan->cuts[i].outline);
    free(scan->cuts);
    *scan = (Scan){0};
}
