/* Momentum, Adagrad and Adam: one step of each, as arithmetic that fuses. The learning rate and the
 * count of steps stay on the device, so one plan serves every step. */
#include <math.h>

#include "kernels/ops/single.h"

enum { RATE, STEP, FIRST_TENSOR, MOST_STATES = 2 };

/* One tensor's step. A rule replaces x and the states. */
typedef struct Update {
    const Value *rate, *step; /* in x's type */
    const Value *x;
    const Value *gradient; /* with that of the regularisation */
    const Value *states[MOST_STATES];
} Update;

typedef struct Optimiser {
    int state_count;
    const char *layout; /* for messages */
    void (*rule)(Builder *builder, const Node *node, Update *update);
} Optimiser;

/* The inputs are all the tensors, then all their gradients, and then each kind of state. */
static int tensor_count(const Node *node) {
    const Optimiser *optimiser = node->op->traits;
    return (node->input_count - FIRST_TENSOR) / (2 + optimiser->state_count);
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Optimiser *optimiser = node->op->traits;
    TRY(single_check(node, RATE, error));
    TRY(single_check(node, STEP, error));
    int count = tensor_count(node), given = node->input_count - FIRST_TENSOR;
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

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Optimiser *optimiser = node->op->traits;
    const Value *const *tensors = &node->inputs[FIRST_TENSOR];
    int count = tensor_count(node);
    const Value *rate = single_build(builder, node, RATE, tensors[0]->dtype);
    const Value *step = single_build(builder, node, STEP, tensors[0]->dtype);
    for (int i = 0; i < count; i++) {
        const Value *pull = times(builder, tensors[i], node_real(node, "norm_coefficient"));
        Update update = {rate, step, tensors[i], BUILD(builder, "Add", pull, tensors[count + i])};
        for (int k = 0; k < optimiser->state_count; k++)
            update.states[k] = tensors[(2 + k) * count + i];
        optimiser->rule(builder, node, &update);
        for (int k = 0; k <= optimiser->state_count && k * count + i < node->output_count; k++)
            results[k * count + i] = k == 0 ? update.x : update.states[k - 1];
    }
    return true;
}

static void descend(Builder *builder, Update *update, const Value *rate, const Value *direction) {
    update->x = BUILD(builder, "Sub", update->x, BUILD(builder, "Mul", rate, direction));
}

/* `later`, but 1 before the first step. */
static const Value *after_first(Builder *builder, const Update *update, const Value *later) {
    const Value *started = single_apply(builder, "Greater", update->step, 0);
    return BUILD(builder, "Where", started, later, build_scalar(builder, later->dtype, 1));
}

static const Value *over_root(Builder *builder, const Node *node, const Value *value,
                              const Value *squares) {
    const Value *root = BUILD(builder, "Sqrt", squares);
    return BUILD(builder, "Div", value,
                 single_apply(builder, "Add", root, node_real(node, "epsilon")));
}

static void step_momentum(Builder *builder, const Node *node, Update *update) {
    double alpha = node_real(node, "alpha");
    const Value *beta = build_scalar(builder, update->x->dtype, node_real(node, "beta"));
    const Value *push = BUILD(builder, "Mul", after_first(builder, update, beta), update->gradient);
    const Value *direction = BUILD(builder, "Add", times(builder, update->states[0], alpha), push);
    update->states[0] = direction;
    if (node_chose(node, "mode", "nesterov"))
        direction = BUILD(builder, "Add", update->gradient, times(builder, direction, alpha));
    descend(builder, update, update->rate, direction);
}

static void step_adagrad(Builder *builder, const Node *node, Update *update) {
    const Value *gradient = update->gradient;
    const Value *decay = times(builder, update->step, node_real(node, "decay_factor"));
    const Value *rate = BUILD(builder, "Div", update->rate, single_apply(builder, "Add", decay, 1));
    update->states[0] =
        BUILD(builder, "Add", update->states[0], BUILD(builder, "Mul", gradient, gradient));
    descend(builder, update, rate, over_root(builder, node, gradient, update->states[0]));
}

static const Value *blend(Builder *builder, const Value *old, const Value *new, double decay) {
    const Value *kept = times(builder, old, decay);
    return BUILD(builder, "Add", kept, times(builder, new, 1 - decay));
}

/* 1 - decay^step. Elu is expm1 below zero, which keeps the digits of a decay near 1. */
static const Value *warmth(Builder *builder, const Update *update, double decay) {
    return BUILD(builder, "Neg", BUILD(builder, "Elu", times(builder, update->step, log(decay))));
}

static void step_adam(Builder *builder, const Node *node, Update *update) {
    double alpha = node_real(node, "alpha"), beta = node_real(node, "beta");
    const Value *gradient = update->gradient, **states = update->states;
    states[0] = blend(builder, states[0], gradient, alpha);
    states[1] = blend(builder, states[1], BUILD(builder, "Mul", gradient, gradient), beta);
    const Value *correction = BUILD(builder, "Sqrt", warmth(builder, update, beta));
    correction = BUILD(builder, "Div", correction, warmth(builder, update, alpha));
    const Value *rate =
        BUILD(builder, "Mul", update->rate, after_first(builder, update, correction));
    descend(builder, update, rate, over_root(builder, node, states[0], states[1]));
    update->x = times(builder, update->x, 1 - node_real(node, "norm_coefficient_post"));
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
    .traits = &(const Optimiser){1, "tensors, gradients and momenta", step_momentum},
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
    .traits = &(const Optimiser){1, "tensors, gradients and sums of squares", step_adagrad},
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
    .traits = &(const Optimiser){2, "tensors, gradients, means and mean squares", step_adam},
    .infer = infer_adam,
    .expand = expand,
};
OP_REGISTER(adam_op);
