/* ONNX's protobuf messages, read in place. proto_check walks a whole file once; after it has
 * passed, nothing else here can fail. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/core/error.h"

/* Field numbers, from onnx.proto. */
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_FUNCTION = 25 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum {
    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE = 15
};
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP = 4,
    NODE_ARGUMENT = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8
};
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_PARAMETER = 6,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13
};
/* An AttributeProto is called an argument here, to tell it from a Node's Attribute. */
enum {
    ARGUMENT_NAME = 1,
    ARGUMENT_FLOAT = 2,
    ARGUMENT_INT = 3,
    ARGUMENT_STRING = 4,
    ARGUMENT_TENSOR = 5,
    ARGUMENT_GRAPH = 6,
    ARGUMENT_FLOATS = 7,
    ARGUMENT_INTS = 8,
    ARGUMENT_STRINGS = 9,
    ARGUMENT_TYPE = 20,
    ARGUMENT_REFERENCE = 21
};
enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { INFO_NAME = 1, INFO_TYPE = 2 };
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP = 5, TYPE_SPARSE = 8, TYPE_OPTIONAL = 9 };
enum { TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2 };
enum { SHAPE_DIMENSION = 1 };
enum { DIMENSION_SIZE = 1, DIMENSION_NAME = 2 };

/* A message or a string. `at` is NULL for one that is absent, which reads as empty. */
typedef struct Span {
    const char *at;
    size_t length;
} Span;

typedef enum Wire { WIRE_VARINT = 0, WIRE_64 = 1, WIRE_BYTES = 2, WIRE_32 = 5 } Wire;

/* Checks the framing of a ModelProto, the wire types of the fields above, and that names are text.
 */
Status proto_check(Span model, Error *error);

/* UTF-8, without a NUL. */
bool proto_is_text(Span span);

/* Steps through a repeated string or message: `for (Span rest = all, one; proto_next(...);)`. */
bool proto_next(Span *rest, int number, Span *found);

size_t proto_count(Span message, int number);
Span proto_bytes(Span message, int number);

/* An integer, or the bits of a float. */
int64_t proto_integer(Span message, int number, int64_t fallback);
float proto_float(uint64_t bits);

/* Steps through repeated numbers, packed or not. Start from {message, number, wire}. */
typedef struct Numbers {
    Span rest;
    int number;
    Wire wire;
    Span packed;
} Numbers;

bool proto_next_number(Numbers *numbers, uint64_t *bits);
size_t proto_count_numbers(Numbers numbers);
