/* The op that draws Dropout's mask, and its candidate on the CPU. */
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/dropout/dropout.h"

const Op dropout_mask_op = {
    .name = "DropoutMask",
    .summary = "Draws which elements a Dropout keeps.",
    .flags = OP_INTERNAL | OP_RANDOM,
    .inputs = (const Port[]){{0}},
    .outputs = PORTS({"mask", .types = TYPE(BOOL)}),
    .attributes = ATTRIBUTES({"seed", .kind = ATTRIBUTE_INT}),
};
OP_REGISTER(dropout_mask_op);

DropoutMask dropout_mask_of(const Node *node) {
    double ratio = *(const double *)node->payload;
    return (DropoutMask){draw_seed(node), (uint32_t)(ratio * 0x1p32),
                         shape_count(&node->outputs[0]->shape)};
}

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    (void)error;
    DropoutMask mask = dropout_mask_of(kernel->node);
    uint64_t key = draw_key(mask.seed, call->draws);
    for (int64_t first = 0; first < mask.count; first += DROPOUT_RUN) {
        uint32_t bytes = dropout_draw_run(&mask, key, first / DROPOUT_RUN);
        memcpy((char *)call->outputs[0] + first, &bytes,
               (size_t)min_i64(DROPOUT_RUN, mask.count - first));
    }
    return STATUS_OK;
}

static const Candidate mask_cpu = {
    .op = &dropout_mask_op,
    .device = DEVICE_CPU,
    .algorithm = "philox",
    .provider = "tensorpost",
    .launch = launch,
};
CANDIDATE_REGISTER(mask_cpu);
