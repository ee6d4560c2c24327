/* The Hann, Hamming and Blackman windows: sums of cosines, which become constants of the plan. */
#include <math.h>
#include <stdlib.h>

#include "kernels/ops/single.h"

enum { LONGEST = 1 << 20, TERMS = 3 };

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    outputs[0].shape = SHAPE(0);
    return single_read(node, 0, 0, LONGEST, &outputs[0].shape.dims[0], error);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const double *terms = node->op->traits;
    const Value *output = node->outputs[0];
    int64_t size = output->shape.dims[0];
    int64_t period = node_int(node, "periodic") ? size : size - 1;
    void *data = malloc(value_bytes(output) + 1);
    builder_has(builder, data);
    for (int64_t i = 0; data && i < size; i++) {
        /* A symmetric window of one point is its middle. */
        double angle = period == 0 ? M_PI : 2 * M_PI * (double)i / (double)period;
        dtype_store(output->dtype, data, i,
                    terms[0] - terms[1] * cos(angle) + terms[2] * cos(2 * angle));
    }
    results[0] = build_constant(builder, output->dtype, &output->shape, data);
    free(data);
    return true;
}

#define COSINE_WINDOW(op, person, ...)                                                            \
    static const Op op = {                                                                        \
        .name = #op,                                                                              \
        .summary = "The " person " window of a given size, periodic or symmetric.",               \
        .example = "{\"inputs\": {\"size\": 8}}",                                                 \
        .inputs = PORTS({"size", "window_length", TYPES_INDEX, .flags = PORT_HOST}),              \
        .outputs = PORTS({"output", .types = TYPES_NUMBER, .type_attribute = "output_datatype"}), \
        .attributes =                                                                             \
            ATTRIBUTES({"periodic", .kind = ATTRIBUTE_FLAG, .integer = 1},                        \
                       {"output_datatype", "dtype", ATTRIBUTE_DTYPE, .integer = DTYPE_FP32}),     \
        .traits = (const double[TERMS]){__VA_ARGS__},                                             \
        .infer = infer,                                                                           \
        .expand = expand,                                                                         \
    };                                                                                            \
    OP_REGISTER(op)

COSINE_WINDOW(HannWindow, "Hann", 0.5, 0.5);
COSINE_WINDOW(HammingWindow, "Hamming", 25.0 / 46, 21.0 / 46); /* PyTorch rounds to 0.54 */
COSINE_WINDOW(BlackmanWindow, "Blackman", 0.42, 0.5, 0.08);
