#include "scheduler/passes/effort.h"

#include "kernels/core/util.h"
#include "kernels/ops/quantum/circuit.h"
#include "kernels/ops/quantum/circuit_op.h"

#define SECOND_NS 1000000000LL

static int64_t thread_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

Effort effort_begin(void) {
    return (Effort){clock_ns(), thread_ns()};
}

bool effort_check_time(Builder *builder, const Effort *effort) {
    int64_t most = EFFORT_MOST_SECONDS * SECOND_NS;
    /* The thread's clock takes a system call, and the other never runs slower. */
    if (clock_ns() - effort->clock_ns > most && thread_ns() - effort->thread_ns > most)
        builder_fail(builder, STATUS_TOO_LARGE, NULL,
                     "working out the graph up to here took more than %d seconds; split it into "
                     "several requests",
                     EFFORT_MOST_SECONDS);
    return builder->status == STATUS_OK;
}

bool effort_check_nodes(Builder *builder) {
    if (builder->graph->node_count > EFFORT_MOST_NODES)
        builder_fail(builder, STATUS_TOO_LARGE, NULL,
                     "with its gradients and the parts of its ops, the graph has more than %d "
                     "nodes; split it into several requests",
                     EFFORT_MOST_NODES);
    return builder->status == STATUS_OK;
}

bool effort_check_ports(Builder *builder, const Node *node) {
    if (node->input_count > EFFORT_MOST_PORTS || node->output_count > EFFORT_MOST_PORTS)
        builder_fail(builder, STATUS_TOO_LARGE, NULL,
                     "a node may have at most %d inputs, and as many outputs; use several nodes",
                     EFFORT_MOST_PORTS);
    return builder->status == STATUS_OK;
}

/* A graph's programs share the allowance that one has alone. */
bool effort_check_circuit(Builder *builder, Effort *effort, const Node *checked) {
    effort->circuit_steps += circuit_extra_steps(checked);
    if (effort->circuit_steps > CIRCUIT_MAX_EXTRA_STEPS)
        builder_fail(builder, STATUS_TOO_LARGE, "attributes.qasm",
                     "the graph's circuits up to here take more than %d steps to expand; split it "
                     "into several requests",
                     CIRCUIT_MAX_EXTRA_STEPS);
    return builder->status == STATUS_OK;
}

static double largest_count(const Value *const *values, int count) {
    int64_t largest = 1;
    for (int i = 0; i < count; i++)
        if (values[i])
            largest = max_i64(largest, shape_count(&values[i]->shape));
    return (double)largest;
}

double effort_of_node(const Node *node) {
    const Op *op = node->op;
    bool rereads = op->flags & OP_PRODUCT || op_attribute_index(op, "kernel_shape") >= 0 ||
                   op == op_named("LRN");
    if (!rereads)
        return 0;
    return largest_count(node->inputs, node->input_count) *
           largest_count(node->outputs, node->output_count);
}
