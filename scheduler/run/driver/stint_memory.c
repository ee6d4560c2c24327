#include "scheduler/run/driver/stint_memory.h"

#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/passes/in_place.h"

/* A result of this size is not worth a second copy, where no step can run past the end. */
#define LARGE_RESULT_BYTES (16 * MIB)

/* Pinning is slow, so there are only two sizes to pool. A ring that fits neither is the device's.
 */
#define SMALL_PINNED_BYTES (64 * KIB)
#define LARGE_PINNED_BYTES (2 * MIB)

enum { MOST_SLOTS = 3072, RECORD_ALIGNMENT = 16, OUTCOME_BYTES = DEVICE_ALIGNMENT };

/* Pieces that the last turn alone moves may wait for a block, since every turn starts them all. */
enum { MOST_BLOCKS_FOR_KEEPING = 64 };

typedef struct Layout {
    StintMemory *memory;
    const Repetition *loop;
    const StepPlan *step;
    Device *device;
    Error *error;
    bool *in_place; /* by input: it has the memory of the output that feeds it */
    char *next;     /* in the block */
    Move *moves;    /* as they are found */
    int move_count;
} Layout;

static size_t padded(size_t bytes) {
    return align_up(bytes, DEVICE_ALIGNMENT);
}

static size_t input_bytes(const Repetition *loop, int input) {
    ValueType type = repetition_input_type(loop, input);
    return shape_bytes(&type.shape, type.dtype);
}

static StintOutput *output_of(const Layout *layout, int step_output) {
    return &layout->memory->outputs[layout->step->outputs[step_output]];
}

static Status allocate(const Layout *layout, size_t bytes, Buffer **buffer) {
    layout->memory->bytes += bytes;
    return run_allocate(layout->loop->run, bytes, buffer);
}

static Status give_result(const Layout *layout, StintOutput *output) {
    if (output->result)
        return STATUS_OK;
    size_t bytes = value_bytes(output->value);
    output->lives_in_result = layout->loop->until == UNTIL_NEVER && bytes >= LARGE_RESULT_BYTES;
    return allocate(layout, bytes, &output->result);
}

static Status study_outputs(const Layout *layout) {
    const Repetition *loop = layout->loop;
    StintMemory *memory = layout->memory;
    const Plan *plan = layout->step->plan;
    for (int i = 0; i < plan->graph->output_count; i++)
        memory->outputs[i] =
            (StintOutput){plan->graph->outputs[i], plan_external(plan, plan->graph->outputs[i])};
    for (int i = 0; i < loop->step->output_count; i++) {
        if (loop->retentions[i] == RETAIN_NONE)
            continue;
        StintOutput *output = output_of(layout, i);
        if (loop->retentions[i] == RETAIN_LAST)
            TRY(give_result(layout, output));
        if (loop->retentions[i] != RETAIN_EACH || output->is_recorded)
            continue;
        output->is_recorded = true;
        output->record_offset = memory->entry_bytes;
        memory->entry_bytes += align_up(value_bytes(output->value), RECORD_ALIGNMENT);
    }
    for (int i = 0; memory->end < loop->count && i < loop->step->input_count; i++)
        if (loop->supplies[i].supply == SUPPLY_FED)
            TRY(give_result(layout, output_of(layout, loop->supplies[i].output)));
    return STATUS_OK;
}

/* With one step there is nothing to feed, and the shapes may differ. */
static bool is_fed(const Layout *layout, int input) {
    const Repetition *loop = layout->loop;
    return loop->supplies[input].supply == SUPPLY_FED && layout->step->inputs[input] >= 0 &&
           layout->memory->end > loop->index + 1;
}

static Status choose_in_place(const Layout *layout) {
    const Repetition *loop = layout->loop;
    const Plan *plan = layout->step->plan;
    Region *region = &layout->memory->region;
    ExternalUse *uses = REGION_NEW(region, ExternalUse, plan->external_count);
    bool *shared = REGION_NEW(region, bool, plan->external_count);
    if (!uses || !shared)
        return FAIL_NO_MEMORY(layout->error);
    in_place_study(plan, uses);
    for (int i = 0; i < loop->step->input_count; i++) {
        if (!is_fed(layout, i))
            continue;
        int output = output_of(layout, loop->supplies[i].output)->external;
        layout->in_place[i] =
            !shared[output] && in_place_allowed(plan, uses, layout->step->inputs[i], output);
        shared[output] |= layout->in_place[i];
    }
    return STATUS_OK;
}

static Status choose_ring(const Layout *layout) {
    StintMemory *memory = layout->memory;
    int64_t steps = min_i64(memory->end - layout->loop->index, MOST_SLOTS);
    size_t entry_bytes = max_size(memory->entry_bytes, 1);
    int64_t fitting = (int64_t)((LARGE_PINNED_BYTES - OUTCOME_BYTES) / entry_bytes);
    memory->ring_is_pinned = fitting >= min_i64(steps, CHUNKS_IN_FLIGHT);
    memory->slots = min_i64(steps, memory->ring_is_pinned ? fitting : CHUNKS_IN_FLIGHT);
    size_t ring_bytes = memory->ring_is_pinned ? (size_t)memory->slots * entry_bytes : 0;
    bool is_small = OUTCOME_BYTES + ring_bytes <= SMALL_PINNED_BYTES;
    TRY(device_allocate_pinned(layout->device, is_small ? SMALL_PINNED_BYTES : LARGE_PINNED_BYTES,
                               &memory->pinned, layout->error));
    char *pinned = memset(buffer_data(memory->pinned), 0, OUTCOME_BYTES);
    memory->outcome = (TurnOutcome *)pinned;
    memory->ring = pinned + OUTCOME_BYTES;
    return STATUS_OK;
}

static int most_moves(const Layout *layout) {
    return 2 * (layout->loop->step->input_count + layout->step->plan->graph->output_count) + 1;
}

static size_t table_bytes(const Layout *layout) {
    return sizeof(Turn) + (size_t)most_moves(layout) * sizeof(Move);
}

/* Whether the input needs memory of its own in the block. */
static bool has_own_memory(const Layout *layout, int input) {
    Supply supply = layout->loop->supplies[input].supply;
    bool is_leased = supply == SUPPLY_FIXED && layout->loop->inputs[input].stored;
    return supply != SUPPLY_INDEX && !is_leased && !layout->in_place[input];
}

/* Saturates, far above what any device has. */
static void count_bytes(size_t *sum, size_t bytes) {
    *sum = min_size(*sum + padded(bytes), (size_t)1 << 61);
}

static size_t block_bytes(const Layout *layout) {
    const Repetition *loop = layout->loop;
    const StintMemory *memory = layout->memory;
    size_t sum = padded(layout->step->plan->arena_bytes) + padded(table_bytes(layout));
    if (!memory->ring_is_pinned)
        count_bytes(&sum, (size_t)memory->slots * memory->entry_bytes);
    for (int i = 0; i < layout->step->plan->graph->output_count; i++)
        if (!memory->outputs[i].lives_in_result)
            count_bytes(&sum, value_bytes(memory->outputs[i].value));
    for (int i = 0; i < loop->step->input_count; i++) {
        if (layout->step->inputs[i] >= 0 && has_own_memory(layout, i))
            count_bytes(&sum, input_bytes(loop, i));
        if (loop->supplies[i].supply == SUPPLY_ROWS && !loop->inputs[i].stored)
            count_bytes(&sum, loop->inputs[i].tensor.bytes);
    }
    return sum;
}

static void *take(Layout *layout, size_t bytes) {
    char *taken = layout->next;
    layout->next += padded(bytes);
    return taken;
}

static void add_move(Layout *layout, Move move) {
    if (move.bytes > 0)
        layout->moves[layout->move_count++] = move;
}

static void place_output(Layout *layout, const StintOutput *output) {
    StintMemory *memory = layout->memory;
    int64_t bytes = (int64_t)value_bytes(output->value);
    int64_t stride = (int64_t)memory->entry_bytes;
    char *address =
        output->lives_in_result ? buffer_data(output->result) : take(layout, (size_t)bytes);
    memory->plan.externals[output->external] = address;
    if (output->is_recorded)
        add_move(layout, (Move){MOVE_RECORD, memory->ring + output->record_offset, address, bytes,
                                memory->slots * stride, stride});
    if (output->result && !output->lives_in_result)
        add_move(layout, (Move){MOVE_KEEP, buffer_data(output->result), address, bytes});
}

static Status upload(const Layout *layout, void *target, const void *source, size_t bytes) {
    return layout->device->backend->copy(layout->memory->stream, target, source, bytes,
                                         layout->error);
}

static Status hold(const Layout *layout, int input, void **address) {
    return stored_hold(layout->loop->inputs[input].stored, layout->device, address,
                       &layout->memory->held[input], layout->error);
}

static Status load_input(Layout *layout, int input, char *target) {
    const Datum *datum = &layout->loop->inputs[input];
    if (!datum->stored)
        return upload(layout, target, datum->tensor.data, datum->tensor.bytes);
    void *source;
    TRY(hold(layout, input, &source));
    add_move(layout, (Move){MOVE_LOAD, target, source, (int64_t)datum->tensor.bytes});
    return STATUS_OK;
}

static Status load_rows(Layout *layout, int input, char *target) {
    const Repetition *loop = layout->loop;
    const Tensor *whole = &loop->inputs[input].tensor;
    void *source = loop->inputs[input].stored ? NULL : take(layout, whole->bytes);
    TRY(source ? upload(layout, source, whole->data, whole->bytes) : hold(layout, input, &source));
    int64_t bytes = (int64_t)input_bytes(loop, input);
    int64_t span = (int64_t)whole->bytes;
    int64_t cursor = repetition_first_row(loop, input) * (span / whole->shape.dims[0]);
    add_move(layout, (Move){MOVE_ROWS, target, source, bytes, span, bytes, cursor});
    return STATUS_OK;
}

static Status place_input(Layout *layout, int input) {
    const StepInput *supply = &layout->loop->supplies[input];
    void **externals = layout->memory->plan.externals;
    void **address = &externals[layout->step->inputs[input]];
    size_t bytes = input_bytes(layout->loop, input);
    void *feed =
        is_fed(layout, input) ? externals[output_of(layout, supply->output)->external] : NULL;
    if (supply->supply == SUPPLY_INDEX)
        *address = &layout->memory->turn->index;
    if (layout->in_place[input])
        *address = feed;
    else if (has_own_memory(layout, input))
        *address = take(layout, bytes);
    else
        return STATUS_OK;
    if (feed && feed != *address)
        add_move(layout, (Move){MOVE_FEED, *address, feed, (int64_t)bytes});
    return supply->supply == SUPPLY_ROWS ? load_rows(layout, input, *address)
                                         : load_input(layout, input, *address);
}

/* Sorts the moves by kind into `sorted`, and numbers their pieces. */
static void list_moves(const Layout *layout, Turn *turn, Move *sorted) {
    int count = 0;
    int64_t pieces = 0;
    for (MoveKind kind = MOVE_LOAD; kind < MOVE_KINDS; kind++) {
        turn->first[kind] = count;
        for (int i = 0; i < layout->move_count; i++) {
            if (layout->moves[i].kind != kind)
                continue;
            sorted[count] = layout->moves[i];
            sorted[count++].first_piece = pieces;
            pieces += divide_up(layout->moves[i].bytes, TURN_PIECE_BYTES);
        }
    }
    turn->first[MOVE_KINDS] = count;
    sorted[count].first_piece = pieces;
}

static Status start_turns(const Layout *layout) {
    const Repetition *loop = layout->loop;
    StintMemory *memory = layout->memory;
    Turn *turn = region_allocate(&memory->region, 1, table_bytes(layout));
    if (!turn)
        return FAIL_NO_MEMORY(layout->error);
    *turn = (Turn){
        .index = loop->index,
        .end = memory->end,
        .draws = {loop->run->job->draws.entropy, loop->first_draw + (uint64_t)loop->index},
        .ending = !loop->is_onnx,
        .outcome = buffer_data(memory->pinned),
        .moves = (Move *)(memory->turn + 1),
    };
    if (loop->until != UNTIL_NEVER) {
        const StintOutput *condition = output_of(layout, loop->until);
        turn->condition = memory->plan.externals[condition->external];
        turn->condition_count = shape_count(&condition->value->shape);
    }
    Move *moves = (Move *)(turn + 1);
    list_moves(layout, turn, moves);
    int64_t first_kept = moves[turn->first[MOVE_KEEP]].first_piece;
    int64_t kept = moves[turn->first[MOVE_KINDS]].first_piece - first_kept;
    memory->piece_count = max_i64(first_kept - moves[turn->first[MOVE_ROWS]].first_piece,
                                  min_i64(kept, MOST_BLOCKS_FOR_KEEPING));
    TRY(upload(layout, memory->turn, turn, table_bytes(layout)));
    device_hold_captures(layout->device);
    Status status = layout->device->backend->turn(
        memory->stream, memory->turn, moves[turn->first[MOVE_FEED]].first_piece, layout->error);
    device_allow_captures(layout->device);
    return status;
}

static Status fill_block(Layout *layout) {
    StintMemory *memory = layout->memory;
    const Plan *plan = layout->step->plan;
    TRY(allocate(layout, block_bytes(layout), &memory->block));
    layout->next = buffer_data(memory->block);
    memory->plan.arena = take(layout, plan->arena_bytes);
    memory->turn = take(layout, table_bytes(layout));
    memory->plan.fault = &memory->turn->fault;
    memory->plan.draws = &memory->turn->draws;
    if (!memory->ring_is_pinned)
        memory->ring = take(layout, (size_t)memory->slots * memory->entry_bytes);
    for (int i = 0; i < plan->graph->output_count; i++)
        place_output(layout, &memory->outputs[i]);
    for (int i = 0; i < layout->loop->step->input_count; i++)
        if (layout->step->inputs[i] >= 0)
            TRY(place_input(layout, i));
    return start_turns(layout);
}

Status stint_memory_open(StintMemory *memory, Error *error) {
    const Plan *plan = memory->step->plan;
    Region *region = &memory->region;
    int input_count = memory->loop->step->input_count;
    Layout layout = {memory, memory->loop, memory->step, plan->device, error};
    layout.in_place = REGION_NEW(region, bool, input_count);
    layout.moves = REGION_NEW(region, Move, most_moves(&layout));
    memory->held = REGION_NEW(region, Buffer *, input_count);
    memory->outputs = REGION_NEW(region, StintOutput, plan->graph->output_count);
    memory->plan.externals = region_copy(region, memory->step->lease->externals,
                                         (size_t)plan->external_count * sizeof(void *));
    if (!layout.in_place || !layout.moves || !memory->held || !memory->outputs ||
        !memory->plan.externals)
        return FAIL_NO_MEMORY(error);
    TRY(study_outputs(&layout));
    TRY(choose_in_place(&layout));
    TRY(choose_ring(&layout));
    return fill_block(&layout);
}

void stint_memory_close(StintMemory *memory) {
    for (int i = 0; memory->held && i < memory->loop->step->input_count; i++)
        buffer_release(memory->held[i]);
    for (int i = 0; memory->outputs && i < memory->step->plan->graph->output_count; i++)
        buffer_release(memory->outputs[i].result);
    buffer_release(memory->pinned);
    buffer_release(memory->block);
    region_destroy(&memory->region);
}
