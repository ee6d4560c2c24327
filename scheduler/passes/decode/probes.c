#include "scheduler/passes/decode/probes.h"

#include <stdlib.h>

#include "kernels/core/util.h"
#include "scheduler/passes/optimise/optimiser.h"

enum { LAST = PROBES - 1 };

static Status infer_all(const Probes *probes, int64_t length, Region *scratch, Graph **result,
                        Error *error) {
    const DecodingRequest *request = probes->request;
    Graph all = *request->graph;
    Value *inputs = REGION_NEW(scratch, Value, all.input_count);
    all.inputs = REGION_NEW(scratch, const Value *, all.input_count);
    all.outputs = REGION_NEW(scratch, const Value *, all.value_count);
    if (!inputs || !all.inputs || !all.outputs)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < all.input_count; i++) {
        inputs[i] = *request->graph->inputs[i];
        inputs[i].dtype = request->inputs[i].type.dtype;
        inputs[i].shape = request->inputs[i].type.shape;
        const Growth *growth = &probes->inputs[i];
        if (growth->axis != NO_AXIS)
            inputs[i].shape.dims[growth->axis] = length + growth->offset;
        TRY(shape_check(&inputs[i].shape, error));
        all.inputs[i] = &inputs[i];
    }
    /* A value that nothing makes any longer gets a stand-in. */
    all.output_count = all.value_count;
    for (int id = 0; id < all.value_count; id++)
        all.outputs[id] = all.values[id]->kind == VALUE_CONSTANT ? all.values[id] : all.inputs[0];
    for (int i = 0; i < all.input_count; i++)
        all.outputs[inputs[i].id] = all.inputs[i];
    for (int n = 0; n < all.node_count; n++)
        for (int i = 0; i < all.nodes[n]->output_count; i++)
            if (all.nodes[n]->outputs[i])
                all.outputs[all.nodes[n]->outputs[i]->id] = all.nodes[n]->outputs[i];
    return pass_infer(&all, request->data, probes->target, result, error);
}

static Status take_probe(Probes *probes, int probe, int64_t length, Error *error) {
    Region scratch = {0};
    Graph *graph;
    Status status = infer_all(probes, length, &scratch, &graph, error);
    region_destroy(&scratch);
    TRY(status);
    graph_destroy(probes->graphs[probe]);
    probes->graphs[probe] = graph;
    probes->lengths[probe] = length;
    return STATUS_OK;
}

/* The axis along which a feed makes the input one longer. False when it changes it otherwise. */
static bool find_growth(const Probes *probes, int probe, int input, int *axis) {
    const DecodingRequest *request = probes->request;
    int output = request->inputs[input].fed_by;
    *axis = NO_AXIS;
    if (output == NOT_FED)
        return true;
    const Value *now = probes_value(probes, probe, request->graph->inputs[input]);
    const Value *next = probes_value(probes, probe, request->graph->outputs[output]);
    Shape grown = now->shape;
    for (int i = 0; i < grown.rank && i < next->shape.rank && *axis == NO_AXIS; i++)
        if (grown.dims[i] != next->shape.dims[i])
            grown.dims[ *axis = i]++;
    return now->dtype == next->dtype && shape_equal(&grown, &next->shape);
}

Status probes_open(Probes *probes, Error *error) {
    const DecodingRequest *request = probes->request;
    int count = request->graph->input_count;
    for (int i = 0; i < count; i++)
        probes->inputs[i] = (Growth){NO_AXIS, 0, NOT_FED, request->inputs[i].type.dtype};
    TRY(take_probe(probes, 0, 0, error));
    int64_t length = -1;
    for (int i = 0; i < count; i++) {
        const ValueType *type = &request->inputs[i].type;
        if (!find_growth(probes, 0, i, &probes->inputs[i].axis))
            return FAIL(error, STATUS_UNSUPPORTED, "a feed grows by more than one token a step");
        if (length < 0 && probes->inputs[i].axis == PAST_AXIS && type->shape.rank == PAST_RANK &&
            dtype_in(type->dtype, TYPES_FLOAT))
            length = type->shape.dims[PAST_AXIS];
    }
    if (length < 0)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "no feed is a past, [batch, heads, length, head size], that grows");
    probes->lengths[0] = length;
    for (int i = 0; i < count; i++) {
        Growth *growth = &probes->inputs[i];
        if (growth->axis != NO_AXIS)
            growth->offset = request->inputs[i].type.shape.dims[growth->axis] - length;
    }
    return STATUS_OK;
}

/* STATUS_INVALID_ARGUMENT when the graph does not fit that length. */
static Status try_length(Probes *probes, int probe, int64_t length, Error *error) {
    TRY(take_probe(probes, probe, length, error));
    for (int i = 0, axis; i < probes->request->graph->input_count; i++)
        if (!find_growth(probes, probe, i, &axis) || axis != probes->inputs[i].axis)
            return FAIL(error, STATUS_UNSUPPORTED, "a feed stops growing");
    return STATUS_OK;
}

Status probes_reach(Probes *probes, int64_t *capacity, Error *error) {
    int64_t fits = probes->lengths[0] + 1, fails = max_i64(*capacity - 1, fits);
    TRY(try_length(probes, 1, fits, error));
    Status status = try_length(probes, LAST, fails, error);
    if (status != STATUS_INVALID_ARGUMENT)
        return status;
    /* Some models slice their mask out of a constant, and end where that does. */
    while (fails - fits > 1) {
        int64_t middle = fits + (fails - fits) / 2;
        status = try_length(probes, LAST, middle, error);
        if (status != STATUS_OK && status != STATUS_INVALID_ARGUMENT)
            return status;
        *(status == STATUS_OK ? &fits : &fails) = middle;
    }
    *capacity = fits + 1;
    return try_length(probes, LAST, fits, error);
}

void probes_close(Probes *probes) {
    for (int probe = 0; probe < PROBES; probe++)
        graph_destroy(probes->graphs[probe]);
}

/* In unsigned arithmetic, since a graph's integers may be anything. */
bool probes_fit_line(const Probes *probes, const int64_t *numbers, int64_t *base, int64_t *slope) {
    uint64_t rise = (uint64_t)numbers[1] - (uint64_t)numbers[0];
    uint64_t start = (uint64_t)numbers[0] - rise * (uint64_t)probes->lengths[0];
    *slope = (int64_t)rise;
    *base = (int64_t)start;
    return (uint64_t)numbers[LAST] == start + rise * (uint64_t)probes->lengths[LAST];
}

bool probes_stretch(const Probes *probes, const Value *value, Stretch *stretch) {
    int rank = probes_value(probes, 0, value)->shape.rank;
    *stretch = (Stretch){.axis = NO_AXIS};
    for (int probe = 1; probe < PROBES; probe++)
        if (probes_value(probes, probe, value)->shape.rank != rank)
            return false;
    for (int axis = 0; axis < rank; axis++) {
        int64_t sizes[PROBES], base, slope;
        for (int probe = 0; probe < PROBES; probe++)
            sizes[probe] = probes_value(probes, probe, value)->shape.dims[axis];
        if (!probes_fit_line(probes, sizes, &base, &slope))
            return false;
        if (slope == 0)
            continue;
        if (slope < 0 || stretch->axis != NO_AXIS || base % slope != 0 || base / slope >= SLACK)
            return false;
        *stretch = (Stretch){axis, slope, base / slope};
    }
    return true;
}

/* What a value follows from. */
enum { FROM_STEP = 1 << 0, FROM_TOKENS = 1 << 1, FROM_REQUEST = 1 << 2 };

static unsigned node_sources(const Probes *probes, const Node *node, const unsigned *sources) {
    static const char *const measures[] = {"Shape", "Size", NULL};
    if (match_any_op(node, measures)) {
        Stretch stretch;
        bool fixed = probes_stretch(probes, node->inputs[0], &stretch) && stretch.axis == NO_AXIS;
        return fixed ? 0 : FROM_STEP;
    }
    unsigned all = 0;
    for (int i = 0; i < node->input_count; i++) {
        bool steers =
            op_port_at(node->op->inputs, i)->flags & PORT_HOST && !match_op(node, "Range");
        all |= node->inputs[i] && !steers ? sources[node->inputs[i]->id] : 0;
    }
    const Value *indices = match_op(node, "Gather") ? node->inputs[1] : NULL;
    bool looks_up = indices && sources[indices->id] & FROM_STEP;
    bool wraps = match_op(node, "Mod") && all & FROM_STEP; /* so it never runs off a table */
    return all | (looks_up || wraps || node->op->flags & OP_RANDOM ? FROM_TOKENS : 0);
}

static void trace_sources(const Probes *probes, unsigned *sources) {
    const DecodingRequest *request = probes->request;
    const Graph *graph = request->graph;
    for (int i = 0; i < graph->input_count; i++) {
        const DecodingInput *input = &request->inputs[i];
        unsigned *own = &sources[graph->inputs[i]->id];
        *own = (input->varies ? FROM_STEP : 0) | (input->is_rows ? FROM_TOKENS : 0) |
               (input->is_own ? 0 : FROM_REQUEST);
        if (input->fed_by != NOT_FED)
            *own |= sources[graph->outputs[input->fed_by]->id];
    }
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        unsigned from = node_sources(probes, node, sources);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                sources[node->outputs[i]->id] = from;
    }
}

/* Such a table is the model's own, and is indexed by what changes with the step but not with the
 * tokens, once for each item. One of relative positions is indexed for each key, and limits
 * nothing. */
int64_t probes_position_limit(const Probes *probes, Region *scratch) {
    enum { ROUNDS = 3 }; /* a round for each feed that a token passes */
    const Graph *graph = probes->request->graph;
    unsigned *sources = REGION_NEW(scratch, unsigned, graph->value_count);
    for (int round = 0; sources && round < ROUNDS; round++)
        trace_sources(probes, sources);
    for (int n = 0; sources && n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        if (!match_op(node, "Gather") || node_int(node, "axis") != 0 ||
            sources[node->inputs[0]->id] ||
            (sources[node->inputs[1]->id] & (FROM_STEP | FROM_TOKENS)) != FROM_STEP)
            continue;
        const Value *table = probes_value(probes, 0, node->inputs[0]);
        Stretch stretch;
        if (table->shape.rank == 2 && dtype_in(table->dtype, TYPES_FLOAT) &&
            table->shape.dims[0] >= probes->lengths[0] &&
            probes_stretch(probes, node->inputs[1], &stretch) && stretch.axis == NO_AXIS)
            return table->shape.dims[0];
    }
    return 0;
}
