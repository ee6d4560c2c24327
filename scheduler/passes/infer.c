/* The first pass: types and shapes for every value, interleaved with computing on the host those
 * values that later shapes depend on, and all small ones that follow from constants. */
#include <stdlib.h>

#include "kernels/core/util.h"
#include "scheduler/passes/effort.h"
#include "scheduler/passes/evaluate.h"
#include "scheduler/passes/passes.h"

#define MOST_FOLDED_BYTES MIB
#define SMALL_BYTES (MIB / 16)
#define FOLDING_BUDGET (32 * MIB)
#define DECIDING_BUDGET (32 * MIB)
#define STEPS_BUDGET 0x1p26

static bool is_shape_only(const Node *node, int input) {
    const Port *port = op_port_at(node->op->inputs, input);
    return port && port->flags & PORT_SHAPE_ONLY;
}

void pass_mark_deciding(const Graph *graph, bool *deciding) {
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = graph->nodes[index];
        /* A host op in a plan is always folded; the driver takes out those that must not be. */
        bool folds = node->op->evaluate || node_has_marked_output(node, deciding);
        for (int i = 0; i < node->input_count; i++) {
            const Port *port = op_port_at(node->op->inputs, i);
            bool read = folds ? !is_shape_only(node, i) : port && port->flags & PORT_HOST;
            if (node->inputs[i] && read)
                deciding[node->inputs[i]->id] = true;
        }
    }
}

typedef struct Folding {
    bool *deciding;                   /* by the id of an old value */
    bool spares_floats;               /* a gradient may be asked of them */
    size_t budget;                    /* bytes left for results that decide no shape */
    size_t needed;                    /* bytes taken by results that had to be computed */
    double spare_steps, needed_steps; /* of arithmetic, so far, on those two kinds */
    Effort effort;
} Folding;

/* Whether the node reads any data, and whether all that it reads is constant. */
static bool reads_only_constants(const Node *node, bool *reads_any) {
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i] || is_shape_only(node, i))
            continue;
        *reads_any = true;
        if (node->inputs[i]->kind != VALUE_CONSTANT)
            return false;
    }
    return true;
}

/* For a node that could also be left to the device. Takes its results from the budget. */
static bool is_worth_folding(Folding *folding, const Node *node) {
    if (node->op->flags & (OP_PRODUCT | OP_INTERNAL | OP_RANDOM))
        return false;
    /* The optimiser looks for a layer's quantised weights. */
    if (node->op == op_named("DequantizeLinear") && node->inputs[0]->shape.rank > 1)
        return false;
    size_t bytes = 0;
    for (int i = 0; i < node->output_count; i++) {
        const Value *result = node->outputs[i];
        if (!result)
            continue;
        if (result->dtype == DTYPE_BYTES || value_bytes(result) > SMALL_BYTES ||
            (folding->spares_floats && dtype_in(result->dtype, TYPES_FLOAT)))
            return false;
        bytes += value_bytes(result);
    }
    double steps = folding->spare_steps + effort_of_node(node);
    if (bytes > folding->budget || steps > STEPS_BUDGET)
        return false;
    folding->budget -= bytes;
    folding->spare_steps = steps;
    return true;
}

static void check_deciding_sizes(Builder *builder, const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && value_bytes(node->outputs[i]) > MOST_FOLDED_BYTES)
            builder_fail(builder, STATUS_UNSUPPORTED, NULL,
                         "its result %s decides a shape, and such a value can take at most %zu "
                         "bytes; compute it in a request of its own",
                         shape_text(&node->outputs[i]->shape).text, MOST_FOLDED_BYTES);
}

/* For results that must be computed now. False once the builder has failed. */
static bool afford(Builder *builder, Folding *folding, const Value *const *results, int count) {
    for (int i = 0; i < count && folding->needed <= DECIDING_BUDGET; i++)
        folding->needed += results[i] ? value_bytes(results[i]) : 0;
    if (folding->needed > DECIDING_BUDGET || folding->needed_steps > STEPS_BUDGET)
        builder_fail(builder, STATUS_TOO_LARGE, NULL,
                     "the values that must be known before the graph runs, such as those that "
                     "decide shapes, take more than %zu MiB or %.0f steps of arithmetic; compute "
                     "them in a request of their own",
                     DECIDING_BUDGET / MIB, STEPS_BUDGET);
    return builder->status == STATUS_OK;
}

/* Replaces the results of a node, which reads only constants, by constants. */
static Status fold(Builder *builder, const Node *node, const Value **results, Error *error) {
    if (node->op->flags & OP_VIEW) {
        const Value *view = node->outputs[0];
        results[0] = build_constant(builder, view->dtype, &view->shape, node->inputs[0]->constant);
        return STATUS_OK;
    }
    Tensor *tensors = calloc((size_t)node->output_count, sizeof *tensors);
    Status status = tensors ? evaluate_node(node, tensors, error) : FAIL_NO_MEMORY(error);
    for (int i = 0; tensors && i < node->output_count; i++) {
        if (node->outputs[i] && status == STATUS_OK)
            results[i] =
                build_constant(builder, tensors[i].dtype, &tensors[i].shape, tensors[i].data);
        tensor_release(&tensors[i]);
    }
    free(tensors);
    return status;
}

/* The node of the new graph that gives these results. */
static const Node *producer_of(const Value *const *results, int count) {
    for (int i = 0; i < count; i++)
        if (results[i])
            return results[i]->producer;
    return NULL;
}

/* An op that reads no data, like Shape, expands at once, so that later nodes meet its constant. */
static bool expands_to_constant(Builder *builder, const Node *node, const Value **results) {
    const Value *result = NULL;
    if (node->output_count != 1 || !node->op->expand || !node->op->expand(builder, node, &result) ||
        result->kind != VALUE_CONSTANT)
        return false;
    results[0] = result;
    return true;
}

/* Where its shapes follow from those of its inputs, a large result is refused before it is made. */
static void fold_host_op(Builder *builder, Folding *folding, const Node *old,
                         const Value **results) {
    Folding trial = *folding;
    if (old->op->infer)
        build_like(builder, old, (Inputs){old->input_count, old->inputs}, NULL, results);
    if (!afford(builder, &trial, results, old->output_count))
        return;
    if (fold(builder, old, results, builder->error))
        builder->status = builder->error->status;
    afford(builder, folding, results, old->output_count);
}

static void fold_deciding(Builder *builder, Folding *folding, const Node *node,
                          const Value **results) {
    check_deciding_sizes(builder, node);
    folding->needed_steps += effort_of_node(node);
    if (afford(builder, folding, node->outputs, node->output_count) &&
        fold(builder, node, results, builder->error))
        builder->status = builder->error->status;
}

static bool infer_node(Builder *builder, const Node *old, const Value **results, void *context) {
    Folding *folding = context;
    if (!effort_check_ports(builder, old) || !effort_check_time(builder, &folding->effort))
        return true;
    if (old->op->evaluate) {
        fold_host_op(builder, folding, old, results);
        return true;
    }
    build_like(builder, old, (Inputs){old->input_count, old->inputs}, NULL, results);
    const Node *node = producer_of(results, old->output_count);
    if (!node || !effort_check_circuit(builder, &folding->effort, node))
        return true;
    bool reads_any = false;
    if (!reads_only_constants(node, &reads_any))
        return true;
    if (!reads_any && expands_to_constant(builder, node, results))
        return true;
    if (node_has_marked_output(old, folding->deciding)) {
        fold_deciding(builder, folding, node, results);
    } else if (reads_any && is_worth_folding(folding, node)) {
        Error ignored; /* the node stays, and fails when it runs, if anything needs it */
        fold(builder, node, results, &ignored);
    }
    return true;
}

static void make_constant(Builder *builder, int input, const void *data) {
    Value *value = builder->graph->values[builder->graph->inputs[input]->id];
    value->kind = VALUE_CONSTANT;
    value->constant = region_copy(&builder->graph->region, data, value_bytes(value));
    builder_has(builder, value->constant);
}

Status pass_infer(const Graph *graph, const void *const *data, const Target *target, Graph **result,
                  Error *error) {
    bool *deciding = calloc((size_t)graph->value_count + 1, sizeof *deciding);
    if (!deciding)
        return FAIL_NO_MEMORY(error);
    pass_mark_deciding(graph, deciding);
    Folding folding = {deciding, pass_has_gradients(graph), FOLDING_BUDGET,
                       .effort = effort_begin()};
    Rewrite rewrite;
    rewrite_begin(&rewrite, graph, target->device, &target->options, error);
    for (int i = 0; i < graph->input_count && rewrite.builder.status == STATUS_OK; i++)
        if (deciding[graph->inputs[i]->id] && graph->inputs[i]->kind != VALUE_CONSTANT)
            make_constant(&rewrite.builder, i, data[i]);
    for (int i = 0; i < graph->node_count; i++)
        rewrite_node(&rewrite, graph->nodes[i], infer_node, &folding);
    free(deciding);
    return rewrite_finish(&rewrite, result);
}
