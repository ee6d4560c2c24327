/* The ONNX reader on a small file that has a bit of everything, whole and damaged. */
#include <stdlib.h>
#include <string.h>

#include "api/formats/onnx.h"
#include "api/formats/onnx/proto.h"
#include "kernels/core/text.h"
#include "kernels/core/util.h"
#include "tests/unit/test.h"

enum { WEIGHT_COUNT = 300, EXTERNAL_BYTES = 2048, EXTERNAL_OFFSET = 8 };

static void put_varint(Text *text, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        text_append(text, &(uint8_t){(uint8_t)(number | 0x80)}, 1);
    text_append(text, &(uint8_t){(uint8_t)number}, 1);
}

static Text number(int field, int64_t value) {
    Text text = {0};
    put_varint(&text, (uint64_t)field << 3 | WIRE_VARINT);
    put_varint(&text, (uint64_t)value);
    return text;
}

static Text bytes(int field, const void *data, size_t length) {
    Text text = {0};
    put_varint(&text, (uint64_t)field << 3 | WIRE_BYTES);
    put_varint(&text, length);
    text_append(&text, data, length);
    return text;
}

static Text string(int field, const char *value) {
    return bytes(field, value, strlen(value));
}

/* This and `nest` consume their parts. */
static Text join(Text *parts) {
    Text text = {0};
    for (; parts->data; parts++) {
        text_append(&text, parts->data, parts->length);
        text_destroy(parts);
    }
    return text;
}

static Text nest(int field, Text body) {
    Text text = bytes(field, body.data, body.length);
    text_destroy(&body);
    return text;
}

#define JOIN(...) join((Text[]){__VA_ARGS__, {0}})
#define MESSAGE(field, ...) nest(field, JOIN(__VA_ARGS__))

static Text port(int field, const char *name, DType dtype) {
    Text shape = MESSAGE(TENSOR_TYPE_SHAPE, MESSAGE(SHAPE_DIMENSION, string(DIMENSION_NAME, "N")),
                         MESSAGE(SHAPE_DIMENSION, number(DIMENSION_SIZE, WEIGHT_COUNT)));
    return MESSAGE(
        field, string(INFO_NAME, name),
        MESSAGE(INFO_TYPE, MESSAGE(TYPE_TENSOR, number(TENSOR_TYPE_ELEMENT, dtype), shape)));
}

static Text node(int field, const char *op, const char *input, const char *output, Text more) {
    return MESSAGE(field, string(NODE_OP, op), string(NODE_INPUT, input),
                   string(NODE_OUTPUT, output), more);
}

static Text argument(const char *name, int type, Text value) {
    return MESSAGE(NODE_ARGUMENT, string(ARGUMENT_NAME, name), number(ARGUMENT_TYPE, type), value);
}

static Text initializer(const char *name, DType dtype, int64_t count, Text data) {
    return MESSAGE(GRAPH_INITIALIZER, string(TENSOR_NAME, name), number(TENSOR_TYPE, dtype),
                   number(TENSOR_DIMS, count), data);
}

static Text entry(const char *key, const char *value) {
    return MESSAGE(TENSOR_EXTERNAL, string(ENTRY_KEY, key), string(ENTRY_VALUE, value));
}

static Text branch(const char *name, const char *captured) {
    return argument(name, 5,
                    MESSAGE(ARGUMENT_GRAPH,
                            node(GRAPH_NODE, "Add", "sum", "inner", string(NODE_INPUT, captured)),
                            port(GRAPH_OUTPUT, "inner", DTYPE_FP32)));
}

static Text sample_file(const char *location) {
    static const float weight[WEIGHT_COUNT] = {1.5F};
    Text graph = MESSAGE(
        MODEL_GRAPH, port(GRAPH_INPUT, "x", DTYPE_FP32), port(GRAPH_OUTPUT, "y", DTYPE_FP32),
        initializer("w", DTYPE_FP32, WEIGHT_COUNT, bytes(TENSOR_RAW, weight, sizeof weight)),
        initializer("flag", DTYPE_BOOL, 1, number(TENSOR_INT32S, 1)),
        initializer(
            "far", DTYPE_FP32, WEIGHT_COUNT,
            JOIN(number(TENSOR_LOCATION, 1), entry("location", location), entry("offset", "8"))),
        node(GRAPH_NODE, "Add", "x", "sum", string(NODE_INPUT, "w")),
        node(GRAPH_NODE, "If", "flag", "chosen",
             JOIN(branch("then_branch", "far"), branch("else_branch", "x"))),
        node(GRAPH_NODE, "Unsqueeze", "chosen", "wide",
             argument("axes", 7, number(ARGUMENT_INTS, 0))),
        node(GRAPH_NODE, "Own", "wide", "y", argument("along", 2, number(ARGUMENT_INT, 2))));
    Text function =
        MESSAGE(MODEL_FUNCTION, string(FUNCTION_NAME, "Own"), string(FUNCTION_INPUT, "a"),
                string(FUNCTION_OUTPUT, "b"), string(FUNCTION_PARAMETER, "along"),
                node(FUNCTION_NODE, "Softmax", "a", "b",
                     argument("axis", 2, string(ARGUMENT_REFERENCE, "along"))));
    return JOIN(number(MODEL_IR_VERSION, 8), graph, MESSAGE(MODEL_OPSET, number(OPSET_VERSION, 11)),
                function);
}

static Status open_zeros(void *opened, const char *path, Buffer **buffer, size_t *size,
                         Error *error) {
    (void)path;
    ++*(int *)opened;
    *size = EXTERNAL_BYTES;
    TRY(buffer_create(*size, buffer, error));
    memset(buffer_data(*buffer), 0, *size);
    return STATUS_OK;
}

TEST(onnx, weights_stay_where_they_are) {
    Text file = sample_file("weights/far.bin");
    int opened = 0;
    OnnxModel *model;
    Error error;
    REQUIRE_OK(
        onnx_read(NULL, file.data, file.length, &(OnnxFiles){open_zeros, &opened}, &model, &error),
        error);
    REQUIRE(model->input_count == 1 && model->weight_count == 2 && opened == 1);
    CU_ASSERT(shape_equal(&model->inputs[0].shape, &SHAPE(-1, WEIGHT_COUNT)));
    CU_ASSERT_STRING_EQUAL(model->inputs[0].axis_names[0], "N");
    const char *inside = model->weights[0].data;
    CU_ASSERT(inside > file.data && inside < file.data + file.length);
    CU_ASSERT(dtype_load(DTYPE_FP32, inside, 0) == 1.5);
    CU_ASSERT(model->weights[1].data ==
              (char *)buffer_data(model->weights[1].buffer) + EXTERNAL_OFFSET);

    /* Both branches take all that either reads: sum, far and x. */
    const Node *choice = model->graph->nodes[1];
    CU_ASSERT(choice->input_count == 4);
    CU_ASSERT(node_attribute(choice, "then_branch")->graph->input_count == 3);
    CU_ASSERT(node_attribute(choice, "else_branch")->graph->capture_count == 3);
    onnx_destroy(model);
    text_destroy(&file);
}

TEST(onnx, external_data_stays_in_the_folder) {
    const char *outside[] = {"../far.bin", "/far.bin",    "a/../../far.bin",
                             "a//..",      "..\\far.bin", ""};
    for (int i = 0; i < COUNT_OF(outside); i++) {
        Text file = sample_file(outside[i]);
        int opened = 0;
        OnnxModel *model;
        Error error;
        Status status = onnx_read(NULL, file.data, file.length, &(OnnxFiles){open_zeros, &opened},
                                  &model, &error);
        CU_ASSERT(status == STATUS_INVALID_ARGUMENT && opened == 0 && !model);
        text_destroy(&file);
    }
}

static void check_order(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        for (int port_index = 0; port_index < graph->nodes[i]->input_count; port_index++) {
            const Value *input = graph->nodes[i]->inputs[port_index];
            REQUIRE(!input || (input->id >= 0 && input->id < graph->value_count &&
                               graph->values[input->id] == input));
            REQUIRE(!input || input->kind != VALUE_COMPUTED || input->producer->id < i);
        }
    }
}

/* Reads a copy of the exact size, so that a sanitizer sees any step past its end. */
static bool is_accepted(const char *data, size_t length) {
    REQUIRE(length > 0);
    char *copy = malloc(length);
    REQUIRE(copy);
    memcpy(copy, data, length);
    int opened = 0;
    OnnxModel *model;
    Error error;
    Status status =
        onnx_read(NULL, copy, length, &(OnnxFiles){open_zeros, &opened}, &model, &error);
    CU_ASSERT(status == STATUS_OK || status == STATUS_INVALID_ARGUMENT ||
              status == STATUS_UNSUPPORTED);
    if (status == STATUS_OK)
        check_order(model->graph);
    for (int i = 0; status == STATUS_OK && i < model->subgraph_count; i++)
        check_order(model->subgraphs[i]);
    onnx_destroy(model);
    free(copy);
    return status == STATUS_OK;
}

TEST(onnx, refuses_every_cut) {
    Text file = sample_file("far.bin");
    CU_ASSERT(is_accepted(file.data, file.length));
    for (size_t length = 1; length < file.length; length++)
        CU_ASSERT(!is_accepted(file.data, length));
    text_destroy(&file);
}

TEST(onnx, survives_damage) {
    enum { ROUNDS = 4000 };
    uint64_t state = 1;
    int accepted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        Text file = sample_file("far.bin");
        REQUIRE(file.data);
        for (int64_t left = test_random_between(&state, 1, 4); left > 0; left--) {
            char *at = &file.data[test_random_between(&state, 0, (int64_t)file.length - 1)];
            uint64_t bits = test_random(&state);
            *at = (char)(round % 2 ? bits : (uint8_t)*at ^ 1U << bits % 8);
        }
        accepted += is_accepted(file.data, file.length);
        text_destroy(&file);
    }
    CU_ASSERT(accepted > 0 && accepted < ROUNDS);
}
