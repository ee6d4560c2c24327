/* Projection: X W^T + bias for all steps and directions of a recurrent layer. It is a Linear whose
 * result stays wide, so that a gate is rounded only once, after its function. */
#include "kernels/ops/matmul/product.h"
#include "kernels/ops/recurrent/recurrence.h"

static const Op projection_op;

const Value *recurrence_project(Builder *builder, const Recurrence *r, const Value *x,
                                const Value *w, const Value *bias) {
    int64_t features = x->shape.dims[2], rows = r->gates * r->hidden;
    x = build_reshape(builder, x, SHAPE(r->steps * r->batch, features));
    w = build_reshape(builder, w, SHAPE(r->directions * rows, features));
    if (bias)
        bias = build_reshape(builder, bias, SHAPE(r->directions * rows));
    ValueType type = {r->wide, SHAPE(r->steps * r->batch, r->directions * rows)};
    const Node *node =
        build_typed(builder, &projection_op, INPUTS(x, w, bias), 1, &type, r, sizeof *r);
    if (!node)
        return x;
    return build_reshape(builder, node->outputs[0], SHAPE(r->steps, r->batch, r->directions, rows));
}

static ProductSpec spec_of(const Node *node) {
    return (ProductSpec){node->inputs[0],     node->inputs[1], node->inputs[2],
                         .transpose_b = true, .alpha = 1,      .output = node->outputs[0]->dtype};
}

static bool expand_projection(Builder *builder, const Node *node, const Value **results) {
    results[0] = product_multiply(builder, spec_of(node));
    return true;
}

static void differentiate_projection(Builder *builder, const Node *node, const Backward *backward) {
    const Recurrence *r = recurrence_of(node);
    ProductSpec spec = spec_of(node);
    if (recurrence_keeps_gradients_wide(r, builder->options)) {
        spec.a = build_cast(builder, spec.a, r->wide);
        spec.b = build_cast(builder, spec.b, r->wide);
    }
    product_differentiate(builder, node, spec, backward);
    for (int i = 0; i < 2; i++)
        if (backward->input_grads[i])
            backward->input_grads[i] =
                build_cast(builder, backward->input_grads[i], node->inputs[i]->dtype);
}

static const Op projection_op = {
    .name = "Projection",
    .summary = "Multiplies all inputs of a recurrent layer by its weights, and adds its bias.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs = PORTS({"X", .types = TYPES_FLOAT}, {"W", .types = TYPES_FLOAT},
                    {"bias", .types = TYPES_FLOAT, .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"gates", .types = TYPES_FLOAT}),
    .expand = expand_projection,
    .gradient = differentiate_projection,
};
OP_REGISTER(projection_op);
