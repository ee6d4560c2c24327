/* A fault in a subgraph counts only if no run can avoid it. Otherwise the subgraph merely tells
 * what its node gives. */
#include "kernels/ops/control/control.h"

#include "api/models/check/checker.h"

enum { UNDECIDED = -1 };
enum { LOOP_COUNT, LOOP_CONDITION };

/* A field in a subgraph means nothing in the file, so it joins the message, as in a run. */
static Status check_attribute(Checker *checker, const Node *node, const char *name,
                              const Known *inputs, Region *scratch, Known **outputs) {
    const Graph *graph = node_attribute(node, name)->graph;
    Error *error = checker->error;
    *outputs = REGION_NEW(scratch, Known, (size_t)graph->output_count);
    if (!*outputs)
        return FAIL_NO_MEMORY(error);
    Status status = check_graph(checker, graph, inputs, *outputs);
    if (check_is_proof(status)) {
        error_prefix(error, "at %s.%s, ", name, error->field);
        error->field[0] = '\0';
    }
    return status;
}

static Known type_only(DType dtype) {
    return (Known){{.dtype = dtype}};
}

static Known common_to(const Known *a, const Known *b) {
    Known both = type_only(a->value.dtype == b->value.dtype ? a->value.dtype : DTYPE_NONE);
    both.has_shape = a->has_shape && b->has_shape && shape_equal(&a->value.shape, &b->value.shape);
    both.value.shape = a->value.shape;
    return both;
}

/* A run that gets past the node took a branch that has no fault. */
static Status check_if(Checker *checker, const Visit *visit, Region *scratch) {
    static const char *const BRANCHES[] = {"else_branch", "then_branch"}; /* by the condition */
    const Node *node = visit->node;
    int64_t condition = known_number(&visit->inputs[0], UNDECIDED);
    bool any_works = false;
    Status status = STATUS_OK;
    for (int branch = 0; branch < 2; branch++) {
        if (condition != UNDECIDED && (condition != 0) != branch)
            continue;
        Known *results;
        status =
            check_attribute(checker, node, BRANCHES[branch], visit->inputs + 1, scratch, &results);
        if (check_is_proof(status))
            continue;
        TRY(status);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                visit->outputs[i] =
                    any_works ? common_to(&visit->outputs[i], &results[i]) : results[i];
        any_works = true;
    }
    return any_works ? STATUS_OK : status;
}

static bool surely_iterates(const Visit *visit, const ControlLayout *layout) {
    const Node *node = visit->node;
    if (node->op == &op_scan) {
        const Known *scanned = &visit->inputs[layout->carried];
        return scanned->has_shape && shape_count(&scanned->value.shape) > 0;
    }
    for (int i = LOOP_COUNT; i <= LOOP_CONDITION; i++)
        if (node->inputs[i] && known_number(&visit->inputs[i], 0) <= 0)
            return false;
    return true;
}

/* Only captured values are the same in every iteration. Of the others, the types are kept. */
static void know_body_inputs(const Visit *visit, const Graph *body, Known *inputs) {
    int own = body->input_count - body->capture_count;
    for (int i = 0; i < body->input_count; i++)
        inputs[i] = i < own ? type_only(visit->inputs[i].value.dtype) : visit->inputs[i];
    if (visit->node->op != &op_loop)
        return;
    inputs[LOOP_COUNT] = type_only(DTYPE_INT64);
    inputs[LOOP_CONDITION] = type_only(DTYPE_BOOL);
}

static Status check_loop(Checker *checker, const Visit *visit, Region *scratch) {
    const Node *node = visit->node;
    ControlLayout layout = control_layout(node);
    Known *inputs = REGION_NEW(scratch, Known, (size_t)layout.body->input_count);
    if (!inputs)
        return FAIL_NO_MEMORY(checker->error);
    know_body_inputs(visit, layout.body, inputs);
    Known *results;
    Status status = check_attribute(checker, node, "body", inputs, scratch, &results);
    if (status != STATUS_OK)
        return check_is_proof(status) && !surely_iterates(visit, &layout) ? STATUS_OK : status;
    results += layout.first_result;
    /* The first iteration stands for the rest only if it hands on the types that it was given. */
    for (int i = 0; i < layout.carried; i++)
        if (results[i].value.dtype != inputs[layout.first_input + i].value.dtype)
            return STATUS_OK;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            visit->outputs[i] = type_only(results[i].value.dtype);
    return STATUS_OK;
}

Status check_control(Checker *checker, const Visit *visit, Region *scratch) {
    TRY(control_check(visit->node, checker->error));
    return (visit->node->op == &op_if ? check_if : check_loop)(checker, visit, scratch);
}
