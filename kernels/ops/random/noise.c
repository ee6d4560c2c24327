#include "kernels/ops/random/noise.h"

#include "kernels/core/candidate.h"

const Op noise_op = {
    .name = "Noise",
    .summary = "Draws uniform or normal numbers.",
    .flags = OP_INTERNAL | OP_RANDOM,
    .inputs = (const Port[]){{0}},
    .outputs = PORTS({"noise", .types = TYPE(FP32) | TYPE(FP64)}),
    .attributes = ATTRIBUTES({"seed", .kind = ATTRIBUTE_REAL}),
};
OP_REGISTER(noise_op);

Noise noise_of(const Node *node) {
    const Value *output = node->outputs[0];
    return (Noise){draw_seed(node), output->dtype, *(const bool *)node->payload,
                   shape_count(&output->shape)};
}

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    (void)error;
    Noise noise = noise_of(kernel->node);
    uint64_t key = draw_key(noise.seed, call->draws);
    for (int64_t i = 0; i < noise.count; i++)
        dtype_store(noise.dtype, call->outputs[0], i, noise_at(&noise, key, i));
    return STATUS_OK;
}

static const Candidate noise_cpu = {
    .op = &noise_op,
    .device = DEVICE_CPU,
    .algorithm = "philox",
    .provider = "tensorpost",
    .launch = launch,
};
CANDIDATE_REGISTER(noise_cpu);
