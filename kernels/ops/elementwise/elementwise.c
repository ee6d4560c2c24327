/* The shape rule of elementwise ops. */
#include "kernels/ops/elementwise/elementwise.h"

Status elementwise_infer(const Node *node, ValueType *outputs, Error *error) {
    Shape shape = {0};
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        Shape before = shape;
        if (!input || shape_broadcast(&before, &input->shape, &shape))
            continue;
        const char *port = op_port_at(node->op->inputs, i)->name;
        error_format(error, STATUS_INVALID_ARGUMENT,
                     "the shape %s of %s does not broadcast with %s; counting from the last axis, "
                     "sizes must be equal or 1",
                     shape_text(&input->shape).text, port, shape_text(&before).text);
        error_locate(error, "inputs.%s", port);
        return STATUS_INVALID_ARGUMENT;
    }
    outputs[0].shape = shape;
    return STATUS_OK;
}
