/* The memory planner: gives each value a place, and lets values whose lives do not overlap share
 * the arena. The request's inputs form one block, and its returned outputs another, so that each
 * can cross to or from the host in one copy. */
#include <limits.h>

#include "kernels/core/util.h"
#include "scheduler/passes/packing.h"
#include "scheduler/passes/plan.h"

enum { INPUT_BLOCK, OUTPUT_BLOCK, FIRST_FREE_BLOCK };

typedef struct Layout {
    Plan *plan;
    int *owner; /* by value id: the value whose memory it uses, itself unless it is a view */
    int *
        block_of; /* by the id of an owner in the arena; until packing, its offset is within this */
    Block *blocks;
    int block_count;
} Layout;

static size_t padded_bytes(const Value *value) {
    return align_up(value_bytes(value), DEVICE_ALIGNMENT);
}

static void find_owners(Layout *layout) {
    const Graph *graph = layout->plan->graph;
    for (int id = 0; id < graph->value_count; id++)
        layout->owner[id] = id;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (node->op->flags & OP_VIEW)
            layout->owner[node->outputs[0]->id] = layout->owner[node->inputs[0]->id];
    }
}

static void add_to_block(Layout *layout, const Value *value, int block) {
    int owner = layout->owner[value->id];
    layout->plan->places[owner] = (Place){SPACE_ARENA, layout->blocks[block].bytes};
    layout->block_of[owner] = block;
    /* Saturates far above any arena that packing accepts. */
    size_t bytes = layout->blocks[block].bytes + padded_bytes(value);
    layout->blocks[block].bytes = min_size(bytes, (size_t)1 << 61);
}

static void make_external(Layout *layout, const Value *value) {
    Plan *plan = layout->plan;
    plan->places[layout->owner[value->id]] = (Place){SPACE_EXTERNAL, plan->external_count++};
}

static void place_ports(Layout *layout, const bool *kept) {
    const Graph *graph = layout->plan->graph;
    layout->blocks[INPUT_BLOCK] = (Block){.first = 0, .last = 0};
    if (layout->plan->draws)
        layout->blocks[INPUT_BLOCK].bytes = DEVICE_ALIGNMENT;
    layout->blocks[OUTPUT_BLOCK] = (Block){.first = INT_MAX, .last = INT_MAX};
    layout->block_count = FIRST_FREE_BLOCK;
    for (int i = 0; i < graph->input_count; i++)
        if (graph->inputs[i]->kind == VALUE_REQUEST)
            add_to_block(layout, graph->inputs[i], INPUT_BLOCK);
    for (int i = 0; i < graph->output_count; i++) {
        if (kept && kept[i])
            make_external(layout, graph->outputs[i]);
        else
            add_to_block(layout, graph->outputs[i], OUTPUT_BLOCK);
    }
}

static int add_block(Layout *layout, size_t bytes, int step) {
    layout->blocks[layout->block_count] = (Block){.bytes = bytes, .first = step, .last = step};
    return layout->block_count++;
}

/* Places a value when a step first touches it, and keeps it live through this step. */
static void touch(Layout *layout, const Value *value, int step) {
    Plan *plan = layout->plan;
    const Value *owner = plan->graph->values[layout->owner[value->id]];
    Place *place = &plan->places[owner->id];
    if (place->space == SPACE_NONE && owner->kind == VALUE_CONSTANT) {
        *place = (Place){SPACE_CONSTANT, plan->constant_bytes};
        plan->constant_bytes += max_size(padded_bytes(owner), DEVICE_ALIGNMENT);
    } else if (place->space == SPACE_NONE && owner->kind == VALUE_STORED) {
        make_external(layout, owner);
    } else if (place->space == SPACE_NONE) {
        add_to_block(layout, owner, add_block(layout, 0, step));
    }
    if (place->space != SPACE_ARENA)
        return;
    Block *block = &layout->blocks[layout->block_of[owner->id]];
    block->first = (int)min_i64(block->first, step);
    block->last = (int)max_i64(block->last, step);
}

static void place_step(Layout *layout, int index) {
    Step *step = &layout->plan->steps[index];
    const Node *node = step->kernel.node;
    for (int i = 0; i < node->input_count; i++) {
        const Port *port = op_port_at(node->op->inputs, i);
        if (node->inputs[i] && !(port && port->flags & PORT_HOST))
            touch(layout, node->inputs[i], index);
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            touch(layout, node->outputs[i], index);
    if (node->op->flags & OP_RANDOM)
        layout->blocks[INPUT_BLOCK].last = (int)max_i64(layout->blocks[INPUT_BLOCK].last, index);
    size_t workspace = align_up(step->kernel.workspace_bytes, DEVICE_ALIGNMENT);
    step->workspace_offset =
        (size_t)add_block(layout, workspace, index); /* a block, until packed */
}

static void apply_offsets(const Layout *layout) {
    Plan *plan = layout->plan;
    const Block *blocks = layout->blocks;
    for (int id = 0; id < plan->graph->value_count; id++)
        if (plan->places[id].space == SPACE_ARENA)
            plan->places[id].offset += blocks[layout->block_of[id]].offset;
    for (int id = 0; id < plan->graph->value_count; id++)
        plan->places[id] = plan->places[layout->owner[id]];
    for (int i = 0; i < plan->step_count; i++)
        plan->steps[i].workspace_offset = blocks[plan->steps[i].workspace_offset].offset;
    plan->inputs = (Span){blocks[INPUT_BLOCK].offset, blocks[INPUT_BLOCK].bytes};
    plan->outputs = (Span){blocks[OUTPUT_BLOCK].offset, blocks[OUTPUT_BLOCK].bytes};
}

static Status lay_out(Plan *plan, const bool *kept, Region *scratch, Error *error) {
    int values = plan->graph->value_count;
    Layout layout = {
        .plan = plan,
        .owner = REGION_NEW(scratch, int, values),
        .block_of = REGION_NEW(scratch, int, values),
        .blocks = REGION_NEW(scratch, Block, FIRST_FREE_BLOCK + values + plan->step_count),
    };
    plan->places = REGION_NEW(&plan->graph->region, Place, values);
    if (!layout.owner || !layout.block_of || !layout.blocks || !plan->places)
        return FAIL_NO_MEMORY(error);
    find_owners(&layout);
    place_ports(&layout, kept);
    for (int i = 0; i < plan->step_count; i++)
        place_step(&layout, i);
    Packing packing;
    TRY(packing_place(layout.blocks, layout.block_count, &packing, error));
    plan->arena_bytes = packing.arena_bytes;
    plan->live_bytes = packing.live_bytes;
    apply_offsets(&layout);
    return STATUS_OK;
}

Status plan_lay_out(Plan *plan, const bool *kept, Error *error) {
    Region scratch = {0};
    Status status = lay_out(plan, kept, &scratch, error);
    region_destroy(&scratch);
    return status;
}
