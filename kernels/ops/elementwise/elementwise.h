/* How elementwise ops are declared. They have no candidates: the fusion pass finds each one's
 * formula in kernels/fusion/scalar_table.h, by the op's name. */
#pragma once

#include "kernels/core/batching.h"
#include "kernels/ops/elementwise/gradients.h"

/* An `infer` that broadcasts all inputs together, as NumPy does. */
Status elementwise_infer(const Node *node, ValueType *outputs, Error *error);

/* A type that loses nothing of either a base or an exponent. */
DType elementwise_power_type(DType base, DType exponent);

/* Declares and registers an op. The arguments after its name are more fields of the Op. */
#define ELEMENTWISE(op, ...)                                                               \
    static const Op op_##op = {                                                            \
        .name = #op, .infer = elementwise_infer, .batch = batch_elementwise, __VA_ARGS__}; \
    OP_REGISTER(op_##op)

/* A port of the op's main type. */
#define TYPED(port, set) \
    { .name = (port), .types = (set), .group = 1 }

/* The ports and example of an op with one input. */
#define ONE_INPUT(input, output, set)                                         \
    .inputs = PORTS(TYPED(input, set)), .outputs = PORTS(TYPED(output, set)), \
    .example = "{\"inputs\": {\"" input "\": [0.25, 1.5, 4]}}"

/* Declares the internal op that gradient_by_companion builds for `op`. */
#define COMPANION(op, specs)                                                \
    static const Op op_##op##Grad = {                                       \
        .name = #op "Grad",                                                 \
        .summary = "The gradient of " #op ".",                              \
        .flags = OP_INTERNAL,                                               \
        .inputs = PORTS(TYPED("X", TYPES_FLOAT), TYPED("dY", TYPES_FLOAT)), \
        .outputs = PORTS(TYPED("dX", TYPES_FLOAT)),                         \
        .attributes = (specs),                                              \
        .infer = elementwise_infer,                                         \
        .batch = batch_elementwise,                                         \
    };                                                                      \
    OP_REGISTER(op_##op##Grad)

#define EXAMPLE_SIGNED "{\"inputs\": {\"X\": [-1.5, 0, 2]}}"
#define EXAMPLE_PAIR "{\"inputs\": {\"A\": [[1, 2], [3, 4]], \"B\": [2, 4]}}"
