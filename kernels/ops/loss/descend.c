/* The Descend op, and its candidate on the CPU. */
#include "kernels/ops/loss/descend.h"

#include <math.h>

#define WIDE (TYPE(FP32) | TYPE(FP64))

const Op descend_op = {
    .name = "Descend",
    .summary = "One step of an optimiser, on all of its tensors at once.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"rate", .types = WIDE, .group = 1}, {"push", .types = WIDE, .group = 1},
                    {"inputs", .types = WIDE, .group = 1, .flags = PORT_VARIADIC}),
    .outputs = PORTS({"outputs", .types = WIDE, .group = 1, .flags = PORT_VARIADIC}),
};
OP_REGISTER(descend_op);

int descend_tensor_count(const Node *node) {
    return node->output_count / (1 + descent_state_count(node->payload));
}

DescentTensor descend_tensor(const Node *node, const Launch *launch, int index) {
    int count = descend_tensor_count(node);
    const void *const *inputs = launch->inputs + DESCEND_FIRST_TENSOR + index;
    DescentTensor tensor = {inputs[count], .count = shape_count(&node->outputs[index]->shape)};
    for (int64_t k = 0; k <= descent_state_count(node->payload); k++) {
        tensor.before[k] = inputs[k == 0 ? 0 : (1 + k) * count];
        tensor.after[k] = launch->outputs[k * count + index];
    }
    return tensor;
}

bool descend_works_in_place(const Kernel *kernel, int output, int input) {
    int count = descend_tensor_count(kernel->node);
    return input - DESCEND_FIRST_TENSOR == (output < count ? output : output + count);
}

Status descend_prepare(const Problem *problem, Kernel *kernel, Error *error) {
    (void)error;
    kernel->compute = precision_of(problem->node->outputs[0]->dtype);
    return STATUS_OK;
}

#define DESCEND_ALL(name, T, root)                                                           \
    static DESCENT_STEP(name##_one, T, root) static void name(                               \
        const Descent *descent, const Launch *call, const DescentTensor *tensor) {           \
        typedef T Number;                                                                    \
        const Number *rate = call->inputs[DESCEND_RATE], *push = call->inputs[DESCEND_PUSH]; \
        const Number *gradient = tensor->gradient;                                           \
        int parts = 1 + descent_state_count(descent);                                        \
        for (int64_t i = 0; i < tensor->count; i++) {                                        \
            Number own[1 + DESCENT_MOST_STATES] = {0};                                       \
            for (int k = 0; k < parts; k++)                                                  \
                own[k] = ((const Number *)tensor->before[k])[i];                             \
            name##_one(descent, *rate, *push, gradient[i], own);                             \
            for (int k = 0; k < parts; k++)                                                  \
                ((Number *)tensor->after[k])[i] = own[k];                                    \
        }                                                                                    \
    }

DESCEND_ALL(descend_floats, float, sqrtf)
DESCEND_ALL(descend_doubles, double, sqrt)

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    (void)error;
    const Node *node = kernel->node;
    bool doubles = node->outputs[0]->dtype == DTYPE_FP64;
    for (int i = 0; i < descend_tensor_count(node); i++) {
        DescentTensor tensor = descend_tensor(node, call, i);
        (doubles ? descend_doubles : descend_floats)(node->payload, call, &tensor);
    }
    return STATUS_OK;
}

static const Candidate descend_cpu = {
    .op = &descend_op,
    .device = DEVICE_CPU,
    .algorithm = "multi_tensor",
    .provider = "tensorpost",
    .prepare = descend_prepare,
    .launch = launch,
    .works_in_place = descend_works_in_place,
};
CANDIDATE_REGISTER(descend_cpu);
