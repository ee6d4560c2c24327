/* Parsing a tensor's data. Well-formed lists of numbers get their shape from their outline, and
 * numbers_read fills the tensor. The rest is left to the strict pass here, which also takes text,
 * and says what is wrong by the lengths of the first list at each depth. */
#include "api/json/data.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "api/formats/json_tree.h"
#include "api/json/element.h"
#include "api/json/numbers.h"

typedef struct Parser {
    Span text;
    Span data;
    const char *at;
    Nesting nesting;
    DType dtype;    /* of an element, or of a part of a complex one */
    Tensor *tensor; /* NULL only checks the text */
    int64_t index;
    Error *error;
} Parser;

bool data_is_bool(Span data) {
    char first = data.start[strspn(data.start, "[ \t\r\n")];
    return first == 't' || first == 'f';
}

static int64_t count_commas(const char *at, size_t length) {
    int64_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += at[i] == ',';
    return count;
}

static Status measure(Parser *parser) {
    Nesting *nesting = &parser->nesting;
    const char *at = parser->data.start;
    const char *end = parser->data.end;
    for (; *at == '['; at = syntax_skip_space(at + 1, end)) {
        if (nesting->depth == NESTING_MAX)
            return SYNTAX_FAIL(parser->text, at, parser->error,
                               "the lists nest too deep; a tensor has at most %d axes",
                               SHAPE_MAX_RANK);
        nesting->lengths[nesting->depth++] = 1;
    }
    if (nesting->depth > 0 && *at == ']')
        nesting->lengths[nesting->depth - 1] = 0;
    /* The first list of each depth up to `first_open` has not closed yet. */
    int first_open = nesting->depth;
    for (int64_t open = first_open; open > 0;) {
        size_t run = strcspn(at, "[]\"");
        if (open == first_open)
            nesting->lengths[open - 1] += count_commas(at, run);
        at += run;
        if (*at == '"') {
            at = json_skip_string(at, end);
            continue;
        }
        open += *at++ == '[' ? 1 : -1;
        first_open = open < first_open ? (int)open : first_open;
    }
    return STATUS_OK;
}

/* How many elements the data has unless it is ragged; -1 when its text is too short for them. */
static int64_t promised_count(const Parser *parser) {
    int64_t count = 1;
    for (int i = 0; i < parser->nesting.depth; i++)
        if (__builtin_mul_overflow(count, parser->nesting.lengths[i], &count))
            return -1;
    return count <= parser->data.end - parser->data.start ? count : -1;
}

static Status refuse_ragged(const Parser *parser, const char *problem, int depth) {
    return SYNTAX_FAIL(parser->text, parser->at, parser->error,
                       "the array is ragged: %s, but the first list at this depth has %" PRId64
                       "; lists side by side must have one length",
                       problem, parser->nesting.lengths[depth]);
}

static Span token_at(const Parser *parser) {
    const char *at = parser->at;
    const char *end = parser->data.end;
    return (Span){at, *at == '"' ? json_skip_string(at, end) : syntax_word_end(at, end)};
}

static Status refuse_kind(const Parser *parser) {
    Span token = token_at(parser);
    double value;
    if (*token.start == '[')
        return SYNTAX_FAIL(parser->text, parser->at, parser->error,
                           "the array is ragged: a list stands here beside single elements");
    const char *wanted = "a number";
    if (parser->dtype == DTYPE_BYTES)
        wanted = "a string";
    else if (parser->dtype == DTYPE_BOOL)
        wanted = "true or false";
    else if (dtype_in(parser->dtype, TYPES_INTEGER))
        wanted = "an integer";
    const char *advice = "";
    if (*token.start == '"' && dtype_in(parser->dtype, TYPES_FLOAT) &&
        !strchr("+-.0123456789", token.start[1]))
        advice = "; write NaN for a missing number, or give text the datatype BYTES";
    else if (*token.start == '"')
        advice = "; drop the quotes, or give text the datatype BYTES";
    else if (syntax_word_is(token, "null"))
        advice = dtype_in(parser->dtype, TYPES_FLOAT) ? "; write NaN for a missing number" : "";
    else if (!syntax_word_is(token, "true") && !syntax_word_is(token, "false") &&
             !syntax_non_finite(token, &value))
        return SYNTAX_EXPECTED(parser->text, parser->at, wanted, parser->error);
    return SYNTAX_FAIL(parser->text, parser->at, parser->error, "%s takes %s, not %.*s%s",
                       dtype_name(parser->dtype), wanted, syntax_shown_length(token), token.start,
                       advice);
}

static Status refuse_element(const Parser *parser, ElementResult result) {
    if (result == ELEMENT_WRONG_KIND)
        return refuse_kind(parser);
    Span token = token_at(parser);
    return SYNTAX_FAIL(parser->text, parser->at, parser->error, "%.*s %s %s; %s",
                       syntax_shown_length(token), token.start,
                       result == ELEMENT_FRACTION ? "is not an integer, but the datatype is"
                                                  : "is out of range for",
                       dtype_name(parser->dtype), "correct it, or give a datatype that holds it");
}

static void append_bytes(Tensor *tensor, const char *bytes, uint32_t length) {
    char *at = (char *)tensor->data + tensor->bytes;
    memcpy(mempcpy(at, &length, sizeof length), bytes, length);
    tensor->bytes += sizeof length + length;
}

static Status parse_string(Parser *parser) {
    if (*parser->at != '"')
        return refuse_kind(parser);
    Span token = token_at(parser);
    size_t length = (size_t)(token.end - token.start);
    if (length > INT32_MAX)
        return SYNTAX_FAIL(parser->text, parser->at, parser->error, "a string is over 2 GiB");
    json_error_t failure;
    json_t *string =
        json_tree_parse(token.start, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &failure);
    if (!string && json_tree_lacked_memory())
        return FAIL_NO_MEMORY(parser->error);
    if (!string)
        return SYNTAX_FAIL(parser->text, parser->at, parser->error, "%s", failure.text);
    if (parser->tensor)
        append_bytes(parser->tensor, json_string_value(string),
                     (uint32_t)json_string_length(string));
    json_decref(string);
    parser->at = token.end;
    return STATUS_OK;
}

static Status parse_element(Parser *parser) {
    if (parser->dtype == DTYPE_BYTES)
        return parse_string(parser);
    max_align_t scratch;
    void *array = parser->tensor ? parser->tensor->data : (void *)&scratch;
    int64_t index = parser->tensor ? parser->index++ : 0;
    ElementResult result = element_read(&parser->at, parser->data.end, parser->dtype, array, index);
    return result == ELEMENT_OK ? STATUS_OK : refuse_element(parser, result);
}

static char peek(Parser *parser) {
    parser->at = syntax_skip_space(parser->at, parser->data.end);
    return *parser->at;
}

static Status refuse_missing_list(const Parser *parser, int depth) {
    if (*parser->at != '"' && token_at(parser).end == parser->at)
        return SYNTAX_EXPECTED(parser->text, parser->at, "'['", parser->error);
    return refuse_ragged(parser, "one element stands here", depth);
}

/* After a comma that follows all the entries that a list should have. */
static Status refuse_extra_entry(Parser *parser, int depth) {
    if (peek(parser) == ']')
        return SYNTAX_EXPECTED(parser->text, parser->at, "a value", parser->error);
    return refuse_ragged(parser, "this list has more entries", depth);
}

static Status parse_list(Parser *parser, int depth) {
    if (*parser->at != '[')
        return refuse_missing_list(parser, depth);
    parser->at++;
    int64_t length = parser->nesting.lengths[depth];
    bool innermost = depth + 1 == parser->nesting.depth;
    int64_t count = 0;
    for (bool more = peek(parser) != ']'; more; count++) {
        if (count == length)
            return refuse_extra_entry(parser, depth);
        peek(parser);
        TRY(innermost ? parse_element(parser) : parse_list(parser, depth + 1));
        more = peek(parser) == ',';
        parser->at += more;
    }
    if (*parser->at != ']')
        return SYNTAX_EXPECTED(parser->text, parser->at, "',' or ']'", parser->error);
    if (count < length)
        return refuse_ragged(parser, "this list has fewer entries", depth);
    parser->at++;
    return STATUS_OK;
}

static Status parse(Parser *parser) {
    parser->at = parser->data.start;
    TRY(parser->nesting.depth > 0 ? parse_list(parser, 0) : parse_element(parser));
    if (parser->at != parser->data.end)
        return SYNTAX_EXPECTED(parser->text, parser->data.start, "a number", parser->error);
    return STATUS_OK;
}

static bool nests_as(const Nesting *nesting, const Shape *shape) {
    return nesting->depth == shape->rank &&
           memcmp(nesting->lengths, shape->dims, (size_t)shape->rank * sizeof(int64_t)) == 0;
}

/* Turns the nesting of complex numbers' parts into that of the numbers. The innermost lists are
 * single pairs, unless they are longer or the given shape has an axis for them. */
static bool pair_up(Nesting *nesting, const Shape *given) {
    if (nesting->depth == 0 || nesting->lengths[nesting->depth - 1] % 2 != 0)
        return false;
    int64_t pairs = nesting->lengths[nesting->depth - 1] /= 2;
    if (pairs == 1 && nesting->depth > 1 && !(given && given->rank == nesting->depth))
        nesting->depth--;
    return true;
}

static Status choose_shape(Nesting nesting, DType dtype, const Shape *given, Shape *shape,
                           Error *error) {
    if (dtype_in(dtype, TYPES_COMPLEX) && !pair_up(&nesting, given))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "%s data is pairs of numbers (real, imaginary), but it has an odd count",
                    dtype_name(dtype));
    if (nesting.depth > SHAPE_MAX_RANK)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the lists nest too deep; a tensor has at most %d axes", SHAPE_MAX_RANK);
    *shape = (Shape){.rank = nesting.depth};
    memcpy(shape->dims, nesting.lengths, (size_t)nesting.depth * sizeof(int64_t));
    TRY(shape_check(shape, error));
    if (!given)
        return STATUS_OK;
    int64_t count = shape_count(shape);
    if (count != shape_count(given))
        return INVALID(error, "data",
                       "the shape %s has %" PRId64 " elements, but the data has %" PRId64,
                       shape_text(given).text, shape_count(given), count);
    if (nesting.depth > 1 && count > 0 && !nests_as(&nesting, given))
        return INVALID(
            error, "data",
            "the shape is %s, but the data is nested as %s; nest it alike, or not at all",
            shape_text(given).text, shape_text(shape).text);
    *shape = *given;
    return STATUS_OK;
}

/* A BYTES tensor starts empty, with room for its lengths and for all of the text. */
static Status allocate(Span data, DType dtype, const Shape *shape, Tensor *tensor, Error *error) {
    if (dtype != DTYPE_BYTES)
        return tensor_create(dtype, shape, tensor, error);
    size_t room = (size_t)(data.end - data.start) + (size_t)shape_count(shape) * sizeof(uint32_t);
    Buffer *buffer;
    TRY(buffer_create(room, &buffer, error));
    *tensor = (Tensor){dtype, *shape, buffer_data(buffer), 0, buffer};
    return STATUS_OK;
}

static Status read_strictly(Span text, Span data, DType dtype, const Shape *shape, Tensor *tensor,
                            Error *error) {
    Parser parser = {.text = text, .data = data, .dtype = element_part_type(dtype), .error = error};
    TRY(measure(&parser));
    if (promised_count(&parser) < 0) {
        TRY(parse(&parser));
        return FAIL(error, STATUS_INVALID_ARGUMENT, "the array is ragged");
    }
    Shape chosen;
    Status status = choose_shape(parser.nesting, dtype, shape, &chosen, error);
    if (status != STATUS_OK) {
        /* A fault in the text, which also spoils the count, is the one to tell. */
        TRY(parse(&parser));
        return status;
    }
    TRY(allocate(data, dtype, &chosen, tensor, error));
    parser.tensor = tensor;
    status = parse(&parser);
    if (status != STATUS_OK)
        tensor_release(tensor);
    return status;
}

static bool read_by_outline(Span data, const Outline *outline, DType dtype, const Shape *given,
                            Tensor *tensor) {
    Nesting nesting;
    Shape shape;
    Error unused;
    if (!outline_nesting(outline, &nesting) ||
        choose_shape(nesting, dtype, given, &shape, &unused) != STATUS_OK ||
        tensor_create(dtype, &shape, tensor, &unused) != STATUS_OK)
        return false;
    if (numbers_read(data, outline, &nesting, element_part_type(dtype), tensor->data))
        return true;
    tensor_release(tensor);
    return false;
}

static bool read_quickly(Span data, const Outline *kept, DType dtype, const Shape *shape,
                         Tensor *tensor) {
    if (dtype == DTYPE_BYTES || *data.start != '[')
        return false;
    if (kept)
        return read_by_outline(data, kept, dtype, shape, tensor);
    Outline outline;
    const char *at = data.start;
    return outline_trace(&at, data.end, &outline) &&
           read_by_outline(data, &outline, dtype, shape, tensor);
}

Status data_read(Span text, Span data, const Outline *outline, DType dtype, const Shape *shape,
                 Tensor *tensor, Error *error) {
    if (read_quickly(data, outline, dtype, shape, tensor))
        return STATUS_OK;
    return read_strictly(text, data, dtype, shape, tensor, error);
}
