/* Protobuf's wire format, and the shape of ONNX's messages in it. */
#include "api/formats/onnx/proto.h"

#include <string.h>

#include "kernels/core/utf8.h"

/* A subgraph takes three levels. */
enum { MOST_DEPTH = 100, MOST_FIELDS = 32, VARINT_BYTES = 10 };

typedef struct Field {
    uint64_t number;
    Wire wire;
    uint64_t bits;
    Span bytes;
} Field;

/* What a field holds. */
typedef enum Content {
    UNREAD,
    INTEGER,
    FLOAT,
    INTEGERS,
    FLOATS,
    DOUBLES,
    BYTES,
    TEXT,
    /* Messages. */
    MODEL,
    OPSET,
    GRAPH,
    NODE,
    FUNCTION,
    ARGUMENT,
    TENSOR,
    ENTRY,
    INFO,
    TYPE,
    TYPE_OF_TENSOR,
    SHAPE,
    DIMENSION,
    CONTENT_END,
    ONCE = 64, /* on a message that is not repeated: protobuf would merge two, and this does not */
} Content;

static const uint8_t contents[CONTENT_END][MOST_FIELDS] = {
    [MODEL] = {[MODEL_IR_VERSION] = INTEGER,
               [MODEL_GRAPH] = GRAPH | ONCE,
               [MODEL_OPSET] = OPSET,
               [MODEL_FUNCTION] = FUNCTION},
    [OPSET] = {[OPSET_DOMAIN] = TEXT, [OPSET_VERSION] = INTEGER},
    [GRAPH] = {[GRAPH_NODE] = NODE,
               [GRAPH_INITIALIZER] = TENSOR,
               [GRAPH_INPUT] = INFO,
               [GRAPH_OUTPUT] = INFO,
               [GRAPH_SPARSE] = BYTES},
    [NODE] = {[NODE_INPUT] = TEXT,
              [NODE_OUTPUT] = TEXT,
              [NODE_NAME] = TEXT,
              [NODE_OP] = TEXT,
              [NODE_ARGUMENT] = ARGUMENT,
              [NODE_DOMAIN] = TEXT,
              [NODE_OVERLOAD] = TEXT},
    [FUNCTION] = {[FUNCTION_NAME] = TEXT,
                  [FUNCTION_INPUT] = TEXT,
                  [FUNCTION_OUTPUT] = TEXT,
                  [FUNCTION_PARAMETER] = TEXT,
                  [FUNCTION_NODE] = NODE,
                  [FUNCTION_OPSET] = OPSET,
                  [FUNCTION_DOMAIN] = TEXT,
                  [FUNCTION_DEFAULT] = ARGUMENT,
                  [FUNCTION_OVERLOAD] = TEXT},
    [ARGUMENT] = {[ARGUMENT_NAME] = TEXT,
                  [ARGUMENT_FLOAT] = FLOAT,
                  [ARGUMENT_INT] = INTEGER,
                  [ARGUMENT_STRING] = BYTES,
                  [ARGUMENT_TENSOR] = TENSOR | ONCE,
                  [ARGUMENT_GRAPH] = GRAPH | ONCE,
                  [ARGUMENT_FLOATS] = FLOATS,
                  [ARGUMENT_INTS] = INTEGERS,
                  [ARGUMENT_STRINGS] = BYTES,
                  [ARGUMENT_TYPE] = INTEGER,
                  [ARGUMENT_REFERENCE] = TEXT},
    [TENSOR] = {[TENSOR_DIMS] = INTEGERS,
                [TENSOR_TYPE] = INTEGER,
                [TENSOR_FLOATS] = FLOATS,
                [TENSOR_INT32S] = INTEGERS,
                [TENSOR_INT64S] = INTEGERS,
                [TENSOR_NAME] = TEXT,
                [TENSOR_RAW] = BYTES,
                [TENSOR_DOUBLES] = DOUBLES,
                [TENSOR_UINT64S] = INTEGERS,
                [TENSOR_EXTERNAL] = ENTRY,
                [TENSOR_LOCATION] = INTEGER},
    [ENTRY] = {[ENTRY_KEY] = TEXT, [ENTRY_VALUE] = TEXT},
    [INFO] = {[INFO_NAME] = TEXT, [INFO_TYPE] = TYPE | ONCE},
    [TYPE] = {[TYPE_TENSOR] = TYPE_OF_TENSOR | ONCE,
              [TYPE_SEQUENCE] = BYTES,
              [TYPE_MAP] = BYTES,
              [TYPE_SPARSE] = BYTES,
              [TYPE_OPTIONAL] = BYTES},
    [TYPE_OF_TENSOR] = {[TENSOR_TYPE_ELEMENT] = INTEGER, [TENSOR_TYPE_SHAPE] = SHAPE | ONCE},
    [SHAPE] = {[SHAPE_DIMENSION] = DIMENSION},
    [DIMENSION] = {[DIMENSION_SIZE] = INTEGER, [DIMENSION_NAME] = TEXT},
};

static bool take_bytes(Span *rest, uint64_t length, Span *taken) {
    if (length > rest->length)
        return false;
    *taken = (Span){rest->at, length};
    *rest = (Span){rest->at + length, rest->length - length};
    return true;
}

static bool take_number(Span *rest, Wire wire, uint64_t *bits) {
    Span taken;
    *bits = 0;
    if (wire == WIRE_32 || wire == WIRE_64) {
        if (!take_bytes(rest, wire == WIRE_32 ? 4 : 8, &taken))
            return false;
        memcpy(bits, taken.at, taken.length);
        return true;
    }
    for (size_t i = 0; wire == WIRE_VARINT && i < VARINT_BYTES && i < rest->length; i++) {
        uint8_t byte = (uint8_t)rest->at[i];
        *bits |= (uint64_t)(byte & 0x7F) << (7 * i);
        if (byte < 0x80)
            return take_bytes(rest, i + 1, &taken);
    }
    return false;
}

static bool take_field(Span *rest, Field *field) {
    uint64_t tag;
    if (!take_number(rest, WIRE_VARINT, &tag))
        return false;
    *field = (Field){tag >> 3, (Wire)(tag & 7)};
    if (field->wire != WIRE_BYTES)
        return take_number(rest, field->wire, &field->bits);
    return take_number(rest, WIRE_VARINT, &field->bits) &&
           take_bytes(rest, field->bits, &field->bytes);
}

static bool find_field(Span *rest, int number, Field *field) {
    while (take_field(rest, field))
        if (field->number == (uint64_t)number)
            return true;
    return false;
}

bool proto_is_text(Span span) {
    for (size_t i = 0; i < span.length;) {
        uint32_t code;
        int size = utf8_decode(span.at + i, span.length - i, &code);
        if (size == 0 || code == 0)
            return false;
        i += (size_t)size;
    }
    return true;
}

static bool holds_numbers(const Field *field, Wire wire) {
    if (field->wire != WIRE_BYTES)
        return field->wire == wire;
    Span rest = field->bytes;
    for (uint64_t bits; rest.length > 0;)
        if (!take_number(&rest, wire, &bits))
            return false;
    return true;
}

static bool holds(const Field *field, Content content) {
    switch (content) {
    case UNREAD:
        return field->number != 0;
    case INTEGER:
        return field->wire == WIRE_VARINT;
    case FLOAT:
        return field->wire == WIRE_32;
    case INTEGERS:
        return holds_numbers(field, WIRE_VARINT);
    case FLOATS:
        return holds_numbers(field, WIRE_32);
    case DOUBLES:
        return holds_numbers(field, WIRE_64);
    default:
        return field->wire == WIRE_BYTES && (content != TEXT || proto_is_text(field->bytes));
    }
}

static Status check_message(Span rest, Content message, int depth, const char *file, Error *error) {
    if (depth > MOST_DEPTH)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the ONNX file nests messages more than %d deep", MOST_DEPTH);
    bool seen[MOST_FIELDS] = {0};
    while (rest.length > 0) {
        size_t offset = (size_t)(rest.at - file);
        Field field;
        if (!take_field(&rest, &field))
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "the ONNX file is cut off or damaged: the field at byte %zu does not end; "
                        "send the whole file",
                        offset);
        size_t index = field.number < MOST_FIELDS ? field.number : 0;
        Content content = contents[message][index] & ~ONCE;
        if (!holds(&field, content) || (seen[index] && contents[message][index] & ONCE))
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "the ONNX file is damaged: the field at byte %zu is not what ONNX has "
                        "there; export it again",
                        offset);
        seen[index] = true;
        if (content >= MODEL)
            TRY(check_message(field.bytes, content, depth + 1, file, error));
    }
    return STATUS_OK;
}

Status proto_check(Span model, Error *error) {
    return check_message(model, MODEL, 0, model.at, error);
}

bool proto_next(Span *rest, int number, Span *found) {
    Field field;
    if (!find_field(rest, number, &field))
        return false;
    *found = field.bytes;
    return true;
}

size_t proto_count(Span message, int number) {
    size_t count = 0;
    for (Field field; find_field(&message, number, &field);)
        count++;
    return count;
}

/* Of a field that comes twice, the last counts. */
Span proto_bytes(Span message, int number) {
    Span last = {0};
    for (Field field; find_field(&message, number, &field);)
        last = field.bytes;
    return last;
}

int64_t proto_integer(Span message, int number, int64_t fallback) {
    for (Field field; find_field(&message, number, &field);)
        fallback = (int64_t)field.bits;
    return fallback;
}

float proto_float(uint64_t bits) {
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

bool proto_next_number(Numbers *numbers, uint64_t *bits) {
    while (numbers->packed.length == 0) {
        Field field;
        if (!find_field(&numbers->rest, numbers->number, &field))
            return false;
        *bits = field.bits;
        if (field.wire != WIRE_BYTES)
            return true;
        numbers->packed = field.bytes;
    }
    return take_number(&numbers->packed, numbers->wire, bits);
}

size_t proto_count_numbers(Numbers numbers) {
    size_t count = 0;
    for (uint64_t bits; proto_next_number(&numbers, &bits);)
        count++;
    return count;
}
