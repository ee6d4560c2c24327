/* Every op's declaration is complete. */
#include <string.h>

#include "kernels/core/candidate.h"
#include "kernels/core/procedure.h"
#include "scheduler/passes/passes.h"
#include "tests/unit/harness.h"
#include "tests/unit/test.h"

static void check_ports(const Op *op, const Port *ports) {
    if (!ports || (!ports->name && ports == op->outputs))
        TEST_FAIL("%s lacks inputs or outputs", op->name);
    for (const Port *port = ports; port && port->name; port++) {
        if (!port->types)
            TEST_FAIL("%s's %s takes no type", op->name, port->name);
        if ((port->flags & PORT_VARIADIC) && port[1].name)
            TEST_FAIL("%s's %s is variadic but not last", op->name, port->name);
    }
}

/* Its name must lead to it, not to another op that has it as an alias. */
static void check_name(const Op *op) {
    const Op *found = NULL;
    int spatial_rank = 0;
    Error error;
    if (op_find(op->name, &found, &spatial_rank, &error) != STATUS_OK || found != op)
        TEST_FAIL("%s is not found by its name", op->name);
}

TEST(harness, declarations_are_complete) {
    int public_count = 0;
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        if (op->flags & OP_INTERNAL)
            continue;
        public_count++;
        if (!op->summary || !*op->summary || op->summary[strlen(op->summary) - 1] != '.')
            TEST_FAIL("%s needs a sentence as its summary", op->name);
        if (!op->example || !(op->infer || op->evaluate || op->flags & OP_PROCEDURE))
            TEST_FAIL("%s lacks an example or a shape rule", op->name);
        check_name(op);
        check_ports(op, op->inputs);
        check_ports(op, op->outputs);
        for (const AttributeSpec *spec = op->attributes; spec && spec->name; spec++)
            if (spec->kind == ATTRIBUTE_CHOICE && !(spec->choices && spec->choices[0]))
                TEST_FAIL("%s's %s has no choices", op->name, spec->name);
    }
    CU_ASSERT(public_count >= 30);
}

static Status find_candidates(const Graph *graph, const Device *device, Error *error) {
    for (int i = 0; i < graph->node_count; i++) {
        const Op *op = graph->nodes[i]->op;
        const Candidate *candidates[CANDIDATES_MAX];
        if (!(op->flags & OP_VIEW) && candidate_list(op, device->kind, candidates) == 0)
            return FAIL(error, STATUS_UNSUPPORTED, "%s has no candidate", op->name);
    }
    return STATUS_OK;
}

/* Whether the example comes down to nodes that the device has candidates for. */
static Status check_lowering(const Example *example, Device *device, Error *error) {
    Variant variant = variant_of_example(example);
    TestGraph test;
    Target target = {device, plan_options_default()};
    Graph *expanded = NULL;
    Graph *fused = NULL;
    Status status = variant_build(&variant, &test);
    *error = test.error;
    if (status == STATUS_OK)
        status = pass_expand(test.builder.graph, &target, &expanded, error);
    if (status == STATUS_OK)
        status = pass_fuse(expanded, &target, &fused, error);
    if (status == STATUS_OK)
        status = find_candidates(fused, device, error);
    graph_destroy(fused);
    graph_destroy(expanded);
    test_graph_destroy(&test);
    return status;
}

static void check_every_op_runs(Device *device) {
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        Example example;
        Error error;
        if (op->flags & OP_PROCEDURE && !conductor_find(op, device->kind))
            TEST_FAIL("%s has no conductor for %s", op->name, device->name);
        if (op->flags & (OP_INTERNAL | OP_PROCEDURE) || op->evaluate ||
            !example_decode(op, &example))
            continue;
        if (check_lowering(&example, device, &error) != STATUS_OK)
            TEST_FAIL("%s cannot run on %s: %s", op->name, device->name, error.message);
        example_destroy(&example);
    }
}

TEST(harness, every_op_has_a_cpu_implementation) {
    check_every_op_runs(test_cpu());
}

TEST(harness, every_op_has_a_gpu_implementation) {
#ifdef TENSORPOST_CUDA
    Device absent = {.kind = DEVICE_CUDA, .name = "a GPU"}; /* the passes ask only its kind */
    check_every_op_runs(test_gpu() ? test_gpu() : &absent);
#else
    test_skip("built without CUDA");
#endif
}
