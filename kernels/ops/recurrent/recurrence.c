/* The Recurrence op: its shapes, its batch rule and its gradient. */
#include "kernels/ops/recurrent/recurrence.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/core/batching.h"
#include "kernels/core/util.h"
#include "kernels/ops/matmul/product.h"
#include "kernels/ops/precision.h"

/* Of one direction's widened weights: about what a core's own cache holds. */
#define SMALL_WEIGHT_BYTES (256 * KIB)
/* Of all that the sequences read in a step: beyond it, one product for them all is faster. */
#define SMALL_STEP_BYTES (64 * MIB)

/* A narrower layer is too narrow for tensor cores, so 16-bit operands would only lose digits. */
enum { TENSOR_CORE_HIDDEN = 8 };

static ValueType output_type(const Recurrence *r, int output) {
    int64_t t = r->steps, b = r->batch, d = r->directions, h = r->hidden;
    switch (output) {
    case OUT_STEPS:
        return (ValueType){r->wide, SHAPE(t, b, d, (r->backward ? r->gates : 1) * h)};
    case OUT_H:
    case OUT_C:
        return (ValueType){r->wide, SHAPE(d, b, h)};
    case OUT_SAVED:
        return (ValueType){
            r->wide, SHAPE(t, b, d, (r->backward ? PEEPHOLES : recurrence_saved_slots(r)) * h)};
    default:
        return (ValueType){r->wide,
                           SHAPE(d, t, b, recurrence_operand_count(r, output - OUT_OPERANDS) * h)};
    }
}

void recurrence_build(Builder *builder, const Recurrence *r,
                      const Value *const inputs[RECURRENCE_INPUTS],
                      const Value *outputs[RECURRENCE_OUTPUTS]) {
    ValueType types[RECURRENCE_OUTPUTS];
    for (int i = 0; i < RECURRENCE_OUTPUTS; i++)
        types[i] = output_type(r, i);
    const Node *node = build_typed(builder, &recurrence_op, (Inputs){RECURRENCE_INPUTS, inputs},
                                   RECURRENCE_OUTPUTS, types, r, sizeof *r);
    for (int i = 0; i < RECURRENCE_OUTPUTS; i++)
        outputs[i] = node ? node->outputs[i] : inputs[IN_GATES];
}

RecurrenceData recurrence_data(const Launch *launch) {
    RecurrenceData data = {
        .fault = {launch->fault, launch->step},
    };
    memcpy(data.in, launch->inputs, sizeof data.in);
    memcpy(data.out, launch->outputs, sizeof data.out);
    return data;
}

Status recurrence_check_small(const Recurrence *r, Error *error) {
    size_t bytes = (size_t)(r->gates * r->hidden * r->hidden) * dtype_size(r->wide);
    if (bytes > SMALL_WEIGHT_BYTES || bytes * (size_t)r->directions > SMALL_STEP_BYTES / r->batch)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the weights are too large to read for each sequence");
    return STATUS_OK;
}

static bool insists_on_precision(const PlanOptions *options) {
    return options->precision != PRECISION_NATIVE || options->strict;
}

bool recurrence_keeps_gradients_wide(const Recurrence *r, const PlanOptions *options) {
    return r->hidden < TENSOR_CORE_HIDDEN && !insists_on_precision(options);
}

void recurrence_note_precision(const Problem *problem, bool persistent, Kernel *kernel) {
    const PlanOptions *options = problem->options;
    DType operand = recurrence_of(problem->node)->operand;
    bool stays_wide = persistent && !insists_on_precision(options);
    kernel->accumulate = precision_accumulate(operand);
    kernel->compute = stays_wide ? kernel->accumulate : precision_compute(options, operand);
}

/* Moves the axis at `from` to `to`. */
static const Value *move_axis(Builder *builder, const Value *value, int from, int to) {
    int64_t order[SHAPE_MAX_RANK];
    for (int axis = 0, next = 0; axis < value->shape.rank; axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return builder->status == STATUS_OK ? build_transpose(builder, value, order) : value;
}

const Value *recurrence_merge_requests(Builder *builder, const Node *node, const Batching *batching,
                                       int input, int axis) {
    Shape shape = batch_single_shape(node, batching, input);
    shape.dims[axis] *= batching->count;
    const Value *spread = batch_spread(builder, node, batching, input);
    return build_reshape(builder, move_axis(builder, spread, 0, axis), shape);
}

const Value *recurrence_split_requests(Builder *builder, const Batching *batching,
                                       const Value *merged, Shape single, int axis) {
    shape_insert(&single, axis, batching->count);
    return move_axis(builder, build_reshape(builder, merged, single), axis, 0);
}

static bool is_parameter(int input) {
    return (input >= IN_WEIGHTS && input < IN_LENGTHS) || input == IN_BIAS || input == IN_PEEPHOLES;
}

static bool batch_recurrence(Builder *builder, const Node *node, const Batching *batching,
                             const Value **results) {
    const Value *inputs[RECURRENCE_INPUTS], *outputs[RECURRENCE_OUTPUTS];
    for (int i = 0; i < RECURRENCE_INPUTS; i++) {
        if (is_parameter(i) && batching->has_axis[i])
            return false;
        inputs[i] = node->inputs[i];
        if (inputs[i] && !is_parameter(i))
            inputs[i] = recurrence_merge_requests(builder, node, batching, i, i != IN_LENGTHS);
    }
    Recurrence r = *recurrence_of(node);
    r.batch *= batching->count;
    recurrence_build(builder, &r, inputs, outputs);
    for (int i = 0; i < RECURRENCE_OUTPUTS; i++)
        if (node->outputs[i])
            results[i] = recurrence_split_requests(
                builder, batching, outputs[i], node->outputs[i]->shape, i < OUT_OPERANDS ? 1 : 2);
    return true;
}

/* A phase's operands as a matrix for each direction. */
static const Value *as_rows(Builder *builder, const Recurrence *r, const Value *operands) {
    Shape rows = SHAPE(r->directions, r->steps * r->batch, operands->shape.dims[3]);
    DType dtype = recurrence_keeps_gradients_wide(r, builder->options) ? r->wide : r->operand;
    return build_reshape(builder, build_cast(builder, operands, dtype), rows);
}

static const Value *weights_gradient(Builder *builder, const Recurrence *r, const Value *sums_grad,
                                     const Value *operands) {
    ProductSpec spec = {.transpose_a = true, .alpha = 1};
    spec.a = as_rows(builder, r, sums_grad);
    spec.b = as_rows(builder, r, operands);
    spec.output = spec.a->dtype;
    return build_cast(builder, product_build(builder, spec), r->operand);
}

static const Value *input_gradient(Builder *builder, const Node *node, int input,
                                   const Value *const *forward, const Value *const *outputs) {
    int operands = OUT_OPERANDS + input - IN_WEIGHTS;
    Shape shape = node->inputs[input]->shape;
    switch (input) {
    case IN_GATES:
        return outputs[OUT_STEPS];
    case IN_H:
        return outputs[OUT_H];
    case IN_C:
        return outputs[OUT_C];
    case IN_PEEPHOLES:
        return build_sum_to(builder, outputs[OUT_SAVED], shape);
    case IN_BIAS: {
        Shape kept = SHAPE(shape.dims[0], 1, 1, shape.dims[1]);
        return build_reshape(builder, build_sum_to(builder, outputs[OUT_OPERANDS], kept), shape);
    }
    default:
        return weights_gradient(builder, recurrence_of(node), outputs[operands], forward[operands]);
    }
}

static void differentiate(Builder *builder, const Node *node, const Backward *backward) {
    Recurrence r = *recurrence_of(node);
    const Value *inputs[RECURRENCE_INPUTS];
    const Value *forward[RECURRENCE_OUTPUTS], *outputs[RECURRENCE_OUTPUTS];
    recurrence_build(builder, &r, node->inputs, forward); /* a pass merges it with `node` */
    r.backward = true;
    memcpy(inputs, node->inputs, sizeof inputs);
    inputs[IN_GATES] = forward[OUT_SAVED];
    inputs[IN_BIAS] = NULL;
    inputs[IN_H] = backward->output_grads[OUT_H];
    inputs[IN_C] = backward->output_grads[OUT_C];
    inputs[IN_Y_GRAD] = backward->output_grads[OUT_STEPS];
    recurrence_build(builder, &r, inputs, outputs);
    for (int i = 0; i < RECURRENCE_INPUTS && builder->status == STATUS_OK; i++)
        if (backward->wanted[i])
            backward->input_grads[i] = input_gradient(builder, node, i, forward, outputs);
}

static Status explain_length(const Node *node, int64_t length, Error *error) {
    return INVALID(error, "inputs.sequence_lens",
                   "sequence_lens holds %" PRId64 ", but X has %" PRId64
                   " steps; a length must be from 0 to that",
                   length, recurrence_of(node)->steps);
}

#define OPTIONAL(name) \
    { name, .types = TYPES_FLOAT, .flags = PORT_OPTIONAL }

const Op recurrence_op = {
    .name = "Recurrence",
    .summary =
        "Runs the steps of a recurrent layer on its projected inputs, or runs them backward.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs = PORTS({"gates", .types = TYPES_FLOAT}, {"weights", .types = TYPES_FLOAT},
                    OPTIONAL("late_weights"),
                    {"lengths", .types = TYPE(INT32), .flags = PORT_OPTIONAL}, OPTIONAL("bias"),
                    OPTIONAL("peepholes"), OPTIONAL("h"), OPTIONAL("c"), OPTIONAL("y_grad")),
    .outputs = PORTS(OPTIONAL("steps"), OPTIONAL("h"), OPTIONAL("c"), OPTIONAL("saved"),
                     OPTIONAL("operands"), OPTIONAL("late_operands")),
    .algorithms = RECURRENT_ALGORITHMS,
    .batch = batch_recurrence,
    .gradient = differentiate,
    .explain_fault = explain_length,
};
OP_REGISTER(recurrence_op);
