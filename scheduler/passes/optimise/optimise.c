/* The order of the optimiser's rules, and the frame in which each runs. */
#include "scheduler/passes/optimise/optimise.h"

#include "kernels/core/util.h"
#include "scheduler/passes/optimise/optimiser.h"
#include "scheduler/passes/origins.h"

enum { MOST_CLAIMED = 48 };

bool optimiser_replace(Optimiser *optimiser, const Node *node, const Value *result) {
    optimiser->rewrite.mapped[node->outputs[0]->id] = result;
    return true;
}

static bool is_among(const Value *value, Inputs values) {
    for (int i = 0; i < values.count; i++)
        if (values.values[i] == value)
            return true;
    return false;
}

void optimiser_claim(Optimiser *optimiser, const Node *root, Inputs leaves) {
    const Node *members[MOST_CLAIMED] = {root};
    const Value *results[MOST_CLAIMED] = {root->outputs[0]};
    int count = 1;
    for (int m = 0; m < count; m++) {
        for (int i = 0; i < members[m]->input_count && count < MOST_CLAIMED; i++) {
            const Value *input = members[m]->inputs[i];
            if (!input || !input->producer || optimiser->fixed[input->id] ||
                is_among(input, leaves) || is_among(input, (Inputs){count, results}))
                continue;
            results[count] = input;
            members[count++] = input->producer;
        }
    }
    origins_unite(optimiser->builder, &optimiser->claimed, members, count);
    optimiser->builder->source = &optimiser->claimed;
}

const Value **optimiser_ports(Optimiser *optimiser, const Node *node) {
    const Value **ports =
        REGION_NEW(&optimiser->scratch, const Value *, node->input_count + node->output_count);
    return builder_has(optimiser->builder, ports) ? ports : NULL;
}

static bool is_fixed(const Optimiser *optimiser, const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !optimiser->fixed[node->inputs[i]->id])
            return false;
    return !node->op->evaluate;
}

static void note_read(Optimiser *optimiser, const Node *node, int input) {
    int id = node->inputs[input]->id;
    const Node *earlier = optimiser->reader[id];
    if (earlier && earlier != node && earlier->inputs[0] == node->inputs[input])
        optimiser->sibling[earlier->id] = node;
    optimiser->reader[id] = node;
    optimiser->reads[id]++;
}

static void index_values(Optimiser *optimiser, const Graph *graph, const bool *own) {
    for (int id = 0; id < graph->value_count; id++)
        optimiser->fixed[id] = graph->values[id]->kind == VALUE_CONSTANT;
    for (int i = 0; i < graph->input_count; i++)
        optimiser->fixed[graph->inputs[i]->id] |= own[i];
    for (int i = 0; i < graph->output_count; i++)
        optimiser->reads[graph->outputs[i]->id]++;
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        bool fixed = is_fixed(optimiser, node);
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i])
                note_read(optimiser, node, i);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                optimiser->fixed[node->outputs[i]->id] = fixed;
    }
}

static bool index_graph(Optimiser *optimiser, const Graph *graph, const bool *own) {
    Region *scratch = &optimiser->scratch;
    optimiser->reads = REGION_NEW(scratch, int, graph->value_count);
    optimiser->fixed = REGION_NEW(scratch, bool, graph->value_count);
    optimiser->weights = REGION_NEW(scratch, bool, graph->value_count);
    optimiser->reader = REGION_NEW(scratch, const Node *, graph->value_count);
    optimiser->twins = REGION_NEW(scratch, const Value *, graph->value_count);
    optimiser->marks = REGION_NEW(scratch, bool, graph->value_count);
    optimiser->sibling = REGION_NEW(scratch, const Node *, graph->node_count);
    if (!optimiser->reads || !optimiser->fixed || !optimiser->reader || !optimiser->twins ||
        !optimiser->marks || !optimiser->sibling || !optimiser->weights)
        return builder_has(optimiser->builder, NULL);
    index_values(optimiser, graph, own);
    training_index(optimiser, graph);
    return true;
}

static void visit(Optimiser *optimiser, const Node *node, Rule rule) {
    Builder *builder = optimiser->builder;
    builder->source = node;
    if (!node->outputs[0] || !rule(optimiser, node))
        rewrite_node(&optimiser->rewrite, node, NULL, NULL);
    else if (builder->status != STATUS_OK)
        node_locate_error(node, builder->error);
    builder->source = NULL;
}

/* A pass that replaces `*graph` if it succeeds. */
static Status adopt(Graph **graph, Status status, Graph *const *next) {
    if (status == STATUS_OK) {
        graph_destroy(*graph);
        *graph = *next;
    }
    return status;
}

/* Work on weights comes first, so that a rule may use those of later nodes. */
static Status apply(Rule rule, Graph **graph, const bool *own, const Target *target, Error *error) {
    const Graph *old = *graph;
    Optimiser optimiser = {.builder = &optimiser.rewrite.builder};
    rewrite_begin(&optimiser.rewrite, old, target->device, &target->options, error);
    bool indexed = index_graph(&optimiser, old, own);
    for (int round = 0; indexed && round < 2; round++)
        for (int n = 0; n < old->node_count && optimiser.builder->status == STATUS_OK; n++)
            if (is_fixed(&optimiser, old->nodes[n]) == (round == 0))
                visit(&optimiser, old->nodes[n], rule);
    region_destroy(&optimiser.scratch);
    Graph *next;
    return adopt(graph, rewrite_finish(&optimiser.rewrite, &next), &next);
}

static bool recognise(Optimiser *optimiser, const Node *node) {
    return dtype_in(node->outputs[0]->dtype, TYPES_FLOAT) &&
           shape_count(&node->outputs[0]->shape) > 0 && !node->algorithm &&
           (rule_activation(optimiser, node) || rule_norm(optimiser, node) ||
            rule_attention(optimiser, node) || rule_batch_norm(optimiser, node));
}

/* An integer product has no gradient. */
static bool multiply_bytes(Optimiser *optimiser, const Node *node) {
    return optimiser->last_seed < 0 && rule_quantized(optimiser, node);
}

static Status apply_all(const Rule *rules, int count, Graph **graph, const bool *own,
                        const Target *target, Error *error) {
    for (int i = 0; i < count; i++)
        TRY(apply(rules[i], graph, own, target, error));
    Graph *next;
    return adopt(graph, pass_merge_equals(*graph, target, &next, error), &next);
}

static bool has_own_weights(const Graph *graph, const bool *own) {
    for (int i = 0; i < graph->input_count; i++)
        if (own[i])
            return true;
    return false;
}

static bool has_convolutions(const Graph *graph) {
    for (int n = 0; n < graph->node_count; n++)
        if (match_op(graph->nodes[n], "Conv"))
            return true;
    return false;
}

Status pass_optimise(Graph **graph, const bool *own, const Target *target, Error *error) {
    static const Rule first[] = {rule_simplify};
    static const Rule patterns[] = {recognise, rule_simplify, multiply_bytes};
    static const Rule for_models[] = {rule_linear, rule_join_linears, rule_narrow,
                                      rule_channels_last};
    if (!target->options.fusion)
        return STATUS_OK;
    if (training_has_step(*graph))
        TRY(apply(rule_fuse_step, graph, own, target, error));
    bool learns = pass_has_gradients(*graph);
    bool is_model = learns || has_own_weights(*graph, own);
    if (learns ? !training_allows_rewrites(*graph) : !is_model && (*graph)->node_count < 2)
        return STATUS_OK;
    TRY(apply_all(first, COUNT_OF(first), graph, own, target, error));
    TRY(apply_all(patterns, COUNT_OF(patterns), graph, own, target, error));
    if (is_model)
        TRY(apply_all(for_models, COUNT_OF(for_models), graph, own, target, error));
    if (!learns && has_convolutions(*graph)) {
        TRY(apply_all(&(Rule){rule_calibrated}, 1, graph, own, target, error));
        TRY(apply_all(&(Rule){rule_byte_layer}, 1, graph, own, target, error));
    }
    if (token_is_decoded(*graph))
        TRY(apply(rule_token, graph, own, target, error));
    Graph *folded; /* the inputs that decide shapes are constants by now, so no data is read */
    return adopt(graph, pass_infer(*graph, NULL, target, &folded, error), &folded);
}
