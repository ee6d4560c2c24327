/* Carries one layout, channels last, through a convolutional net that computes in 16 or 8 bits,
 * since tensor cores read no other. A value's twin is its channels-last form, and it is marked when
 * it was computed so. The transposes back are dropped wherever nothing reads them. */
#include "kernels/core/device.h"
#include "kernels/fusion/scalar.h"
#include "scheduler/passes/optimise/optimiser.h"

enum { RANK = 4 };

static const int64_t to_last[RANK] = {0, 2, 3, 1};
static const int64_t to_first[RANK] = {0, 3, 1, 2}; /* also where each axis goes */

/* They have the attribute channels_last, which concerns only their first input and output. */
static const char *const either_layout[] = {"Conv",
                                            "ConvTranspose",
                                            "MaxPool",
                                            "AveragePool",
                                            "GlobalAveragePool",
                                            "GlobalMaxPool",
                                            "BatchNormalization",
                                            "GroupNormalization",
                                            "InstanceNormalization",
                                            NULL};

/* Whether the layout starts at this node. For 16 bits a GPU wants it, and so does the CPU's mode
 * that has a GPU's manners. */
static bool leads(const Optimiser *optimiser, const Node *node) {
    if (match_calibrated_conv(optimiser, node) || match_byte_conv(optimiser, node))
        return true;
    return match_op(node, "Conv") && dtype_size(node->outputs[0]->dtype) == 2 &&
           optimiser->builder->device->backend->capture_begin != NULL;
}

static const Value *build_last(Builder *builder, const Value *value) {
    Shape shape = value->shape;
    while (shape.rank < RANK)
        shape_insert(&shape, 0, 1);
    return build_transpose(builder, build_reshape(builder, value, shape), to_last);
}

/* A conversion that treats every element alike, and so commutes with a transpose. */
static bool converts(const Node *node) {
    bool scales = match_op(node, "QuantizeLinear") || match_op(node, "DequantizeLinear");
    return match_op(node, "Cast") ||
           (scales && node->inputs[1]->shape.rank <= 1 &&
            shape_count(&node->inputs[1]->shape) == 1 && node_int(node, "block_size") == 0);
}

static const Value *last_value(Optimiser *optimiser, const Value *old) {
    const Value **twin = &optimiser->twins[old->id];
    const Node *node = old->producer;
    Builder *builder = optimiser->builder;
    if (!*twin && converts(node)) { /* as in build_first; and a Conv still finds its bytes */
        const Value *inputs[3] = {0};
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = optimiser_value(optimiser, node->inputs[i]);
        inputs[0] = build_last(builder, inputs[0]);
        build_like(builder, node, (Inputs){node->input_count, inputs}, NULL, twin);
    }
    if (!*twin)
        *twin = build_last(builder, optimiser_value(optimiser, old));
    return *twin;
}

/* A cast and a transpose share a kernel if the transpose comes first. */
static const Value *build_first(Builder *builder, const Value *last) {
    const Node *cast = match_producer(last, "Cast");
    const Value *first = build_transpose(builder, cast ? cast->inputs[0] : last, to_first);
    if (cast)
        build_like(builder, cast, INPUTS(first), NULL, &first);
    return first;
}

static void set_result(Optimiser *optimiser, const Value *old, const Value *last) {
    optimiser->rewrite.mapped[old->id] = build_first(optimiser->builder, last);
    optimiser->twins[old->id] = last;
    optimiser->marks[old->id] = true;
}

/* Rebuilds the node with its first `moved` inputs, and its images, channels last. */
static bool run_last(Optimiser *optimiser, const Node *node, int moved, const Setting *settings) {
    const Value **inputs = optimiser_ports(optimiser, node);
    if (!inputs)
        return true;
    const Value **results = inputs + node->input_count;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        inputs[i] = input && input->shape.rank > 0 && i < moved ? last_value(optimiser, input)
                                                                : optimiser_value(optimiser, input);
    }
    build_like(optimiser->builder, node, (Inputs){node->input_count, inputs}, settings, results);
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = node->outputs[i];
        if (output && output->shape.rank == RANK)
            set_result(optimiser, output, results[i]);
        else if (output)
            optimiser->rewrite.mapped[output->id] = results[i];
    }
    return true;
}

static bool reads_last(const Optimiser *optimiser, const Node *node, int count) {
    for (int i = 0; i < count; i++)
        if (node->inputs[i] && optimiser->marks[node->inputs[i]->id])
            return true;
    return false;
}

/* MaxPool's indices depend on the layout. A batch norm's running statistics do not. */
static bool has_one_image(const Node *node) {
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->shape.rank == RANK)
            return false;
    return true;
}

static bool is_elementwise(const Node *node) {
    return scalar_named(node->op->name) != SCALAR_NONE || converts(node) ||
           match_any_op(node, (const char *const[]){"Clip", "Sum", "Identity", NULL});
}

/* A mean that keeps its axes, which is how a global pool may be written. */
static bool run_mean_last(Optimiser *optimiser, const Node *node) {
    const Value *x = node->inputs[0];
    int64_t axes[RANK];
    int count = 0;
    for (int axis = 0; axis < RANK; axis++)
        if (x->shape.dims[axis] != node->outputs[0]->shape.dims[axis])
            axes[count++] = to_first[axis];
    if (count == 0)
        return false;
    Builder *builder = optimiser->builder;
    const Value *last = last_value(optimiser, x);
    const Value *mean = BUILD(builder, "ReduceMean", last, build_integers(builder, count, axes));
    set_result(optimiser, node->outputs[0], mean);
    return true;
}

/* Its scales or sizes keep their order, and `axes` says where each has gone. */
static bool run_resize_last(Optimiser *optimiser, const Node *node) {
    const Attribute *given = node_attribute(node, "axes");
    int count = given->count > 0 ? given->count : RANK;
    int64_t axes[RANK];
    for (int i = 0; i < count; i++)
        axes[i] = to_first[given->count > 0 ? (given->integers[i] + RANK) % RANK : i];
    return run_last(optimiser, node, 1, SETTINGS(SET_INTS("axes", count, axes)));
}

/* Likewise its starts, ends and steps. */
static bool run_slice_last(Optimiser *optimiser, const Node *node) {
    enum { STARTS = 1, ENDS, AXES, STEPS };
    const Value *given = node->inputs[AXES];
    int count = (int)shape_count(&node->inputs[STARTS]->shape);
    if (count == 0 || (given && given->kind != VALUE_CONSTANT))
        return false;
    DType dtype = node->inputs[STARTS]->dtype;
    int64_t axes[RANK]; /* room for either type of index */
    for (int i = 0; i < count; i++) {
        int64_t axis = given ? dtype_load_integer(given->dtype, given->constant, i) : i;
        dtype_store_integer(dtype, axes, i, to_first[(axis + RANK) % RANK]);
    }
    Builder *builder = optimiser->builder;
    const Value *inputs[] = {last_value(optimiser, node->inputs[0]),
                             optimiser_value(optimiser, node->inputs[STARTS]),
                             optimiser_value(optimiser, node->inputs[ENDS]), NULL,
                             optimiser_value(optimiser, node->inputs[STEPS])};
    inputs[AXES] = build_constant(builder, dtype, &SHAPE(count), axes);
    set_result(optimiser, node->outputs[0],
               build_one(builder, "Slice", (Inputs){STEPS + 1, inputs}, NULL));
    return true;
}

static bool run_stem(Optimiser *optimiser, const Node *node) {
    const Value *last = reads_last(optimiser, node, 1) ? NULL : stem_build(optimiser, node);
    if (last)
        set_result(optimiser, node->outputs[0], last);
    return last != NULL;
}

bool rule_channels_last(Optimiser *optimiser, const Node *node) {
    const Value *result = node->outputs[0];
    if (result->shape.rank != RANK || optimiser->fixed[result->id])
        return false;
    if (match_any_op(node, either_layout)) {
        return (leads(optimiser, node) || reads_last(optimiser, node, 1)) && !node->algorithm &&
               !node_int(node, "channels_last") && has_one_image(node) &&
               (run_stem(optimiser, node) ||
                run_last(optimiser, node, 1, SETTINGS(SET_INT("channels_last", 1))));
    }
    bool splits = match_op(node, "Split");
    int moved = splits || converts(node) ? 1 : node->input_count;
    if (!reads_last(optimiser, node, moved))
        return false;
    if (match_op(node, "ReduceMean"))
        return run_mean_last(optimiser, node);
    if (match_op(node, "Resize"))
        return run_resize_last(optimiser, node);
    if (match_op(node, "Slice"))
        return run_slice_last(optimiser, node);
    if (!splits && !match_op(node, "Concat"))
        return is_elementwise(node) && run_last(optimiser, node, moved, NULL);
    int64_t axis = to_first[(node_int(node, "axis") + RANK) % RANK];
    return run_last(optimiser, node, moved, SETTINGS(SET_INT("axis", axis)));
}
