#include "scheduler/run/split/proof.h"

#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/ops/gradient/markers.h"
#include "scheduler/passes/expand.h"

enum { MOST_DEPTH = 32 };

typedef struct Prover {
    Proof *proof;
    Builder builder; /* it adds expansions to the proof's graph */
    int64_t total;
    /* Whether a sum may reach rows again. Backward it may: a mean loss divides each row's gradient
     * by the sum of all weights. */
    bool allows_feedback;
    int step_room;
} Prover;

Status proof_refuse(Error *error, const char *why) {
    return FAIL(error, STATUS_UNSUPPORTED,
                "the request cannot be split over devices, because %s; list one index in "
                "parameters.devices, or leave that out",
                why);
}

static Status cover_values(Prover *prover) {
    Proof *proof = prover->proof;
    if (proof->fact_count > proof->graph->value_count)
        return STATUS_OK;
    int count = 2 * proof->graph->value_count + 1;
    Fact *facts = realloc(proof->facts, (size_t)count * sizeof *facts);
    if (!facts)
        return FAIL_NO_MEMORY(prover->builder.error);
    proof->facts = facts;
    while (proof->fact_count < count)
        facts[proof->fact_count++] = (Fact){ROWS_WHOLE};
    return STATUS_OK;
}

static Fact *fact_of(const Prover *prover, const Value *value) {
    return &prover->proof->facts[value->id];
}

static const Value *resolve(const Prover *prover, const Value *value) {
    return value && fact_of(prover, value)->replacement ? fact_of(prover, value)->replacement
                                                        : value;
}

static bool reads_a_sum(const Prover *prover, const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && fact_of(prover, node->inputs[i])->follows_a_sum)
            return true;
    return false;
}

static Status add_step(Prover *prover, const Node *node, const RowMap *map) {
    Proof *proof = prover->proof;
    if (proof->step_count == prover->step_room) {
        prover->step_room = 2 * prover->step_room + 16;
        ProofStep *steps = realloc(proof->steps, (size_t)prover->step_room * sizeof *steps);
        if (!steps)
            return FAIL_NO_MEMORY(prover->builder.error);
        proof->steps = steps;
    }
    proof->steps[proof->step_count++] = (ProofStep){node, map};
    bool follows_a_sum = reads_a_sum(prover, node);
    for (int i = 0; i < node->output_count; i++) {
        bool is_summed = map && map->outputs[i] == ROWS_SUMMED;
        if (node->outputs[i])
            *fact_of(prover, node->outputs[i]) = (Fact){map ? row_map_output(map, i) : ROWS_WHOLE,
                                                        is_summed, is_summed || follows_a_sum};
    }
    return STATUS_OK;
}

/* The first input that has rows; -1 when none has. */
static int first_with_rows(const Prover *prover, const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && fact_of(prover, node->inputs[i])->rows.axis != ROWS_NONE)
            return i;
    return -1;
}

/* An input that is whole can be cut as the map asks, but one that is cut already must fit it. */
static bool follows_rule(const Prover *prover, const Node *node, int first, RowMap *map) {
    if (!rules_apply(node, first, fact_of(prover, node->inputs[first])->rows, prover->total, map))
        return false;
    for (int i = first + 1; i < node->input_count; i++) {
        Rows rows = node->inputs[i] ? fact_of(prover, node->inputs[i])->rows : ROWS_WHOLE;
        if (rows.axis != ROWS_NONE && !rows_equal(rows, row_map_input(map, i)))
            return false;
    }
    return true;
}

static Status prove_node(Prover *prover, Node *node, int depth);

/* Proves those of the nodes from `first` on that the results need. */
static Status prove_expansion(Prover *prover, int first, const Value *const *results, int count,
                              int depth) {
    Graph *graph = prover->proof->graph;
    int end = graph->node_count;
    bool *needed = REGION_NEW(&graph->region, bool, end - first);
    if (!needed)
        return FAIL_NO_MEMORY(prover->builder.error);
    for (int index = end; index >= first; index--) {
        if (index < end && !needed[index - first])
            continue;
        Inputs read = index == end
                          ? (Inputs){count, results}
                          : (Inputs){graph->nodes[index]->input_count, graph->nodes[index]->inputs};
        for (int i = 0; i < read.count; i++) {
            const Node *producer = read.values[i] ? read.values[i]->producer : NULL;
            if (producer && producer->id >= first)
                needed[producer->id - first] = true;
        }
    }
    for (int index = first; index < end; index++)
        if (needed[index - first])
            TRY(prove_node(prover, graph->nodes[index], depth + 1));
    return STATUS_OK;
}

static Status try_expansion(Prover *prover, const Node *node, int depth, bool *expanded) {
    Builder *builder = &prover->builder;
    const Value **results = REGION_NEW(&builder->graph->region, const Value *, node->output_count);
    int first = builder->graph->node_count;
    builder->source = node;
    if (builder_has(builder, results) && depth < MOST_DEPTH)
        expand_node(builder, node, results, expanded);
    if (builder->status != STATUS_OK || !*expanded)
        return builder->status;
    for (int i = 0; i < node->output_count; i++)
        results[i] = node->outputs[i] ? results[i] : NULL;
    TRY(cover_values(prover));
    TRY(prove_expansion(prover, first, results, node->output_count, depth));
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            fact_of(prover, node->outputs[i])->replacement = resolve(prover, results[i]);
    return STATUS_OK;
}

static const char *reason_against(const Prover *prover, const Node *node) {
    const Op *asked = node->origin_count > 0 ? node->origins[0].op : node->op;
    Precision precision = prover->builder.options->precision;
    if (node->op == op_named("Reduce") && asked->flags & OP_PRODUCT &&
        (precision == PRECISION_FP8 || precision == PRECISION_INT8))
        return "in 8 bits this node scales all rows by their largest element, unless its model is "
               "calibrated";
    if (rules_know(node->op))
        return "the rows are not independent: this node combines or reorders them, other than by "
               "a sum";
    if (node->op->flags & OP_RANDOM)
        return "this node's random draws would not be those of one device";
    return "nothing shows that this node keeps the rows independent";
}

static Status prove_with_rows(Prover *prover, const Node *node, int first, int depth) {
    Error *error = prover->builder.error;
    Region *region = &prover->proof->graph->region;
    RowMap *map = REGION_NEW(region, RowMap, 1);
    if (!map || !row_map_allocate(map, node, region))
        return FAIL_NO_MEMORY(error);
    if (!prover->allows_feedback && reads_a_sum(prover, node))
        return proof_refuse(error, "the rows are not independent: this node combines each with a "
                                   "sum over all of them");
    bool follows = follows_rule(prover, node, first, map), expanded = false;
    if (!follows || rules_may_quantize(node, prover->builder.options))
        TRY(try_expansion(prover, node, depth, &expanded));
    if (expanded)
        return STATUS_OK;
    return follows ? add_step(prover, node, map)
                   : proof_refuse(error, reason_against(prover, node));
}

static Status prove_node(Prover *prover, Node *node, int depth) {
    for (int i = 0; i < node->input_count; i++)
        node->inputs[i] = resolve(prover, node->inputs[i]);
    if (node->op == &op_grad)
        fact_of(prover, node->outputs[0])->rows = fact_of(prover, node->inputs[0])->rows;
    if (node->op == &op_grad || node->op == &op_seed)
        return STATUS_OK;
    int first = first_with_rows(prover, node);
    return first < 0 ? add_step(prover, node, NULL) : prove_with_rows(prover, node, first, depth);
}

static Status prove(Prover *prover, const Rows *rows) {
    Graph *graph = prover->builder.graph = prover->proof->graph;
    TRY(cover_values(prover));
    for (int i = 0; i < graph->input_count; i++)
        if (graph->inputs[i]->kind != VALUE_CONSTANT)
            fact_of(prover, graph->inputs[i])->rows = rows[i];
    for (int i = 0, count = graph->node_count; i < count; i++) {
        Status status = prove_node(prover, graph->nodes[i], 0);
        if (status != STATUS_OK) {
            node_locate_error(graph->nodes[i], prover->builder.error);
            return status;
        }
    }
    for (int i = 0; i < graph->output_count; i++)
        graph->outputs[i] = resolve(prover, graph->outputs[i]);
    return STATUS_OK;
}

static Status differentiate(const Graph *graph, const Target *target, Graph **result,
                            Error *error) {
    Graph *differentiated;
    TRY(pass_gradient(graph, target, &differentiated, error));
    Status status = pass_share(differentiated, target, result, error);
    graph_destroy(differentiated);
    return status;
}

Status proof_find(const Graph *graph, const Rows *rows, const void *const *data, int64_t total,
                  const Target *target, Proof *proof, Error *error) {
    /* This keeps out cuDNN's LSTM, whose saved state has no rows. */
    Target plain = *target;
    plain.options.deterministic = true;
    Prover forward = {proof, {NULL, plain.device, &plain.options, .error = error}, total};
    Prover backward = forward;
    *proof = (Proof){0};
    TRY(pass_infer(graph, data, &plain, &proof->graph, error));
    TRY(prove(&forward, rows));
    if (!pass_has_gradients(proof->graph))
        return STATUS_OK;

    proof_destroy(proof);
    Graph *inferred;
    TRY(pass_infer(graph, data, &plain, &inferred, error));
    Status status = differentiate(inferred, &plain, &proof->graph, error);
    graph_destroy(inferred);
    TRY(status);
    backward.allows_feedback = true;
    return prove(&backward, rows);
}

void proof_destroy(Proof *proof) {
    graph_destroy(proof->graph);
    free(proof->steps);
    free(proof->facts);
    *proof = (Proof){0};
}
