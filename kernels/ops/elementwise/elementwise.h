/* How elementwise ops are declared. They have no candidates: the fusion pass finds each one's
 * formula in kernels/fusion/scalar_table.h, by the op's name. */
#pragma once

#include "kernels/core/batching.h"

/* An `infer` that broadcasts all inputs together, as NumPy does. */
Status elementwise_infer(const Node *node, ValueType *outputs, Error *error);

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

#define EXAMPLE_SIGNED "{\"inputs\": {\"X\": [-1.5, 0, 2]}}"
#define EXAMPLE_PAIR "{\"inputs\": {\"A\": [[1, 2], [3, 4]], \"B\": [2, 4]}}"
