/* Each node first gets the earliest turn in which it can run, which settles how many turns there
 * are. Device nodes then move as late as their readers allow, so that little crosses a cut. */
#include "scheduler/run/driver/cut.h"

#include "kernels/core/util.h"
#include "kernels/ops/gradient/markers.h"

enum { NEVER = -1, DRIVEN = OP_CONTROL | OP_PROCEDURE };

/* What a value's data follows from. */
typedef enum Source {
    SOURCE_SHAPES, /* constants and shapes alone */
    SOURCE_KEY,    /* and small inputs */
    SOURCE_DATA,
} Source;

typedef struct ValueNotes {
    Source source;
    int earliest; /* the turn that makes it */
    int latest;   /* the last turn that could make it */
    bool is_veiled;
    bool varies, reaches; /* a gradient could flow from it to an asked value; to it from a seed */
} ValueNotes;

typedef struct Cutter {
    const Graph *graph;
    ValueNotes *values;
    int *turns; /* by node */
    int last_turn;
} Cutter;

static bool draws_a_shape(const Node *node, const bool *deciding) {
    return node->op->flags & OP_RANDOM && node_has_marked_output(node, deciding);
}

bool cut_is_needed(const Graph *graph, const bool *deciding) {
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (node->op->evaluate || node->op->flags & DRIVEN || draws_a_shape(node, deciding))
            return true;
    }
    for (int i = 0; i < graph->input_count; i++)
        if (deciding[graph->inputs[i]->id] && value_bytes(graph->inputs[i]) > CUT_KEYED_BYTES)
            return true;
    return false;
}

static unsigned port_flags(const Node *node, int input) {
    const Port *port = op_port_at(node->op->inputs, input);
    return port ? port->flags : 0;
}

static bool reads_data(const Node *node, int input) {
    return node->inputs[input] && !(port_flags(node, input) & PORT_SHAPE_ONLY);
}

/* `needed` is by value id, and starts all false. */
static void drop_unneeded(Cutter *cutter, bool *needed) {
    const Graph *graph = cutter->graph;
    graph_mark_needed(graph, needed);
    for (int i = 0; i < graph->node_count; i++)
        cutter->turns[i] = node_has_marked_output(graph->nodes[i], needed) ? 0 : NEVER;
}

static bool is_random(const Op *op) {
    return op_attribute_index(op, "seed") >= 0 || op_input_index(op, "seed") >= 0;
}

static Source source_of(const Cutter *cutter, const Node *node) {
    Source source = is_random(node->op) ? SOURCE_DATA : SOURCE_SHAPES;
    for (int i = 0; i < node->input_count; i++)
        if (reads_data(node, i) && cutter->values[node->inputs[i]->id].source > source)
            source = cutter->values[node->inputs[i]->id].source;
    return source;
}

/* How many turns must pass between making an input and reading it in `turn`. Data that decides a
 * shape has to come back from the device before the segment is planned. */
static int lead_of(const Cutter *cutter, const Node *node, int input, int turn) {
    return turn % 2 == 1 && port_flags(node, input) & PORT_HOST &&
           cutter->values[node->inputs[input]->id].source == SOURCE_DATA;
}

static void place_early(Cutter *cutter, const Node *node) {
    Source source = source_of(cutter, node);
    /* A host op of constants is folded when its segment is planned. */
    bool on_host = node->op->flags & DRIVEN || (node->op->evaluate && source != SOURCE_SHAPES);
    int parity = !on_host;
    int turn = 0;
    bool is_veiled = node->op->flags & DRIVEN || node->op->evaluate;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        const ValueNotes *input = &cutter->values[node->inputs[i]->id];
        int lead = lead_of(cutter, node, i, parity);
        turn = (int)max_i64(turn, input->earliest + lead);
        is_veiled |= input->is_veiled || lead > 0;
    }
    turn += turn % 2 != parity;
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        ValueNotes *output = &cutter->values[node->outputs[i]->id];
        output->earliest = turn;
        output->source = on_host ? SOURCE_DATA : source;
        output->is_veiled = is_veiled;
    }
    cutter->turns[node->id] = turn;
    cutter->last_turn = (int)max_i64(cutter->last_turn, turn);
}

/* Moving a Shape would carry its whole input across the cut, and a Grad its forward work. */
static bool may_move(const Node *node, int turn) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !reads_data(node, i))
            return false;
    return turn % 2 == 1 && node->op != &op_grad;
}

static void place_late(Cutter *cutter, const Node *node) {
    int *turn = &cutter->turns[node->id];
    if (may_move(node, *turn)) {
        int latest = cutter->last_turn;
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                latest = (int)min_i64(latest, cutter->values[node->outputs[i]->id].latest);
        *turn = latest - (latest % 2 == 0);
    }
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        ValueNotes *input = &cutter->values[node->inputs[i]->id];
        input->latest = (int)min_i64(input->latest, *turn - lead_of(cutter, node, i, *turn));
    }
}

static bool passes_gradient(const Node *node, int input) {
    return reads_data(node, input) && !(port_flags(node, input) & PORT_HOST);
}

static bool is_reached(const Cutter *cutter, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const Port *port = op_port_at(node->op->outputs, i);
        if (node->outputs[i] && cutter->values[node->outputs[i]->id].reaches && port &&
            port->types & TYPES_FLOAT)
            return true;
    }
    return false;
}

/* Marks what the seeds reach, and the asked values. Returns the turn of the gradients, or NEVER. */
static int trace_seeds(Cutter *cutter) {
    int turn = NEVER;
    for (int index = cutter->graph->node_count - 1; index >= 0; index--) {
        const Node *node = cutter->graph->nodes[index];
        if (cutter->turns[index] == NEVER)
            continue;
        if (node->op == &op_grad) {
            cutter->values[node->inputs[0]->id].varies = true;
            turn = cutter->turns[index];
        } else if (node->op == &op_seed) {
            cutter->values[node->inputs[0]->id].reaches = true;
        } else if (is_reached(cutter, node)) {
            for (int i = 0; i < node->input_count; i++)
                if (passes_gradient(node, i))
                    cutter->values[node->inputs[i]->id].reaches = true;
        }
    }
    return turn;
}

/* Whether the node lies between a seed and an asked value. Goes through the nodes in order. */
static bool joins_path(Cutter *cutter, const Node *node) {
    bool varies = false;
    for (int i = 0; i < node->input_count; i++)
        varies |= passes_gradient(node, i) && cutter->values[node->inputs[i]->id].varies;
    if (!varies || !is_reached(cutter, node))
        return node->op == &op_seed || node->op == &op_grad;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            cutter->values[node->outputs[i]->id].varies = true;
    return true;
}

/* The backward pass sees one segment, so all that it goes through must be in that one. */
static Status check_gradients(Cutter *cutter, Error *error) {
    int turn = trace_seeds(cutter);
    const Node *stray = NULL;
    for (int index = 0; turn != NEVER && index < cutter->graph->node_count; index++) {
        const Node *node = cutter->graph->nodes[index];
        int own = cutter->turns[index];
        if (own != NEVER && joins_path(cutter, node) && own != turn && (!stray || own % 2 == 0))
            stray = node;
    }
    if (!stray)
        return STATUS_OK;
    error_format(error, STATUS_UNSUPPORTED,
                 "%s; ask only for the gradients of values that come after it",
                 cutter->turns[stray->id] % 2 == 0
                     ? "it has no gradient"
                     : "a gradient cannot pass a point where the graph waits for a host op, "
                       "control flow, or data that decides a shape");
    node_locate_error(stray, error);
    return STATUS_UNSUPPORTED;
}

static void note_reads(const Node *node, int turn, Cut *cut) {
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        int id = node->inputs[i]->id;
        cut->last_turn[id] = (int)max_i64(cut->last_turn[id], turn);
        cut->host_reads[id] |= node->op->evaluate || port_flags(node, i) & PORT_HOST;
    }
}

/* A counting sort by turn. */
static Status list_turns(const Cutter *cutter, Region *region, Cut *cut, Error *error) {
    const Graph *graph = cutter->graph;
    *cut = (Cut){
        .turn_count = cutter->last_turn + 1,
        .nodes = REGION_NEW(region, const Node *, graph->node_count),
        .starts = REGION_NEW(region, int, cutter->last_turn + 3),
        .last_turn = REGION_NEW(region, int, graph->value_count),
        .host_reads = REGION_NEW(region, bool, graph->value_count),
        .is_veiled = REGION_NEW(region, bool, graph->value_count),
    };
    if (!cut->nodes || !cut->starts || !cut->last_turn || !cut->host_reads || !cut->is_veiled)
        return FAIL_NO_MEMORY(error);
    for (int id = 0; id < graph->value_count; id++) {
        cut->last_turn[id] = NEVER;
        cut->is_veiled[id] = cutter->values[id].is_veiled;
    }
    for (int i = 0; i < graph->output_count; i++)
        cut->last_turn[graph->outputs[i]->id] = cut->turn_count;
    for (int i = 0; i < graph->node_count; i++)
        if (cutter->turns[i] != NEVER)
            cut->starts[cutter->turns[i] + 2]++;
    for (int turn = 2; turn <= cut->turn_count; turn++)
        cut->starts[turn] += cut->starts[turn - 1];
    for (int i = 0; i < graph->node_count; i++) {
        if (cutter->turns[i] == NEVER)
            continue;
        cut->nodes[cut->starts[cutter->turns[i] + 1]++] = graph->nodes[i];
        note_reads(graph->nodes[i], cutter->turns[i], cut);
    }
    return STATUS_OK;
}

Status cut_graph(const Graph *graph, const Datum *inputs, Region *region, Cut *cut, Error *error) {
    Cutter cutter = {graph, REGION_NEW(region, ValueNotes, graph->value_count),
                     REGION_NEW(region, int, graph->node_count)};
    bool *needed = REGION_NEW(region, bool, graph->value_count);
    if (!cutter.values || !cutter.turns || !needed)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < graph->input_count; i++)
        cutter.values[graph->inputs[i]->id].source =
            inputs[i].tensor.bytes > CUT_KEYED_BYTES ? SOURCE_DATA : SOURCE_KEY;
    drop_unneeded(&cutter, needed);
    for (int i = 0; i < graph->node_count; i++)
        if (cutter.turns[i] != NEVER)
            place_early(&cutter, graph->nodes[i]);
    for (int id = 0; id < graph->value_count; id++)
        cutter.values[id].latest = cutter.last_turn;
    for (int i = graph->node_count - 1; i >= 0; i--)
        if (cutter.turns[i] != NEVER)
            place_late(&cutter, graph->nodes[i]);
    TRY(check_gradients(&cutter, error));
    return list_turns(&cutter, region, cut, error);
}
