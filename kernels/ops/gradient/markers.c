/* Seed, Grad and Detach. The first two stand for no node of the request, so their errors name
 * values instead. */
#include "kernels/ops/gradient/markers.h"

#include "kernels/core/batching.h"
#include "kernels/ops/elementwise/gradients.h"

static const char *name_of(const Value *value) {
    return value->name ? value->name : "a value";
}

static Status check_floating(const Value *value, Error *error) {
    if (dtype_in(value->dtype, TYPES_FLOAT))
        return STATUS_OK;
    return FAIL(error, STATUS_INVALID_ARGUMENT, "%.80s is %s, and only %s has a gradient",
                name_of(value), dtype_name(value->dtype), dtype_set_text(TYPES_FLOAT).text);
}

static Status check_seed(const Value *value, const Value *seed, Error *error) {
    TRY(check_floating(value, error));
    if (seed->dtype != value->dtype)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the seed is %s, but must have the datatype of %.80s, which is %s",
                    dtype_name(seed->dtype), name_of(value), dtype_name(value->dtype));
    if (!shape_broadcasts_to(&seed->shape, &value->shape))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the seed has the shape %s, but must broadcast to that of %.80s, which is %s",
                    shape_text(&seed->shape).text, name_of(value), shape_text(&value->shape).text);
    return STATUS_OK;
}

static Status infer_seed(const Node *node, ValueType *outputs, Error *error) {
    outputs[0].shape = (Shape){0};
    Status status = check_seed(node->inputs[0], node->inputs[1], error);
    if (status != STATUS_OK)
        error_locate(error, "inputs.%s", name_of(node->inputs[1]));
    return status;
}

const Op op_seed = {
    .name = "Seed",
    .summary = "Starts the gradient at a value.",
    .flags = OP_INTERNAL,
    .inputs =
        PORTS({"V", .types = TYPES_ALL}, {"seed", .types = TYPES_ALL, .flags = PORT_LIKE_FIRST},
              {"earlier", .types = TYPE(BOOL), .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"seeds", .types = TYPE(BOOL)}),
    .infer = infer_seed,
};
OP_REGISTER(op_seed);

static Status infer_grad(const Node *node, ValueType *outputs, Error *error) {
    outputs[0].shape = node->inputs[0]->shape;
    Status status = check_floating(node->inputs[0], error);
    if (status != STATUS_OK)
        error_locate(error, "outputs");
    return status;
}

const Op op_grad = {
    .name = "Grad",
    .summary = "The gradient that the seeds give a value.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"X", .types = TYPES_ALL, .group = 1}, {"seeds", .types = TYPE(BOOL)}),
    .outputs = PORTS({"gradient", .types = TYPES_ALL, .group = 1}),
    .infer = infer_grad,
};
OP_REGISTER(op_grad);

static const Op op_detach = {
    .name = "Detach",
    .summary = "Returns its input, and passes no gradient back.",
    .flags = OP_INTERNAL | OP_VIEW,
    .inputs = PORTS({"X", .types = TYPES_ALL, .group = 1}),
    .outputs = PORTS({"Y", .types = TYPES_ALL, .group = 1}),
    .infer = op_infer_same,
    .batch = batch_view,
    .gradient = gradient_none,
};
OP_REGISTER(op_detach);
