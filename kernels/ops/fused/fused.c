/* The Fused op, and its candidate on the CPU. */
#include "kernels/ops/fused/fused.h"

#include <string.h>

#include "kernels/fusion/evaluate.h"

static Status explain_fault(const Node *node, int64_t value, Error *error) {
    (void)node;
    return INVALID(error, "inputs.B",
                   "cannot divide the integer %lld by zero; give divisors that are not 0, or use a "
                   "floating type",
                   (long long)value);
}

const Op op_fused = {
    .name = "Fused",
    .summary = "Elementwise ops and reductions that run as one generated kernel.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"inputs", .types = TYPES_REAL, .flags = PORT_VARIADIC | PORT_OPTIONAL}),
    .outputs = PORTS({"outputs", .types = TYPES_REAL, .flags = PORT_VARIADIC}),
    .explain_fault = explain_fault,
};
OP_REGISTER(op_fused);

Status fused_prepare(const Problem *problem, Kernel *kernel, Walk *walk, Error *error) {
    const Program *program = problem->node->payload;
    /* Reducing a huge broadcast needs no memory, so nothing else would stop it running for days. */
    int64_t points = shape_count(&program->domain);
    size_t memory = problem->device->memory_total;
    if ((size_t)points > memory)
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "a value of %lld elements is too large for %s, whose memory holds %zu bytes; "
                    "send smaller tensors",
                    (long long)points, problem->device->name, memory);

    walk_plan(program, walk);
    kernel->algorithm = walk_algorithm(walk);
    kernel->compute = program_precision(program, false);
    kernel->accumulate = program_precision(program, true);
    return STATUS_OK;
}

static bool loads_where_it_stores(const Program *program, int input, const Access *store) {
    size_t bytes = (size_t)program->domain.rank * sizeof(int64_t);
    for (int a = 0; a < program->load_count; a++) {
        const Access *load = &program->accesses[a];
        if (load->port == input && memcmp(load->strides, store->strides, bytes) != 0)
            return false;
    }
    return true;
}

/* With no reduction, each point is visited once, and all of its loads come before its stores. */
bool fused_works_in_place(const Kernel *kernel, int output, int input) {
    const Node *node = kernel->node;
    const Program *program = node->payload;
    for (int i = 0; i < program->instruction_count; i++)
        if (instruction_reduces(&program->instructions[i]))
            return false;
    for (int a = program->load_count; a < program->access_count; a++) {
        const Access *store = &program->accesses[a];
        if (store->port == output && !loads_where_it_stores(program, input, store))
            return false;
    }
    return node->inputs[input]->dtype == node->outputs[output]->dtype;
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    Walk walk;
    TRY(fused_prepare(problem, kernel, &walk, error));
    if (kernel->accumulate == PRECISION_FP32)
        kernel->accumulate = PRECISION_FP64;
    return STATUS_OK;
}

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    return evaluate_program(kernel->node->payload, call, error);
}

static const Candidate fused_cpu = {
    .op = &op_fused,
    .device = DEVICE_CPU,
    .algorithm = "pointwise",
    .provider = "tensorpost",
    .prepare = prepare,
    .launch = launch,
    .works_in_place = fused_works_in_place,
};
CANDIDATE_REGISTER(fused_cpu);
