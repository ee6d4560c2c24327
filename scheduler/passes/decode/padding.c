/* The walk over a decoder's nodes, and the arithmetic on its length. */
#include "scheduler/passes/decode/padding.h"

#include "kernels/ops/index/positions.h"

enum { MOST_LINES = 64, ATTENTION_PAST = 4 };

Shape padding_shape(const Padder *padder, const Value *value) {
    Shape shape = probes_value(padder->probes, 0, value)->shape;
    const Stretch *stretch = &padder->values[value->id].stretch;
    if (stretch->axis != NO_AXIS &&
        __builtin_mul_overflow(stretch->factor, padder->extent, &shape.dims[stretch->axis]))
        shape.dims[stretch->axis] = INT64_MAX; /* the builder refuses it */
    return shape;
}

bool padding_is_steady(const Padder *padder, const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (op_port_at(node->op->inputs, i)->flags & PORT_HOST &&
            padding_varies(padder, node->inputs[i]))
            return false;
    return true;
}

static const Value *build_lines(Padder *padder, Shape shape, const int64_t *bases,
                                const int64_t *slopes) {
    Builder *builder = padder->builder;
    const Value *lines = padder->length;
    bool single = shape_count(&shape) == 1;
    if (!single || slopes[0] != 1)
        lines = BUILD(builder, "Mul", lines, build_constant(builder, DTYPE_INT64, &shape, slopes));
    if (!single || bases[0] != 0)
        lines = BUILD(builder, "Add", lines, build_constant(builder, DTYPE_INT64, &shape, bases));
    return build_reshape(builder, lines, shape);
}

const Value *padding_line(Padder *padder, int64_t base, int64_t slope) {
    if (slope == 0)
        return build_constant(padder->builder, DTYPE_INT64, &(Shape){0}, &base);
    return build_lines(padder, (Shape){0}, &base, &slope);
}

const Value *padding_fill(Padder *padder, const Value *value, const Value *fresh,
                          const Value *filling) {
    Builder *builder = padder->builder;
    const Stretch *stretch = &padder->values[value->id].stretch;
    if (stretch->axis == NO_AXIS || builder->status != STATUS_OK)
        return fresh;
    const Value *places = build_positions_along(builder, &fresh->shape, stretch->axis, 1);
    const Value *real = BUILD(builder, "Less", places, padding_line(padder, stretch->offset, 1));
    return BUILD(builder, "Where", real, fresh, filling);
}

bool padding_copy(Padder *padder, const Node *node, const Node *fresh, const Value **results) {
    if (!padding_is_steady(padder, node))
        return false;
    build_like(padder->builder, fresh, (Inputs){fresh->input_count, fresh->inputs}, NULL, results);
    return true;
}

static bool is_constant(const Padder *padder, const Value *value) {
    for (int probe = 0; probe < PROBES; probe++)
        if (probes_value(padder->probes, probe, value)->kind != VALUE_CONSTANT)
            return false;
    return true;
}

/* Whether three lengths speak for all: a result that leaves their line never comes back to it. */
static bool keeps_lines(const Padder *padder, const Node *node) {
    static const char *const measures[] = {"Shape", "Size", NULL};
    static const char *const sums[] = {"Add", "Sub", "Mul",   "Neg", "Concat",
                                       "Min", "Max", "Where", NULL};
    static const char *const moves[] = {"Gather", "Slice", "Cast", "Expand", "Div", NULL};
    if (match_any_op(node, measures))
        return true;
    bool adds = match_any_op(node, sums);
    for (int i = 0; i < node->input_count; i++)
        if (padding_varies(padder, node->inputs[i]) &&
            !(padder->values[node->inputs[i]->id].is_line && (adds || i == 0)))
            return false;
    return adds || match_any_op(node, moves) || node->op->flags & OP_VIEW;
}

/* Shape arithmetic becomes a constant, or one step from the length. */
static bool carry_lines(Padder *padder, const Node *node, const Value **results) {
    const Value *output = node->outputs[0];
    const Value *first = output ? probes_value(padder->probes, 0, output) : NULL;
    if (!first || !keeps_lines(padder, node) || !is_constant(padder, output) ||
        padding_axis(padder, output) != NO_AXIS || !dtype_in(first->dtype, TYPES_INDEX) ||
        shape_count(&first->shape) > MOST_LINES)
        return false;
    int64_t bases[MOST_LINES], slopes[MOST_LINES], numbers[PROBES];
    bool varies = false;
    for (int64_t i = 0; i < shape_count(&first->shape); i++) {
        for (int probe = 0; probe < PROBES; probe++)
            numbers[probe] = dtype_load_integer(
                first->dtype, probes_value(padder->probes, probe, output)->constant, i);
        if (!probes_fit_line(padder->probes, numbers, &bases[i], &slopes[i]))
            return false;
        varies |= slopes[i] != 0;
    }
    Builder *builder = padder->builder;
    padder->values[output->id].varies = padder->values[output->id].is_line = varies;
    results[0] =
        varies ? build_cast(builder, build_lines(padder, first->shape, bases, slopes), first->dtype)
               : build_constant(builder, first->dtype, &first->shape, first->constant);
    return true;
}

/* For a node that does not depend on the length: what the probes have folded. */
static bool carry_constants(Padder *padder, const Node *node, const Value **results) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !is_constant(padder, node->outputs[i]))
            return false;
    for (int i = 0; i < node->output_count; i++) {
        const Value *known =
            node->outputs[i] ? probes_value(padder->probes, 0, node->outputs[i]) : NULL;
        if (known)
            results[i] =
                build_constant(padder->builder, known->dtype, &known->shape, known->constant);
    }
    return true;
}

static bool is_on_line(const Padder *padder, const Value *value) {
    return !padding_varies(padder, value) || padder->values[value->id].is_line;
}

static int compare_entries(const Padder *padder, const Node *node, int probe, int64_t at) {
    int64_t sides[2];
    for (int i = 0; i < 2; i++) {
        const Value *side = probes_value(padder->probes, probe, node->inputs[i]);
        sides[i] = dtype_load_integer(side->dtype, side->constant, at % shape_count(&side->shape));
    }
    return (sides[0] > sides[1]) - (sides[0] < sides[1]);
}

/* Whether the node compares lines that do not cross, as exporters do to find a size of -1. */
static bool compares_alike(const Padder *padder, const Node *node) {
    static const char *const tests[] = {"Equal",   "Less",           "LessOrEqual",
                                        "Greater", "GreaterOrEqual", NULL};
    if (!match_any_op(node, tests))
        return false;
    const Shape *shape = &probes_value(padder->probes, 0, node->outputs[0])->shape;
    for (int i = 0; i < 2; i++)
        if (shape->rank > 1 || !is_on_line(padder, node->inputs[i]) ||
            !is_constant(padder, node->inputs[i]) ||
            !dtype_in(probes_value(padder->probes, 0, node->inputs[i])->dtype, TYPES_INDEX))
            return false;
    for (int64_t at = 0; at < shape_count(shape); at++)
        if (compare_entries(padder, node, 0, at) != compare_entries(padder, node, PROBES - 1, at))
            return false;
    return true;
}

/* Any other size could differ between the lengths that were probed. */
static bool is_sized_by_lines(const Padder *padder, const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (op_port_at(node->op->inputs, i)->flags & PORT_HOST &&
            !is_on_line(padder, node->inputs[i]))
            return false;
    return true;
}

static bool describe(Padder *padder, const Value *value, bool varies, bool keyed) {
    Padded *padded = &padder->values[value->id];
    if (!probes_stretch(padder->probes, value, &padded->stretch))
        return false;
    const Shape *shape = &probes_value(padder->probes, 0, value)->shape;
    bool grows = padded->stretch.axis != NO_AXIS;
    padded->inner = grows ? shape_span(shape, padded->stretch.axis + 1, shape->rank) : 0;
    padded->varies = grows || (varies && is_constant(padder, value));
    padded->is_keyed = grows && keyed;
    return true;
}

/* Only views and Gather can follow an axis into which others are merged. */
static bool has_plain_axes(const Padder *padder, const Node *node) {
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const Value *value =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (value && padder->values[value->id].stretch.factor > 1 &&
            !(i == 0 && match_op(node, "Gather")))
            return node->op->flags & OP_VIEW;
    }
    return true;
}

static bool carry(Padder *padder, const Node *node, const Node *fresh, const Value **results) {
    bool varies = false, keyed = false, grows = false;
    for (int i = 0; i < node->input_count; i++) {
        varies |= padding_varies(padder, node->inputs[i]);
        grows |= padding_axis(padder, node->inputs[i]) != NO_AXIS;
        keyed |= node->inputs[i] && padder->values[node->inputs[i]->id].is_keyed;
    }
    if (!is_sized_by_lines(padder, node))
        return false;
    varies = varies && !compares_alike(padder, node);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !describe(padder, node->outputs[i], varies, keyed))
            return false;
    if (varies ? carry_lines(padder, node, results) : carry_constants(padder, node, results))
        return true;
    if (!has_plain_axes(padder, node) || node->op->evaluate)
        return false;
    PadRule rule = padding_shape_rule(node);
    rule = rule ? rule : padding_index_rule(node);
    if (rule && (varies || match_op(node, "Transpose") || match_op(node, "Slice")))
        return rule(padder, node, fresh, results);
    return !grows && padding_copy(padder, node, fresh, results);
}

static bool pad_node(Builder *builder, const Node *fresh, const Value **results, void *context) {
    Padder *padder = context;
    const Node *node = padder->rewrite.from->nodes[fresh->id];
    bool carried = carry(padder, node, fresh, results);
    for (int i = 0; carried && builder->status == STATUS_OK && i < node->output_count; i++) {
        Shape wanted = node->outputs[i] ? padding_shape(padder, node->outputs[i]) : (Shape){0};
        carried = !node->outputs[i] || (results[i] && shape_equal(&results[i]->shape, &wanted));
    }
    if (!carried)
        builder_fail(builder, STATUS_UNSUPPORTED, NULL,
                     "it depends on the length of the past in a way that has no fixed form");
    return true;
}

static const Value *behind_identities(const Value *value) {
    while (value && (match_producer(value, "Identity") ||
                     (match_producer(value, "Concat") && value->producer->input_count == 1)))
        value = value->producer->inputs[0];
    return value;
}

/* If input `past` is one, the value that first holds its present. */
static const Value *find_present(const Padder *padder, int past) {
    const DecodingRequest *request = padder->probes->request;
    const Growth *growth = &padder->probes->inputs[past];
    if (growth->axis != PAST_AXIS || growth->offset != 0 ||
        request->inputs[past].type.shape.rank != 4 || !dtype_in(growth->dtype, TYPES_FLOAT))
        return NULL;
    const Value *present = behind_identities(request->graph->outputs[request->inputs[past].fed_by]);
    const Node *node = present->producer;
    const Value *extended =
        match_op(node, "Concat") && node->input_count == 2 ? node->inputs[0] : NULL;
    for (int i = 0; i < 2 && match_op(node, "Attention"); i++)
        if (node->outputs[1 + i] == present)
            extended = node->inputs[ATTENTION_PAST + i];
    return behind_identities(extended) == request->graph->inputs[past] ? present : NULL;
}

static void pad_inputs(Padder *padder) {
    const Graph *from = padder->rewrite.from;
    Graph *graph = padder->builder->graph;
    for (int id = 0; id < from->value_count; id++) {
        padder->past_of[id] = NOT_FED;
        padder->values[id].stretch.axis = NO_AXIS;
    }
    for (int i = 0; i < from->input_count; i++) {
        const Value *old = from->inputs[i], *present = find_present(padder, i);
        Value *input = graph->values[graph->inputs[i]->id];
        if (!describe(padder, old, false, present != NULL))
            builder_fail(padder->builder, STATUS_UNSUPPORTED, NULL,
                         "a feed that grows is longer than the past");
        input->dtype = padder->probes->inputs[i].dtype;
        input->shape = padding_shape(padder, old);
        if (present)
            padder->probes->inputs[i].cache = padder->past_of[present->id] = i;
        const Value *known = probes_value(padder->probes, 0, old);
        if (known->kind == VALUE_CONSTANT)
            padder->rewrite.mapped[old->id] =
                build_constant(padder->builder, known->dtype, &known->shape, known->constant);
    }
    Value *length = graph_add_value(graph, NULL, VALUE_REQUEST);
    if (!length || !graph_add_input(graph, length)) {
        builder_has(padder->builder, NULL);
        return;
    }
    length->dtype = DTYPE_INT64;
    padder->length = length;
}

static void pad_outputs(Padder *padder, Growth *outputs) {
    const Graph *from = padder->rewrite.from;
    Builder *builder = padder->builder;
    for (int i = 0; i < from->output_count; i++) {
        const Value *output = from->outputs[i];
        const Stretch *stretch = &padder->values[output->id].stretch;
        outputs[i] =
            (Growth){stretch->axis, stretch->offset, padder->past_of[behind_identities(output)->id],
                     probes_value(padder->probes, 0, output)->dtype};
        if (stretch->factor > 1)
            builder_fail(builder, STATUS_UNSUPPORTED, NULL, "an output grows by several entries");
        if (outputs[i].cache != NOT_FED)
            padder->rewrite.mapped[output->id] =
                build_constant(builder, outputs[i].dtype, &SHAPE(0), "");
    }
    for (int i = 0; i < from->input_count; i++) {
        int output = padder->probes->request->inputs[i].fed_by;
        if (output != NOT_FED && outputs[output].cache != padder->probes->inputs[i].cache)
            builder_fail(builder, STATUS_UNSUPPORTED, NULL, "a present feeds more than its past");
    }
}

Status padding_run(const Probes *probes, int64_t extent, Growth *outputs, Graph **result,
                   Error *error) {
    const Graph *graph = probes->request->graph;
    Region scratch = {0};
    Padder padder = {
        .builder = &padder.rewrite.builder,
        .probes = probes,
        .extent = extent,
        .values = REGION_NEW(&scratch, Padded, graph->value_count),
        .past_of = REGION_NEW(&scratch, int, graph->value_count),
    };
    Builder *builder = padder.builder;
    rewrite_begin(&padder.rewrite, graph, probes->target->device, &probes->target->options, error);
    if (builder_has(builder, padder.values) && builder_has(builder, padder.past_of))
        pad_inputs(&padder);
    for (int n = 0; n < graph->node_count; n++)
        rewrite_node(&padder.rewrite, graph->nodes[n], pad_node, &padder);
    if (builder->status == STATUS_OK)
        pad_outputs(&padder, outputs);
    region_destroy(&scratch);
    return rewrite_finish(&padder.rewrite, result);
}
