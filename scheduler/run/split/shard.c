/* Nodes that no rows reach are copied, and every device runs them. Where such a value meets rows,
 * as labels meet scores, the device needs its own rows of it. Those are computed from rows of its
 * inputs wherever a rule allows, so that the whole is seldom made. */
#include "scheduler/run/split/shard.h"

#include <stdlib.h>

#include "kernels/ops/shape/moves.h"

/* How many nodes back that is followed, which bounds the recursion. */
enum { MOST_DEPTH = 400 };

#define SUMMABLE (TYPE(FP32) | TYPE(FP64) | TYPES_INDEX | TYPE(UINT32) | TYPE(UINT64))

const Op sum_across_op = {
    .name = "SumAcross",
    .summary = "Adds up a tensor over the devices of a split request.",
    .flags = OP_INTERNAL | OP_PROCEDURE,
    .inputs = PORTS({"term", .types = SUMMABLE, .group = 1}),
    .outputs = PORTS({"sum", .types = SUMMABLE, .group = 1}),
};

/* A value's rows on this device. */
typedef struct Piece {
    Rows rows;
    const Value *value;
} Piece;

typedef struct Sharder {
    const Proof *proof;
    Share share;
    Rewrite rewrite; /* it maps the values that are whole */
    Builder *builder;
    Region scratch;
    Piece *pieces;  /* by the id of an old value */
    int *positions; /* likewise, for an input */
    ShardInput *inputs;
    int input_room;
} Sharder;

static void *allocate(Sharder *sharder, int count, size_t size) {
    void *memory = region_allocate(&sharder->scratch, (size_t)count, size);
    return builder_has(sharder->builder, memory) ? memory : NULL;
}

static const Value *rows_of(Sharder *sharder, const Value *old, Rows rows, int depth);

/* Terms are widened first, so that their sum is rounded only once more. */
static const Value *build_sum(Builder *builder, const Value *term) {
    const Value *wide = build_cast(builder, term, dtype_widened(term->dtype));
    if (builder->status == STATUS_OK && !dtype_in(wide->dtype, SUMMABLE))
        builder->status = proof_refuse(builder->error, "they do not sum this node's datatype");
    ValueType type = {wide->dtype, wide->shape};
    const Node *sum = build_typed(builder, &sum_across_op, INPUTS(wide), 1, &type, "", 0);
    return sum ? build_cast(builder, sum->outputs[0], term->dtype) : term;
}

static void keep_result(Sharder *sharder, const Value *old, const Value *wanted, Rows rows,
                        const Value *result) {
    Builder *builder = sharder->builder;
    if (builder->status == STATUS_OK && !shape_equal(&result->shape, &wanted->shape))
        builder_fail(builder, STATUS_INTERNAL, NULL, "a device's part is %s, but should be %s",
                     shape_text(&result->shape).text, shape_text(&wanted->shape).text);
    if (rows.axis == ROWS_NONE)
        sharder->rewrite.mapped[old->id] = build_sum(builder, result);
    else
        sharder->pieces[old->id] = (Piece){rows, result};
}

static void build_part(Sharder *sharder, const Node *old, const RowMap *map, int depth) {
    Builder *builder = sharder->builder;
    Node part = *old;
    part.inputs = allocate(sharder, old->input_count, sizeof *part.inputs);
    part.outputs = allocate(sharder, old->output_count, sizeof *part.outputs);
    const Value **results = allocate(sharder, old->output_count, sizeof *results);
    Value *wanted = allocate(sharder, old->output_count, sizeof *wanted);
    if (!part.inputs || !part.outputs || !results || !wanted)
        return;
    const Node *outer = builder->source;
    builder->source = old;
    for (int i = 0; i < old->input_count; i++)
        part.inputs[i] = rows_of(sharder, old->inputs[i], row_map_input(map, i), depth);
    for (int i = 0; i < old->output_count; i++) {
        if (!old->outputs[i])
            continue;
        wanted[i] = *old->outputs[i];
        wanted[i].shape = rows_part_shape(wanted[i].shape, row_map_output(map, i), sharder->share);
        part.outputs[i] = &wanted[i];
    }
    if (builder->status == STATUS_OK)
        rules_build_part(builder, &part, sharder->share, results);
    for (int i = 0; i < old->output_count && builder->status == STATUS_OK; i++)
        if (old->outputs[i])
            keep_result(sharder, old->outputs[i], &wanted[i], row_map_output(map, i), results[i]);
    builder->source = outer;
}

static bool gives(const Node *node, const RowMap *map, const Value *value, Rows rows) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] &&
            (map->outputs[i] < 0 ||
             (node->outputs[i] == value && !rows_equal(row_map_output(map, i), rows))))
            return false;
    return true;
}

/* Looks for a way to cut the inputs of the value's node that gives these rows of it. */
static bool find_map(const Sharder *sharder, const Value *value, Rows rows, RowMap *map) {
    const Node *node = value->producer;
    int64_t total = sharder->share.total;
    Rows from;
    if (node->op->flags & OP_VIEW)
        return rows_reshape(&value->shape, rows, total, &node->inputs[0]->shape, &from) &&
               rules_apply(node, 0, from, total, map) && gives(node, map, value, rows);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (!input || op_port_at(node->op->inputs, i)->flags & PORT_HOST)
            continue;
        for (int axis = 0; axis < input->shape.rank; axis++)
            if (input->shape.dims[axis] == value->shape.dims[rows.axis] &&
                rules_apply(node, i, (Rows){axis, rows.groups}, total, map) &&
                gives(node, map, value, rows))
                return true;
    }
    if (node->op != &expand_op)
        return false;
    /* It repeats its input along that axis, here fewer times. */
    map->inputs[0] = map->inputs[1] = ROWS_NONE;
    map->outputs[0] = rows.axis;
    map->output_groups = rows.groups;
    return true;
}

static bool compute_from_rows(Sharder *sharder, const Value *old, Rows rows, int depth) {
    const Node *node = old->producer;
    RowMap map;
    if (!node || depth == MOST_DEPTH || sharder->proof->facts[old->id].is_summed ||
        rules_may_quantize(node, sharder->builder->options) ||
        !row_map_allocate(&map, node, &sharder->scratch) || !find_map(sharder, old, rows, &map))
        return false;
    build_part(sharder, node, &map, depth + 1);
    return true;
}

/* The host cuts a tensor that it has, so that only those rows are sent. */
static const Value *add_input(Sharder *sharder, const Value *old, Rows rows) {
    Graph *graph = sharder->builder->graph;
    Value *value = graph_add_value(graph, old->name, VALUE_REQUEST);
    if (!value || !graph_add_input(graph, value)) {
        builder_has(sharder->builder, NULL);
        return old;
    }
    value->dtype = old->dtype;
    value->shape = rows_part_shape(old->shape, rows, sharder->share);
    sharder->inputs[graph->input_count - 1] = (ShardInput){sharder->positions[old->id], rows};
    return value;
}

static const Value *slice_whole(Sharder *sharder, const Value *old, Rows rows) {
    Builder *builder = sharder->builder;
    const Shape *shape = &old->shape;
    const Value *whole = rewrite_value(&sharder->rewrite, old);
    Share share = share_scaled(sharder->share, shape->dims[rows.axis] / rows.groups);
    if (rows.groups == 1)
        return build_slice(builder, whole, rows.axis, share.first, share.first + share.count, 1);
    Shape apart = SHAPE(shape_span(shape, 0, rows.axis) * rows.groups, share.total,
                        shape_span(shape, rows.axis + 1, shape->rank));
    const Value *part = build_reshape(builder, whole, apart);
    if (builder->status == STATUS_OK)
        part = build_slice(builder, part, 1, share.first, share.first + share.count, 1);
    return build_reshape(builder, part, rows_part_shape(*shape, rows, sharder->share));
}

static const Value *rows_of(Sharder *sharder, const Value *old, Rows rows, int depth) {
    if (!old || rows.axis == ROWS_NONE || sharder->builder->status != STATUS_OK)
        return rewrite_value(&sharder->rewrite, old);
    Piece *piece = &sharder->pieces[old->id];
    if ((piece->value && rows_equal(piece->rows, rows)) ||
        compute_from_rows(sharder, old, rows, depth))
        return piece->value;
    bool on_host = old->kind == VALUE_REQUEST && old->dtype != DTYPE_BYTES &&
                   rows_are_outermost(&old->shape, rows) &&
                   sharder->builder->graph->input_count < sharder->input_room;
    *piece =
        (Piece){rows, on_host ? add_input(sharder, old, rows) : slice_whole(sharder, old, rows)};
    return piece->value;
}

static void take_inputs(Sharder *sharder, const Rows *given) {
    const Graph *from = sharder->proof->graph;
    Graph *graph = sharder->builder->graph;
    for (int i = 0; i < from->input_count; i++) {
        Value *input = graph->values[graph->inputs[i]->id];
        sharder->positions[from->inputs[i]->id] = i;
        sharder->inputs[i] = (ShardInput){i, given[i]};
        if (given[i].axis == ROWS_NONE)
            continue;
        input->shape = rows_part_shape(input->shape, given[i], sharder->share);
        sharder->pieces[from->inputs[i]->id] = (Piece){given[i], input};
    }
}

static void take_steps(Sharder *sharder) {
    const Proof *proof = sharder->proof;
    Builder *builder = sharder->builder;
    for (int i = 0; i < proof->step_count && builder->status == STATUS_OK; i++) {
        const ProofStep *step = &proof->steps[i];
        if (!step->map) {
            rewrite_node(&sharder->rewrite, step->node, NULL, NULL);
            continue;
        }
        build_part(sharder, step->node, step->map, 0);
        if (builder->status != STATUS_OK)
            node_locate_error(step->node, builder->error);
    }
    builder->source = &(Node){0};
    for (int i = 0; i < proof->graph->output_count; i++) {
        const Value *output = proof->graph->outputs[i];
        sharder->rewrite.mapped[output->id] =
            rows_of(sharder, output, proof->facts[output->id].rows, 0);
    }
    builder->source = NULL;
}

Status shard_build(const Proof *proof, const Rows *given, Share share, const Target *target,
                   Shard *shard, Error *error) {
    const Graph *from = proof->graph;
    Sharder sharder = {proof, share, .input_room = 2 * from->input_count};
    Builder *builder = sharder.builder = &sharder.rewrite.builder;
    rewrite_begin(&sharder.rewrite, from, target->device, &target->options, error);
    sharder.pieces = allocate(&sharder, from->value_count, sizeof *sharder.pieces);
    sharder.positions = allocate(&sharder, from->value_count, sizeof *sharder.positions);
    if (builder->status == STATUS_OK)
        sharder.inputs = REGION_NEW(&builder->graph->region, ShardInput, sharder.input_room);
    if (builder_has(builder, sharder.inputs) && sharder.pieces && sharder.positions) {
        take_inputs(&sharder, given);
        take_steps(&sharder);
    }
    region_destroy(&sharder.scratch);
    shard->inputs = sharder.inputs;
    return rewrite_finish(&sharder.rewrite, &shard->graph);
}
