/* ArgMax and ArgMin. */
#include "kernels/ops/reduce/axes.h"

/* Reduce's kinds for the two ways of breaking a tie. */
typedef struct Kinds {
    const char *first;
    const char *last;
} Kinds;

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Shape *shape = &node->inputs[0]->shape;
    Axes axes;
    TRY(axes_from_attribute(node, &axes, error));
    if (axes_span(&axes, shape) == 0)
        return INVALID(error, "inputs.data",
                       "%s needs at least one element to choose from, but axis %d of %s is empty",
                       node->op->name, (int)axes.list[0], shape_text(shape).text);
    outputs[0].shape = axes_reduced_shape(&axes, *shape, node_int(node, "keepdims"));
    return STATUS_OK;
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Kinds *kinds = node->op->traits;
    const char *kind = node_int(node, "select_last_index") ? kinds->last : kinds->first;
    Axes axes = axes_of_attribute(node);
    const Value *x = build_cast(builder, node->inputs[0], dtype_widened(node->inputs[0]->dtype));
    const Value *indices = axes_reduce(builder, x, kind, &axes);
    results[0] = build_reshape(builder, indices, node->outputs[0]->shape);
    return true;
}

static const AttributeSpec attributes[] = {
    {"axis", "dim", ATTRIBUTE_INT,
     .warning = "axis defaults to 0, as in ONNX, where PyTorch searches the flattened tensor; "
                "give axis to choose"},
    AXES_KEEPDIMS,
    {"select_last_index", NULL, ATTRIBUTE_FLAG},
    {0},
};

#define SEARCH(op, kind, what)                                           \
    static const Op op = {                                               \
        .name = #op,                                                     \
        .summary = "The index of the " what " element along an axis.",   \
        .example = "{\"inputs\": {\"data\": [[1, 5, 3], [6, 2, 4]]}, "   \
                   "\"attributes\": {\"axis\": -1, \"keepdims\": 0}}",   \
        .inputs = PORTS({"data", NULL, TYPES_NUMBER}),                   \
        .outputs = PORTS({"reduced", NULL, TYPE(INT64)}),                \
        .attributes = attributes,                                        \
        .traits = &(const Kinds){.first = (kind), .last = kind "_last"}, \
        .infer = infer,                                                  \
        .expand = expand,                                                \
    };                                                                   \
    OP_REGISTER(op)

SEARCH(ArgMax, "argmax", "largest");
SEARCH(ArgMin, "argmin", "smallest");
