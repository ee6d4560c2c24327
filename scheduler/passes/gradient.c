/* Reverse-mode differentiation: Seed and Grad nodes become ordinary ones, which later passes
 * expand, fuse and plan like any others. All backward work follows the last Seed. */
#include <stdlib.h>

#include "kernels/ops/gradient/markers.h"
#include "scheduler/passes/gradient_path.h"

typedef struct Sweep {
    Rewrite rewrite;
    const unsigned char *marks;
    const Value **gradients; /* by the id of an old value: the sum so far, in the new graph */
    Region scratch;
    Node source; /* the builder's, while backward work is built */
} Sweep;

bool pass_has_gradients(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->op == &op_seed)
            return true;
    return false;
}

static void *allocate(Sweep *sweep, int count, size_t size) {
    void *memory = region_allocate(&sweep->scratch, (size_t)count, size);
    return builder_has(&sweep->rewrite.builder, memory) ? memory : NULL;
}

/* What is built from now on is backward work of `forward`, which may be NULL. */
static void work_for(Sweep *sweep, const Node *forward) {
    sweep->source = (Node){0};
    sweep->rewrite.builder.source = &sweep->source;
    Origin *origins = forward ? allocate(sweep, forward->origin_count, sizeof *origins) : NULL;
    if (!origins)
        return;
    for (int i = 0; i < forward->origin_count; i++) {
        origins[i] = forward->origins[i];
        origins[i].backward = true;
    }
    sweep->source = *forward;
    sweep->source.origins = origins;
}

static void accumulate(Sweep *sweep, const Value *old, const Value *gradient) {
    const Value **sum = &sweep->gradients[old->id];
    *sum = *sum ? BUILD(&sweep->rewrite.builder, "Add", *sum, gradient) : gradient;
}

static void plant_seed(Sweep *sweep, const Node *seed) {
    const Value *value = seed->inputs[0];
    work_for(sweep, value->producer);
    const Value *given = rewrite_value(&sweep->rewrite, seed->inputs[1]);
    accumulate(sweep, value, build_broadcast(&sweep->rewrite.builder, given, value->shape));
}

/* Fills `backward` and points `node` at the new graph's values. False when there is no work. */
static bool prepare_rule(Sweep *sweep, const Node *old, Node *node, Backward *backward) {
    const Value **inputs = allocate(sweep, 2 * old->input_count, sizeof *inputs);
    const Value **outputs = allocate(sweep, 2 * old->output_count, sizeof *outputs);
    bool *wanted = allocate(sweep, old->input_count, sizeof *wanted);
    if (!inputs || !outputs || !wanted)
        return false;
    const Value **output_grads = outputs + old->output_count;
    bool any_wanted = false;
    bool any_arrives = false;
    for (int i = 0; i < old->input_count; i++) {
        inputs[i] = rewrite_value(&sweep->rewrite, old->inputs[i]);
        wanted[i] = path_wants(sweep->marks, old, i);
        any_wanted |= wanted[i];
    }
    for (int i = 0; i < old->output_count; i++) {
        outputs[i] = rewrite_value(&sweep->rewrite, old->outputs[i]);
        output_grads[i] = old->outputs[i] ? sweep->gradients[old->outputs[i]->id] : NULL;
        any_arrives |= output_grads[i] != NULL;
    }
    *node = *old;
    node->inputs = inputs;
    node->outputs = outputs;
    *backward = (Backward){output_grads, wanted, inputs + old->input_count};
    return any_wanted && any_arrives && sweep->rewrite.builder.status == STATUS_OK;
}

static void differentiate(Sweep *sweep, const Node *old) {
    Builder *builder = &sweep->rewrite.builder;
    Node node;
    Backward backward;
    if (!prepare_rule(sweep, old, &node, &backward))
        return;
    work_for(sweep, old);
    if (old->op->gradient)
        old->op->gradient(builder, &node, &backward);
    else /* a view */
        backward.input_grads[0] =
            build_reshape(builder, backward.output_grads[0], node.inputs[0]->shape);
    for (int i = 0; i < old->input_count; i++) {
        const Value *input = old->inputs[i];
        const Value *gradient = backward.input_grads[i];
        if (!gradient || !backward.wanted[i])
            continue;
        if (gradient->dtype != input->dtype || !shape_equal(&gradient->shape, &input->shape))
            builder_fail(builder, STATUS_INTERNAL, NULL,
                         "the gradient rule of %s gave %s %s for input %d, which is %s %s",
                         old->op->name, dtype_name(gradient->dtype),
                         shape_text(&gradient->shape).text, i, dtype_name(input->dtype),
                         shape_text(&input->shape).text);
        accumulate(sweep, input, gradient);
    }
    if (builder->status != STATUS_OK)
        node_locate_error(old, builder->error);
}

/* Every seeded value precedes its Seed, so its seed is in place before its node is reached. */
static void sweep_back(Sweep *sweep, int last_seed) {
    for (int i = last_seed; i >= 0 && sweep->rewrite.builder.status == STATUS_OK; i--) {
        const Node *node = sweep->rewrite.from->nodes[i];
        if (node->op == &op_seed)
            plant_seed(sweep, node);
        else
            differentiate(sweep, node);
    }
}

static void answer(Sweep *sweep, const Node *grad) {
    const Value *asked = grad->inputs[0];
    const Value **gradient = &sweep->gradients[asked->id];
    if (!*gradient) {
        work_for(sweep, asked->producer);
        *gradient = build_zeros_like(&sweep->rewrite.builder, asked);
    }
    sweep->rewrite.mapped[grad->outputs[0]->id] = *gradient;
}

static void sweep_graph(Sweep *sweep) {
    const Graph *graph = sweep->rewrite.from;
    Builder *builder = &sweep->rewrite.builder;
    int last_seed = -1;
    bool any_asked = false;
    for (int i = 0; i < graph->node_count; i++) {
        last_seed = graph->nodes[i]->op == &op_seed ? i : last_seed;
        any_asked |= graph->nodes[i]->op == &op_grad;
    }
    /* A Seed outlives pass_infer with no Grad only when that pass evaluates it alone. */
    if (!any_asked)
        builder_fail(builder, STATUS_UNSUPPORTED, NULL,
                     "a gradient cannot decide a shape; compute it in a request of its own");
    for (int i = 0; i < graph->node_count && builder->status == STATUS_OK; i++) {
        const Node *node = graph->nodes[i];
        if (i == last_seed)
            sweep_back(sweep, last_seed);
        else if (node->op == &op_grad)
            answer(sweep, node);
        else if (node->op != &op_seed)
            rewrite_node(&sweep->rewrite, node, NULL, NULL);
    }
}

Status pass_gradient(const Graph *graph, const Target *target, Graph **result, Error *error) {
    Graph *expanded;
    TRY(path_expand(graph, target, &expanded, error));
    unsigned char *marks = path_mark(expanded);
    Sweep sweep = {.marks = marks};
    rewrite_begin(&sweep.rewrite, expanded, target->device, &target->options, error);
    sweep.gradients = allocate(&sweep, expanded->value_count, sizeof *sweep.gradients);
    if (builder_has(&sweep.rewrite.builder, marks) && sweep.gradients)
        sweep_graph(&sweep);
    Status status = rewrite_finish(&sweep.rewrite, result);
    region_destroy(&sweep.scratch);
    free(marks);
    graph_destroy(expanded);
    return status;
}
