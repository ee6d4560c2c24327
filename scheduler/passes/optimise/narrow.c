/* Under the precision fp16 or bf16, keeps a model's FP32 activations in that type between products.
 *
 * Products run narrow, and so do the ops that only carry their results on. Any other op runs in
 * FP32 as before, between casts that join its kernel. A value's twin is its narrow form, and it is
 * marked when it is an activation, which may be rounded. Masks never are. */
#include <math.h>
#include <string.h>

#include "scheduler/passes/optimise/optimiser.h"

static const char *const products[] = {"Conv",   "ConvTranspose", "Gemm", "Linear",
                                       "MatMul", "Attention",     NULL};

/* Those that move elements, pool them, or can join a product's epilogue. */
static const char *const carriers[] = {"Identity", "Reshape", "Transpose",   "Concat", "Split",
                                       "Slice",    "MaxPool", "AveragePool", "Add",    "Relu",
                                       "Gelu",     "Sigmoid", "Silu",        "Tanh",   NULL};

/* Their result is an activation whatever their input is. */
static const char *const norms[] = {"LayerNormalization",    "RMSNormalization",
                                    "BatchNormalization",    "GroupNormalization",
                                    "InstanceNormalization", NULL};

/* Their result is one if their first input is. */
static const char *const followers[] = {"Clip", "LeakyRelu", "PRelu",  "HardSwish",
                                        "Mish", "Elu",       "Resize", NULL};

enum { ATTENTION_MASK = 3, MOST_CHECKED = 1 << 14 };

/* Leaves room for sums in FP16. */
#define MODERATE 1024.0

static DType narrow_type(const Builder *builder) {
    Precision precision = builder->options->precision;
    if (precision == PRECISION_FP16)
        return DTYPE_FP16;
    return precision == PRECISION_BF16 ? DTYPE_BF16 : DTYPE_NONE;
}

static bool is_wide(const Value *value) {
    return value && value->dtype == DTYPE_FP32;
}

static bool is_moderate_constant(const Value *value) {
    int64_t count = shape_count(&value->shape);
    if (value->kind != VALUE_CONSTANT || count > MOST_CHECKED)
        return false;
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(dtype_load(value->dtype, value->constant, i)) <= MODERATE))
            return false;
    return true;
}

static bool picks_neighbours(const Node *node) {
    return match_op(node, "Resize") &&
           strcmp(node_attribute(node, "mode")->choice, "nearest") == 0 &&
           node_real(node, "extrapolation_value") == 0;
}

/* Only their first input is an activation, and they compute in FP32 whatever its type. */
static bool widens_itself(const Node *node) {
    return match_op(node, "Dropout") ||
           (match_op(node, "BatchNormalization") && node_int(node, "training_mode"));
}

/* A mask, a norm's parameters, or numbers that decide positions. */
static bool stays_wide(const Node *node, int input) {
    if (match_op(node, "Resize") || widens_itself(node))
        return input > 0;
    return input == ATTENTION_MASK && match_op(node, "Attention");
}

static bool carries(const Optimiser *optimiser, const Node *node) {
    if (widens_itself(node))
        return optimiser->marks[node->inputs[0]->id];
    if (!match_any_op(node, carriers) && !picks_neighbours(node))
        return false;
    bool any = false;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (is_wide(input) && optimiser->marks[input->id])
            any = true;
        else if (is_wide(input) && !is_moderate_constant(input))
            return false;
    }
    return any;
}

/* Not if a mask may hide in its bias, or come out as its scores. */
static bool is_product(const Optimiser *optimiser, const Node *node) {
    if (!match_any_op(node, products))
        return false;
    const Value *third = node->input_count > 2 ? node->inputs[2] : NULL;
    if (match_op(node, "Attention"))
        return is_wide(third) && !node->outputs[node->output_count - 1];
    if (third && third->kind == VALUE_CONSTANT)
        return is_moderate_constant(third);
    return !third || optimiser->weights[third->id] || optimiser->marks[third->id];
}

static const Value *narrow_value(Optimiser *optimiser, const Value *old) {
    Builder *builder = optimiser->builder;
    const Value **twin = &optimiser->twins[old->id];
    if (*twin)
        return *twin;
    const Node *reader = builder->source;
    if (old->producer && optimiser->marks[old->id]) /* the cast will share that one's kernel */
        builder->source = old->producer;
    *twin = build_cast(builder, optimiser_value(optimiser, old), narrow_type(builder));
    builder->source = reader;
    return *twin;
}

static void run_narrow(Optimiser *optimiser, const Node *node) {
    const Value **inputs = optimiser_ports(optimiser, node);
    if (!inputs)
        return;
    const Value **results = inputs + node->input_count;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        inputs[i] = is_wide(input) && !stays_wide(node, i) ? narrow_value(optimiser, input)
                                                           : optimiser_value(optimiser, input);
    }
    build_like(optimiser->builder, node, (Inputs){node->input_count, inputs}, NULL, results);
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = node->outputs[i];
        if (!output)
            continue;
        optimiser->rewrite.mapped[output->id] =
            build_cast(optimiser->builder, results[i], output->dtype);
        if (i > 0 && widens_itself(node))
            continue;
        optimiser->twins[output->id] = results[i];
        optimiser->marks[output->id] = true;
    }
}

/* Gives the node casts of its own. One that kernels shared would be stored in FP32. */
static void widen_afresh(Optimiser *optimiser, const Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (!is_wide(input) || !optimiser->marks[input->id] || !optimiser->twins[input->id])
            continue;
        const Value **wide = &optimiser->rewrite.mapped[input->id];
        const Node *cast = match_producer(*wide, "Cast");
        if (cast && cast->inputs[0] == optimiser->twins[input->id])
            *wide = build_cast(optimiser->builder, cast->inputs[0], DTYPE_FP32);
    }
}

bool rule_narrow(Optimiser *optimiser, const Node *node) {
    const Value *result = node->outputs[0];
    if (narrow_type(optimiser->builder) == DTYPE_NONE || optimiser->fixed[result->id])
        return false;
    if (is_wide(result) && (is_product(optimiser, node) || carries(optimiser, node))) {
        run_narrow(optimiser, node);
        return true;
    }
    widen_afresh(optimiser, node);
    optimiser->marks[result->id] =
        match_any_op(node, norms) ||
        (match_any_op(node, followers) && optimiser->marks[node->inputs[0]->id]);
    return false;
}
