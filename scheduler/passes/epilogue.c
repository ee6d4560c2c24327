/* The epilogue pass: a product or a convolution takes in the bias, residual and activation that
 * follow it (kernels/ops/epilogue.h).
 *
 * They form a chain, in which each value is read once, by the next node. The merged node takes the
 * place of the chain's last: all that the chain reads comes before that, and all that reads it
 * after, so no cycle can close. */
#include "kernels/ops/epilogue.h"

#include <string.h>

#include "scheduler/passes/origins.h"
#include "scheduler/passes/passes.h"

enum { MOST_MEMBERS = 4 }; /* the head, two additions and an activation */

typedef struct Chain {
    int member_count;
    const Node *members[MOST_MEMBERS]; /* the head first; the views between them are not listed */
    Epilogue epilogue;                 /* the head's own */
    const Value *bias, *residual;
    const char *activation;
} Chain;

typedef struct Pass {
    Region region;
    const Graph *graph;
    bool across_origins;
    /* By value. */
    int *reads;
    const Node **reader;
    const Value **sources; /* the value behind any views */
    /* By node. */
    bool *taken;
    const Chain **ending; /* the chain whose last node it is */
} Pass;

static bool index_graph(Pass *pass) {
    const Graph *graph = pass->graph;
    pass->reads = REGION_NEW(&pass->region, int, graph->value_count);
    pass->reader = REGION_NEW(&pass->region, const Node *, graph->value_count);
    pass->sources = REGION_NEW(&pass->region, const Value *, graph->value_count);
    pass->taken = REGION_NEW(&pass->region, bool, graph->node_count);
    pass->ending = REGION_NEW(&pass->region, const Chain *, graph->node_count);
    if (!pass->reads || !pass->reader || !pass->sources || !pass->taken || !pass->ending)
        return false;
    for (int id = 0; id < graph->value_count; id++)
        pass->sources[id] = graph->values[id];
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        if (node->op->flags & OP_VIEW)
            pass->sources[node->outputs[0]->id] = pass->sources[node->inputs[0]->id];
        for (int i = 0; i < node->input_count; i++) {
            if (!node->inputs[i])
                continue;
            pass->reads[node->inputs[i]->id]++;
            pass->reader[node->inputs[i]->id] = node;
        }
    }
    for (int i = 0; i < graph->output_count; i++)
        pass->reads[graph->outputs[i]->id]++;
    return true;
}

/* The one node that reads *value, through views, which move *value on. NULL if there is none. */
static const Node *sole_reader(const Pass *pass, const Value **value) {
    for (;;) {
        const Node *reader = pass->reads[(*value)->id] == 1 ? pass->reader[(*value)->id] : NULL;
        if (!reader || !(reader->op->flags & OP_VIEW))
            return reader;
        if (reader->inputs[0] != *value)
            return NULL;
        *value = reader->outputs[0];
    }
}

/* Whether `addend`, broadcast to `sum`, has one number for each channel and no others. */
static bool lies_along_channels(const Epilogue *epilogue, const Shape *addend, const Shape *sum) {
    if (shape_count(addend) != epilogue->channels)
        return false;
    int added = sum->rank - addend->rank, first = 0, end = addend->rank;
    while (first < end && addend->dims[first] == 1)
        first++;
    while (first < end && addend->dims[end - 1] == 1)
        end--;
    return first == end || (shape_span(sum, added + first, added + end) == epilogue->channels &&
                            shape_span(sum, added + end, sum->rank) == epilogue->inner);
}

static bool take_addend(const Pass *pass, Chain *chain, const Node *add, const Value *result) {
    const Value *addend = add->inputs[add->inputs[0] == result ? 1 : 0];
    const Shape *sum = &add->outputs[0]->shape;
    if (shape_count(sum) != shape_count(&result->shape))
        return false;
    bool as_bias = !chain->bias && lies_along_channels(&chain->epilogue, &addend->shape, sum);
    bool as_residual = !chain->residual && shape_count(&addend->shape) == shape_count(sum);
    /* For a single row it can be either. Batches share a bias, and have a residual each. */
    ValueKind kind = pass->sources[addend->id]->kind;
    if (as_bias && (!as_residual || kind == VALUE_STORED || kind == VALUE_CONSTANT))
        chain->bias = addend;
    else if (as_residual)
        chain->residual = addend;
    return as_bias || as_residual;
}

static bool shares_origin(const Node *a, const Node *b) {
    return a->origin_count > 0 && b->origin_count > 0 &&
           origin_rank(&a->origins[0]) == origin_rank(&b->origins[0]);
}

static bool extend(const Pass *pass, Chain *chain) {
    const Value *result = chain->members[chain->member_count - 1]->outputs[0];
    const Node *next = chain->activation ? NULL : sole_reader(pass, &result);
    if (!next || pass->taken[next->id] ||
        !(pass->across_origins || shares_origin(chain->members[0], next)))
        return false;
    chain->activation = epilogue_activation_choice(next->op);
    bool adds = strcmp(next->op->name, "Add") == 0;
    if (!chain->activation && !(adds && take_addend(pass, chain, next, result)))
        return false;
    chain->members[chain->member_count++] = next;
    return true;
}

static bool can_lead(const Node *node) {
    return node->op->flags & OP_EPILOGUE && node->output_count == 1 &&
           dtype_in(node->outputs[0]->dtype, TYPES_FLOAT) &&
           shape_count(&node->outputs[0]->shape) > 0 && node_chose(node, "activation", "none");
}

static bool grow_chain(Pass *pass, const Node *head) {
    Chain *chain = REGION_NEW(&pass->region, Chain, 1);
    if (!chain)
        return false;
    *chain = (Chain){
        .member_count = 1,
        .members = {head},
        .epilogue = epilogue_of(head),
        .bias = head->inputs[op_input_index(head->op, "bias")],
        .residual = head->inputs[op_input_index(head->op, "residual")],
    };
    while (extend(pass, chain))
        continue;
    if (chain->member_count == 1)
        return true;
    const Node *last = chain->members[chain->member_count - 1];
    pass->ending[last->id] = chain;
    for (const Node *node = head; node != last; node = pass->reader[node->outputs[0]->id])
        pass->taken[node->id] = true;
    pass->taken[last->id] = true;
    return true;
}

static void set_addend(Rewrite *rewrite, const Node *merged, const char *port, const Value *addend,
                       Shape shape) {
    if (addend)
        merged->inputs[op_input_index(merged->op, port)] =
            build_reshape(&rewrite->builder, rewrite_value(rewrite, addend), shape);
}

static void write_chain(Rewrite *rewrite, const Chain *chain) {
    Builder *builder = &rewrite->builder;
    const Node *head = chain->members[0];
    Node merged = *head;
    merged.inputs = REGION_NEW(&builder->graph->region, const Value *, head->input_count);
    if (!builder_has(builder, merged.inputs))
        return;
    origins_unite(builder, &merged, chain->members, chain->member_count);
    builder->source = &merged;
    for (int i = 0; i < head->input_count; i++)
        merged.inputs[i] = rewrite_value(rewrite, head->inputs[i]);
    set_addend(rewrite, &merged, "bias", chain->bias, SHAPE(chain->epilogue.channels));
    set_addend(rewrite, &merged, "residual", chain->residual, head->outputs[0]->shape);

    const Value *y, *last = chain->members[chain->member_count - 1]->outputs[0];
    const char *activation = chain->activation ? chain->activation : "none";
    build_like(builder, &merged, (Inputs){merged.input_count, merged.inputs},
               SETTINGS(SET_CHOICE("activation", activation)), &y);
    rewrite->mapped[last->id] = build_reshape(builder, y, last->shape);
    builder->source = NULL;
}

static bool find_chains(Pass *pass) {
    if (!index_graph(pass))
        return false;
    /* Of two heads that meet in one Add, the later takes it, and the earlier is its residual. */
    for (int n = pass->graph->node_count - 1; n >= 0; n--)
        if (can_lead(pass->graph->nodes[n]) && !grow_chain(pass, pass->graph->nodes[n]))
            return false;
    return true;
}

static Status write_graph(const Pass *pass, const Target *target, Graph **result, Error *error) {
    Rewrite rewrite;
    rewrite_begin(&rewrite, pass->graph, target->device, &target->options, error);
    for (int n = 0; n < pass->graph->node_count && rewrite.builder.status == STATUS_OK; n++) {
        if (pass->ending[n])
            write_chain(&rewrite, pass->ending[n]);
        else if (!pass->taken[n])
            rewrite_node(&rewrite, pass->graph->nodes[n], NULL, NULL);
    }
    return rewrite_finish(&rewrite, result);
}

Status pass_epilogue(const Graph *graph, const Target *target, Graph **result, Error *error) {
    Pass pass = {.graph = graph, .across_origins = target->options.fusion};
    Status status =
        find_chains(&pass) ? write_graph(&pass, target, result, error) : FAIL_NO_MEMORY(error);
    region_destroy(&pass.region);
    return status;
}
