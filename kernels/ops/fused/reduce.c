/* Reduce: the one reduction that softmax, the norms, global pools and ONNX's Reduce ops expand
 * into. It keeps the reduced axes, with size 1. */
#include "kernels/core/builder.h"
#include "kernels/core/util.h"
#include "kernels/ops/fused/fused.h"
#include "kernels/ops/gradient/rules.h"

static const struct {
    const char *name;
    Instruction instruction;
} kinds[] = {
    {"sum", {INSTRUCTION_REDUCE, .function = SCALAR_Add}},
    {"prod", {INSTRUCTION_REDUCE, .function = SCALAR_Mul}},
    {"max", {INSTRUCTION_REDUCE, .function = SCALAR_Max}},
    {"min", {INSTRUCTION_REDUCE, .function = SCALAR_Min}},
    {"argmax", {INSTRUCTION_LOCATE, .function = SCALAR_Max}},
    {"argmin", {INSTRUCTION_LOCATE, .function = SCALAR_Min}},
    {"argmax_last", {INSTRUCTION_LOCATE, .function = SCALAR_Max, .last = true}},
    {"argmin_last", {INSTRUCTION_LOCATE, .function = SCALAR_Min, .last = true}},
};

Instruction reduce_instruction(const Node *node) {
    int kind = COUNT_OF(kinds) - 1;
    while (kind > 0 && !node_chose(node, "kind", kinds[kind].name))
        kind--;
    Instruction instruction = kinds[kind].instruction;
    instruction.dtype = DTYPE_INT64;
    if (instruction.kind == INSTRUCTION_REDUCE) {
        instruction.dtype = node->inputs[0]->dtype;
        instruction.constant = program_identity(instruction.function, instruction.dtype);
    }
    return instruction;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Value *x = node->inputs[0];
    const Attribute *axes = node_attribute(node, "axes");
    Instruction instruction = reduce_instruction(node);
    if (axes->count == 0 || (instruction.kind == INSTRUCTION_LOCATE && axes->count > 1))
        return INVALID(error, "attributes.axes",
                       "%d axes were given; a reduction takes at least one, and a search only one",
                       axes->count);
    bool orders = instruction.function == SCALAR_Max || instruction.function == SCALAR_Min;
    if (x->dtype == DTYPE_BOOL && !orders)
        return INVALID(error, "inputs.X", "BOOL has no sum or product; cast it to a number first");

    outputs[0] = (ValueType){instruction.dtype, x->shape};
    for (int i = 0; i < axes->count; i++) {
        int64_t axis = axes->integers[i];
        if (axis < (i == 0 ? 0 : axes->integers[i - 1] + 1) || axis >= x->shape.rank)
            return INVALID(error, "attributes.axes",
                           "axis %lld does not fit; axes must ascend from 0 and be below %d",
                           (long long)axis, x->shape.rank);
        outputs[0].shape.dims[axis] = 1;
    }
    return STATUS_OK;
}

static bool batch(Builder *builder, const Node *node, const Batching *batching,
                  const Value **results) {
    (void)batching;
    const Attribute *axes = node_attribute(node, "axes");
    int64_t shifted[SHAPE_MAX_RANK];
    for (int i = 0; i < axes->count; i++)
        shifted[i] = axes->integers[i] + 1;
    build_like(builder, node, INPUTS(node->inputs[0]),
               SETTINGS(SET_INTS("axes", axes->count, shifted)), results);
    return true;
}

static const Value *reduce_like(Builder *builder, const Node *node, const char *kind,
                                const Value *value) {
    const Value *result;
    build_like(builder, node, INPUTS(value), SETTINGS(SET_CHOICE("kind", kind)), &result);
    return result;
}

/* Elements that tie share the gradient equally. */
static const Value *extremum_gradient(Builder *builder, const Node *node, const Value *dy) {
    const Value *wins = BUILD(builder, "Equal", node->inputs[0], node->outputs[0]);
    const Value *share = build_cast(builder, wins, dy->dtype);
    const Value *ties = reduce_like(builder, node, "sum", share);
    return BUILD(builder, "Mul", share, BUILD(builder, "Div", dy, ties));
}

/* The product of the other elements: that of all but the zeros, divided by this one unless it is
 * zero, and zero if any other is. */
static const Value *product_gradient(Builder *builder, const Node *node, const Value *dy) {
    const Value *x = gradient_widen(builder, node->inputs[0]);
    const Value *is_zero = BUILD(builder, "Equal", x, build_scalar(builder, x->dtype, 0));
    const Value *own_zero = build_cast(builder, is_zero, x->dtype);
    const Value *factors = BUILD(builder, "Add", x, own_zero);
    const Value *total = BUILD(builder, "Mul", dy, reduce_like(builder, node, "prod", factors));
    const Value *zeros = reduce_like(builder, node, "sum", own_zero);
    const Value *no_other_zero = BUILD(builder, "Equal", zeros, own_zero);
    return gradient_mask(builder, no_other_zero, BUILD(builder, "Div", total, factors));
}

static void gradient(Builder *builder, const Node *node, const Backward *backward) {
    const Value *x = node->inputs[0], *dy = backward->output_grads[0];
    const Value *dx;
    if (node_chose(node, "kind", "sum"))
        dx = build_broadcast(builder, dy, x->shape);
    else if (node_chose(node, "kind", "prod"))
        dx = product_gradient(builder, node, gradient_widen(builder, dy));
    else
        dx = extremum_gradient(builder, node, gradient_widen(builder, dy));
    backward->input_grads[0] = build_cast(builder, dx, x->dtype);
}

const Op op_reduce = {
    .name = "Reduce",
    .summary = "Folds or searches a tensor along some of its axes.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"X", .types = TYPES_NUMBER | TYPE(BOOL), .group = 1}),
    .outputs = PORTS({"Y", .types = TYPES_NUMBER | TYPE(BOOL), .group = 1}),
    .attributes = ATTRIBUTES({"kind", .kind = ATTRIBUTE_CHOICE,
                              .choices = CHOICES("sum", "prod", "max", "min", "argmax", "argmin",
                                                 "argmax_last", "argmin_last")},
                             {"axes", .kind = ATTRIBUTE_INTS, .required = true}),
    .infer = infer,
    .batch = batch,
    .gradient = gradient,
};
OP_REGISTER(op_reduce);
