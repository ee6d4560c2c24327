/* Inputs that hold one number. */
#include "kernels/ops/single.h"

#include <inttypes.h>

Status single_check(const Node *node, int input, Error *error) {
    const Value *value = node->inputs[input];
    if (!value || shape_count(&value->shape) == 1)
        return STATUS_OK;
    return INVALID_INPUT(error, node, input, "%s has the shape %s, but must be one number",
                         node->op->inputs[input].name, shape_text(&value->shape).text);
}

Status single_read(const Node *node, int input, int64_t least, int64_t most, int64_t *number,
                   Error *error) {
    const Value *value = node->inputs[input];
    if (!value)
        return STATUS_OK;
    TRY(single_check(node, input, error));
    const char *name = node->op->inputs[input].name;
    if (value->kind != VALUE_CONSTANT)
        return FAIL(error, STATUS_INTERNAL, "%s is not known when the plan is built", name);
    *number = dtype_load_integer(value->dtype, value->constant, 0);
    if (*number >= least && *number <= most)
        return STATUS_OK;
    return INVALID_INPUT(error, node, input,
                         "%s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, name,
                         *number, least, most);
}

const Value *single_build(Builder *builder, const Node *node, int input, DType dtype) {
    return build_cast(builder, build_reshape(builder, node->inputs[input], (Shape){0}), dtype);
}

const Value *single_apply(Builder *builder, const char *op, const Value *value, double number) {
    return BUILD(builder, op, value, build_scalar(builder, value->dtype, number));
}
