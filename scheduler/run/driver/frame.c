/* One pass through a graph: its turns in order, with each value let go after its last reader. */
#include "scheduler/run/driver/frame.h"

#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "scheduler/passes/evaluate.h"
#include "scheduler/run/job_state.h"
#include "scheduler/run/split/split.h"

static Status check_strict(Run *run, const Node *node) {
    /* An op with no shape rule has a shape that only the host can follow. */
    if (!run->job->parameters.plan.strict || !node->op->infer ||
        run_device(run)->kind == DEVICE_CPU)
        return STATUS_OK;
    return FAIL_AT(&run->job->error, STATUS_UNSUPPORTED, "parameters.strict",
                   "it runs only on the CPU, and `strict` forbids falling back to that");
}

/* `tensors` has room for the node's inputs and then its outputs. */
static Status evaluate_into(Run *run, const Node *node, const Datum *inputs, Tensor *tensors) {
    Error *error = &run->job->error;
    TRY(check_strict(run, node));
    for (int i = 0; i < node->input_count; i++)
        TRY(datum_read(&inputs[i], &tensors[i], error));
    int64_t started_at = clock_ns();
    /* A large result, such as a picture, can then go to the device with no copy on the host. */
    buffer_prefer_pool(run_device(run)->direct_pool);
    watch_set(&(Watch){run_check_wanted, run});
    Status status = evaluate_host_op(node, tensors, tensors + node->input_count, error);
    watch_set(NULL);
    buffer_prefer_pool(NULL);
    TRY(status);
    return account_add_host_op(&run->account, node, clock_ns() - started_at, error);
}

static Status run_host_op(Run *run, const Node *node, const Datum *inputs, Datum *outputs) {
    Tensor *tensors = calloc((size_t)node->input_count + node->output_count, sizeof *tensors);
    if (!tensors)
        return FAIL_NO_MEMORY(&run->job->error);
    Status status = evaluate_into(run, node, inputs, tensors);
    for (int i = 0; i < node->input_count; i++)
        tensor_release(&tensors[i]);
    for (int i = 0; i < node->output_count; i++)
        outputs[i].tensor = tensors[node->input_count + i];
    free(tensors);
    return status;
}

static Status run_node(Run *run, const Node *node, const Datum *inputs, const bool *keep,
                       Datum *outputs) {
    if (node->op->evaluate)
        return run_host_op(run, node, inputs, outputs);
    if (node->op->flags & OP_PROCEDURE)
        return conduct_run(run, node, inputs, keep, outputs);
    return control_run(run, node, inputs, keep, outputs);
}

static Status run_on_host(Frame *frame, const Node *node) {
    Run *run = frame->run;
    TRY(job_check_wanted(run->job));
    int port_count = node->input_count + node->output_count;
    Datum *inputs = REGION_NEW(&frame->region, Datum, port_count);
    bool *keep = REGION_NEW(&frame->region, bool, node->output_count);
    if (!inputs || !keep)
        return FAIL_NO_MEMORY(&run->job->error);
    Datum *outputs = inputs + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            inputs[i] = slots_get(&frame->slots, node->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        keep[i] = !node->outputs[i] || frame->keep[node->outputs[i]->id];

    Status status = run->split ? split_run_node(run, node, inputs, keep, outputs, run_node)
                               : run_node(run, node, inputs, keep, outputs);
    for (int i = 0; status == STATUS_OK && i < node->output_count; i++)
        if (node->outputs[i])
            frame->slots.data[node->outputs[i]->id] = datum_retain(&outputs[i]);
    datum_release_all(inputs, port_count);
    if (status != STATUS_OK)
        node_locate_error(node, &run->job->error);
    return status;
}

int frame_nodes(const Frame *frame, int turn, const Node *const **nodes) {
    const Cut *cut = &frame->cut;
    *nodes = cut->nodes + cut->starts[min_i64(turn, cut->turn_count)];
    return turn < cut->turn_count ? cut->starts[turn + 1] - cut->starts[turn] : 0;
}

Status frame_segment(Frame *frame, int turn, Segment *segment) {
    const Node *const *nodes;
    int count = frame_nodes(frame, turn, &nodes);
    size_t most_outputs = 0;
    for (int i = 0; i < count; i++)
        most_outputs += (size_t)nodes[i]->output_count;
    const Value **outputs = REGION_NEW(&frame->region, const Value *, most_outputs);
    if (!outputs)
        return FAIL_NO_MEMORY(&frame->run->job->error);
    *segment = (Segment){count, nodes, 0, outputs, frame->keep};
    for (int i = 0; i < count; i++) {
        for (int port = 0; port < nodes[i]->output_count; port++) {
            const Value *output = nodes[i]->outputs[port];
            if (output && frame->cut.last_turn[output->id] > turn)
                outputs[segment->output_count++] = output;
        }
    }
    return STATUS_OK;
}

static Status run_on_device(Frame *frame, int turn) {
    Segment segment;
    TRY(frame_segment(frame, turn, &segment));
    if (frame->run->split && split_concerns(&segment, &frame->slots))
        return split_run_segment(frame->run, &segment, &frame->slots);
    return segment_run(frame->run, &segment, &frame->slots);
}

static void release_spent(Frame *frame, int turn, const Value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i] && frame->cut.last_turn[values[i]->id] <= turn)
            datum_release(&frame->slots.data[values[i]->id]);
}

void frame_end_turn(Frame *frame, int turn) {
    const Node *const *nodes;
    for (int i = 0, count = frame_nodes(frame, turn, &nodes); i < count; i++) {
        release_spent(frame, turn, nodes[i]->inputs, nodes[i]->input_count);
        release_spent(frame, turn, nodes[i]->outputs, nodes[i]->output_count);
    }
}

static Status run_turn(Frame *frame, int turn) {
    const Node *const *nodes;
    int count = frame_nodes(frame, turn, &nodes);
    if (turn % 2 == 1 && count > 0)
        TRY(run_on_device(frame, turn));
    for (int i = 0; turn % 2 == 0 && i < count; i++)
        TRY(run_on_host(frame, nodes[i]));
    frame_end_turn(frame, turn);
    return STATUS_OK;
}

Status frame_open(Frame *frame, const Datum *inputs, const bool *keep) {
    const Graph *graph = frame->graph;
    Error *error = &frame->run->job->error;
    frame->slots = (Slots){REGION_NEW(&frame->region, Datum, graph->value_count),
                           REGION_NEW(&frame->region, const Value *, graph->value_count)};
    frame->keep = REGION_NEW(&frame->region, bool, graph->value_count);
    if (!frame->slots.data || !frame->slots.copies || !frame->keep)
        return FAIL_NO_MEMORY(error);
    TRY(cut_graph(graph, inputs, &frame->region, &frame->cut, error));
    for (int id = 0; id < graph->value_count; id++)
        frame->keep[id] = !frame->cut.host_reads[id];
    for (int i = 0; i < graph->output_count; i++)
        frame->keep[graph->outputs[i]->id] &= keep[i];
    for (int i = 0; i < graph->input_count; i++)
        frame->slots.data[graph->inputs[i]->id] = datum_retain(&inputs[i]);
    return STATUS_OK;
}

void frame_close(Frame *frame) {
    datum_release_all(frame->slots.data, frame->graph->value_count);
    region_destroy(&frame->region);
}

Status frame_run(Run *run, const Graph *graph, const Datum *inputs, const bool *keep,
                 Datum *outputs) {
    Frame frame = {run, graph};
    Status status = frame_open(&frame, inputs, keep);
    for (int turn = 0; status == STATUS_OK && turn < frame.cut.turn_count; turn++)
        status = run_turn(&frame, turn);
    for (int i = 0; status == STATUS_OK && i < graph->output_count; i++)
        outputs[i] = slots_get(&frame.slots, graph->outputs[i]);
    frame_close(&frame);
    return status;
}
