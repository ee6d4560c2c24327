/* Momentum, Adagrad and Adam: one step of each, as arithmetic that fuses, or as one Descend. The
 * learning rate and the count of steps stay on the device, so one plan serves every step. */
#include "kernels/ops/loss/optimisers.h"

#include <math.h>

#include "kernels/ops/loss/descend.h"
#include "kernels/ops/single.h"

enum { RATE = OPTIMISER_RATE, STEP = OPTIMISER_STEP, FIRST_TENSOR = OPTIMISER_FIRST_TENSOR };

/* What all tensors share in one step, in their type. */
typedef struct Schedule {
    Descent descent;
    const Value *rate;
    const Value *push; /* Momentum's weight of the gradient */
} Schedule;

/* One tensor's step. A rule replaces x and the states. */
typedef struct Update {
    const Value *x;
    const Value *gradient; /* with that of the regularisation */
    const Value *states[DESCENT_MOST_STATES];
} Update;

typedef struct Optimiser {
    int state_count;
    const char *layout; /* for messages */
    void (*adjust)(Builder *builder, const Node *node, const Value *step, Schedule *schedule);
    void (*rule)(Builder *builder, const Schedule *schedule, Update *update);
} Optimiser;

int optimisers_tensor_count(const Node *node) {
    const Optimiser *optimiser = node->op->traits;
    return (node->input_count - FIRST_TENSOR) / (2 + optimiser->state_count);
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Optimiser *optimiser = node->op->traits;
    TRY(single_check(node, RATE, error));
    TRY(single_check(node, STEP, error));
    int count = optimisers_tensor_count(node), given = node->input_count - FIRST_TENSOR;
    if (count == 0 || given != count * (2 + optimiser->state_count))
        return INVALID(error, "inputs.inputs",
                       "%d tensors follow R and T, but it takes %s, as "
                       "many of each",
                       given, optimiser->layout);
    if (node->output_count > given - count)
        return INVALID(error, "outputs", "%d outputs are named, but these inputs give %d",
                       node->output_count, given - count);
    const Value *const *tensors = &node->inputs[FIRST_TENSOR];
    for (int i = count; i < given; i++)
        if (!shape_broadcasts_to(&tensors[i]->shape, &tensors[i % count]->shape))
            return INVALID(error, "inputs.inputs",
                           "input %d is %s, which does not broadcast to its tensor's %s; the order "
                           "is %s",
                           FIRST_TENSOR + i, shape_text(&tensors[i]->shape).text,
                           shape_text(&tensors[i % count]->shape).text, optimiser->layout);
    for (int i = 0; i < node->output_count; i++)
        outputs[i].shape = tensors[i % count]->shape;
    return STATUS_OK;
}

static const Value *times(Builder *builder, const Value *value, double factor) {
    return single_apply(builder, "Mul", value, factor);
}

static Schedule build_schedule(Builder *builder, const Node *node) {
    const Optimiser *optimiser = node->op->traits;
    DType dtype = node->inputs[FIRST_TENSOR]->dtype;
    Schedule schedule = {{.pull = node_real(node, "norm_coefficient")}};
    schedule.rate = single_build(builder, node, RATE, dtype);
    schedule.push = build_scalar(builder, dtype, 1);
    optimiser->adjust(builder, node, single_build(builder, node, STEP, dtype), &schedule);
    return schedule;
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Optimiser *optimiser = node->op->traits;
    const Value *const *tensors = &node->inputs[FIRST_TENSOR];
    int count = optimisers_tensor_count(node);
    Schedule schedule = build_schedule(builder, node);
    for (int i = 0; i < count; i++) {
        const Value *pull = times(builder, tensors[i], schedule.descent.pull);
        Update update = {tensors[i], BUILD(builder, "Add", pull, tensors[count + i])};
        for (int k = 0; k < optimiser->state_count; k++)
            update.states[k] = tensors[(2 + k) * count + i];
        optimiser->rule(builder, &schedule, &update);
        for (int k = 0; k <= optimiser->state_count && k * count + i < node->output_count; k++)
            results[k * count + i] = k == 0 ? update.x : update.states[k - 1];
    }
    return true;
}

int optimisers_state_count(const Op *op) {
    return op->expand == expand ? ((const Optimiser *)op->traits)->state_count : 0;
}

void optimisers_build_fused(Builder *builder, const Node *node, const Value **results) {
    const Value *const *tensors = &node->inputs[FIRST_TENSOR];
    int count = optimisers_tensor_count(node), given = node->input_count - FIRST_TENSOR;
    Inputs inputs = {DESCEND_FIRST_TENSOR + given};
    const Value **operands = REGION_NEW(&builder->graph->region, const Value *, inputs.count);
    ValueType *types = REGION_NEW(&builder->graph->region, ValueType, given);
    if (!builder_has(builder, operands) || !builder_has(builder, types))
        return;
    Schedule schedule = build_schedule(builder, node);
    operands[DESCEND_RATE] = schedule.rate;
    operands[DESCEND_PUSH] = schedule.push;
    for (int i = 0; i < given; i++) {
        types[i] = (ValueType){tensors[i]->dtype, tensors[i % count]->shape};
        operands[DESCEND_FIRST_TENSOR + i] = build_broadcast(builder, tensors[i], types[i].shape);
    }
    inputs.values = operands;
    const Node *fused = build_typed(builder, &descend_op, inputs, given - count, types,
                                    &schedule.descent, sizeof schedule.descent);
    for (int i = 0; fused && i < node->output_count; i++)
        results[i] = fused->outputs[i];
}

static void descend(Builder *builder, const Schedule *schedule, Update *update,
                    const Value *direction) {
    update->x = BUILD(builder, "Sub", update->x, BUILD(builder, "Mul", schedule->rate, direction));
}

/* `later`, but 1 before the first step. */
static const Value *after_first(Builder *builder, const Value *step, const Value *later) {
    const Value *started = single_apply(builder, "Greater", step, 0);
    return BUILD(builder, "Where", started, later, build_scalar(builder, later->dtype, 1));
}

static const Value *over_root(Builder *builder, const Schedule *schedule, const Value *value,
                              const Value *squares) {
    const Value *root = BUILD(builder, "Sqrt", squares);
    return BUILD(builder, "Div", value,
                 single_apply(builder, "Add", root, schedule->descent.epsilon));
}

static void adjust_momentum(Builder *builder, const Node *node, const Value *step,
                            Schedule *schedule) {
    schedule->descent.kind = DESCENT_MOMENTUM;
    schedule->descent.alpha = node_real(node, "alpha");
    schedule->descent.nesterov = node_chose(node, "mode", "nesterov");
    const Value *beta = build_scalar(builder, step->dtype, node_real(node, "beta"));
    schedule->push = node_real(node, "beta") == 1 ? beta : after_first(builder, step, beta);
}

static void step_momentum(Builder *builder, const Schedule *schedule, Update *update) {
    double alpha = schedule->descent.alpha;
    const Value *push = BUILD(builder, "Mul", schedule->push, update->gradient);
    const Value *direction = BUILD(builder, "Add", times(builder, update->states[0], alpha), push);
    update->states[0] = direction;
    if (schedule->descent.nesterov)
        direction = BUILD(builder, "Add", update->gradient, times(builder, direction, alpha));
    descend(builder, schedule, update, direction);
}

static void adjust_adagrad(Builder *builder, const Node *node, const Value *step,
                           Schedule *schedule) {
    schedule->descent.kind = DESCENT_ADAGRAD;
    schedule->descent.epsilon = node_real(node, "epsilon");
    const Value *decay = times(builder, step, node_real(node, "decay_factor"));
    schedule->rate = BUILD(builder, "Div", schedule->rate, single_apply(builder, "Add", decay, 1));
}

static void step_adagrad(Builder *builder, const Schedule *schedule, Update *update) {
    const Value *gradient = update->gradient;
    update->states[0] =
        BUILD(builder, "Add", update->states[0], BUILD(builder, "Mul", gradient, gradient));
    descend(builder, schedule, update, over_root(builder, schedule, gradient, update->states[0]));
}

static const Value *blend(Builder *builder, const Value *old, const Value *new, double decay) {
    const Value *kept = times(builder, old, decay);
    return BUILD(builder, "Add", kept, times(builder, new, 1 - decay));
}

/* 1 - decay^step. Elu is expm1 below zero, which keeps the digits of a decay near 1. */
static const Value *warmth(Builder *builder, const Value *step, double decay) {
    return BUILD(builder, "Neg", BUILD(builder, "Elu", times(builder, step, log(decay))));
}

static void adjust_adam(Builder *builder, const Node *node, const Value *step, Schedule *schedule) {
    Descent *descent = &schedule->descent;
    descent->kind = DESCENT_ADAM;
    descent->alpha = node_real(node, "alpha");
    descent->beta = node_real(node, "beta");
    descent->epsilon = node_real(node, "epsilon");
    descent->keep = 1 - node_real(node, "norm_coefficient_post");
    const Value *correction = BUILD(builder, "Sqrt", warmth(builder, step, descent->beta));
    correction = BUILD(builder, "Div", correction, warmth(builder, step, descent->alpha));
    schedule->rate = BUILD(builder, "Mul", schedule->rate, after_first(builder, step, correction));
}

static void step_adam(Builder *builder, const Schedule *schedule, Update *update) {
    const Descent *descent = &schedule->descent;
    const Value *gradient = update->gradient, **states = update->states;
    states[0] = blend(builder, states[0], gradient, descent->alpha);
    states[1] = blend(builder, states[1], BUILD(builder, "Mul", gradient, gradient), descent->beta);
    descend(builder, schedule, update, over_root(builder, schedule, states[0], states[1]));
    update->x = times(builder, update->x, descent->keep);
}

static Status infer_adam(const Node *node, ValueType *outputs, Error *error) {
    double alpha = node_real(node, "alpha"), beta = node_real(node, "beta");
    bool alpha_fits = alpha >= 0 && alpha < 1;
    if (!alpha_fits || !(beta >= 0 && beta < 1))
        return INVALID(error, alpha_fits ? "attributes.beta" : "attributes.alpha",
                       "alpha is %g and beta is %g, but each must be at least 0 and below 1", alpha,
                       beta);
    return infer(node, outputs, error);
}

#define WIDE (TYPE(FP32) | TYPE(FP64))
#define REAL(name, ...) \
    { name, .kind = ATTRIBUTE_REAL, __VA_ARGS__ }

static const Port inputs[] = {
    {"R", "lr", WIDE},
    {"T", "step", TYPE(INT64)},
    {"inputs", .types = WIDE, .group = 1, .flags = PORT_VARIADIC},
    {0},
};
static const Port outputs[] = {{"outputs", .types = WIDE, .group = 1, .flags = PORT_VARIADIC}, {0}};

static const Op momentum_op = {
    .name = "Momentum",
    .summary = "One step of gradient descent with standard or Nesterov momentum.",
    .example = "{\"inputs\": [0.1, 0, [1.2, 2.8], [-0.9, -2.5], [1.7, 3.6]], \"attributes\": "
               "{\"alpha\": 0.9, \"beta\": 1, \"norm_coefficient\": 0, \"mode\": \"standard\"}, "
               "\"outputs\": [\"X_new\", \"V_new\"]}",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = ATTRIBUTES(REAL("alpha", .required = true), REAL("beta", .required = true),
                             REAL("norm_coefficient", .required = true),
                             {"mode", .kind = ATTRIBUTE_CHOICE, .required = true,
                              .choices = CHOICES("standard", "nesterov")}),
    .traits =
        &(const Optimiser){1, "tensors, gradients and momenta", adjust_momentum, step_momentum},
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(momentum_op);

static const Op adagrad_op = {
    .name = "Adagrad",
    .summary = "One step of gradient descent, scaled by the sum of squared gradients so far.",
    .example = "{\"inputs\": [0.1, 0, [1.2, 2.8], [-0.9, -2.5], [1.7, 3.6]], "
               "\"outputs\": [\"X_new\", \"H_new\"]}",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = ATTRIBUTES(REAL("decay_factor", .real = 0), REAL("epsilon", .real = 1e-6),
                             REAL("norm_coefficient", .real = 0)),
    .traits = &(const Optimiser){1, "tensors, gradients and sums of squares", adjust_adagrad,
                                 step_adagrad},
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(adagrad_op);

static const Op adam_op = {
    .name = "Adam",
    .summary = "One step of gradient descent by running means of the gradient and its square.",
    .example = "{\"inputs\": [0.1, 1, [1.2, 2.8], [-0.9, -2.5], [1.7, 3.6], [0.1, 0.1]], "
               "\"outputs\": [\"X_new\", \"V_new\", \"H_new\"]}",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = ATTRIBUTES(REAL("alpha", .real = 0.9), REAL("beta", .real = 0.999),
                             REAL("epsilon", .real = 1e-6), REAL("norm_coefficient", .real = 0),
                             REAL("norm_coefficient_post", .real = 0)),
    .traits =
        &(const Optimiser){2, "tensors, gradients, means and mean squares", adjust_adam, step_adam},
    .infer = infer_adam,
    .expand = expand,
};
OP_REGISTER(adam_op);
