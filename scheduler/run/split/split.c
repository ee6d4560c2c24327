#include "scheduler/run/split/split.h"

#include "kernels/core/util.h"
#include "kernels/ops/control/control.h"
#include "scheduler/run/driver/cut.h"
#include "scheduler/run/split/leader.h"
#include "scheduler/run/split/proof.h"

/* All shards are worked out for the first device. */
static Status check_alike(const Run *run) {
    const Parameters *parameters = &run->job->parameters;
    const Device *first = scheduler_device(run->scheduler, parameters->devices[0]);
    for (int i = 1; i < parameters->device_count; i++) {
        const Device *other = scheduler_device(run->scheduler, parameters->devices[i]);
        if (other->kind != first->kind)
            return FAIL_AT(&run->job->error, STATUS_UNSUPPORTED, "parameters.devices",
                           "a request cannot be split between %s and %s; list only GPUs, or only "
                           "CPUs",
                           first->name, other->name);
    }
    return STATUS_OK;
}

Status split_begin(Run *run, Split *split) {
    const Parameters *parameters = &run->job->parameters;
    TRY(check_alike(run));
    TRY(leader_find(run->job, &split->leader, &split->rows, &run->job->error));
    if (split->rows < 2)
        return STATUS_OK;
    split->group.count = (int)min_i64(parameters->device_count, split->rows);
    split->group.in_order = parameters->plan.deterministic;
    for (int i = 0; i < split->group.count; i++) {
        split->indices[i] = parameters->devices[i];
        split->group.devices[i] = scheduler_device(run->scheduler, split->indices[i]);
        if (i > 0)
            scheduler_add_load(run->scheduler, split->indices[i], 1);
    }
    run->split = split;
    return STATUS_OK;
}

void split_end(Run *run) {
    const Split *split = run->split;
    if (!split)
        return;
    Placement *placement = &run->job->placement;
    for (int i = 0; i < split->group.count; i++) {
        if (i > 0)
            scheduler_add_load(run->scheduler, split->indices[i], -1);
        placement->devices[i] = (uint8_t)split->indices[i];
    }
    placement->count = split->has_shared_rows || split->has_shared_trees ? split->group.count : 1;
    placement->input = run->job->graph->inputs[split->leader]->name;
    placement->rows = split->has_shared_rows ? split->rows : 0;
    placement->sums = split->sums;
    placement->sum_ns = split->sum_ns;
    placement->summed_by = split->summed_by;
    run->split = NULL;
}

void split_mark_input(const Run *run, int input, Datum *datum) {
    const Shape *shape = &datum->tensor.shape;
    if (run->split && input == run->split->leader && !datum->spread)
        datum->holds_rows = shape->rank > 0 && shape->dims[0] == run->split->rows;
}

Status split_keep_input(Run *run, Datum *datum) {
    const Tensor *tensor = &datum->tensor;
    if (datum->stored || tensor->dtype == DTYPE_BYTES || tensor->bytes <= CUT_KEYED_BYTES)
        return STATUS_OK;
    return store_add_temporary(run->store, tensor, NULL, &datum->stored, &run->job->error);
}

Status split_sum(Run *run, const Summand *summands, int count, Error *error) {
    Split *split = run->split;
    int64_t started_at = clock_ns();
    TRY(collective_sum(run->collective, &split->group, summands, count, &split->summed_by, error));
    split->sums += count;
    split->sum_ns += clock_ns() - started_at;
    return STATUS_OK;
}

bool split_concerns(const Segment *segment, const Slots *slots) {
    for (int index = 0; index < segment->node_count; index++) {
        const Node *node = segment->nodes[index];
        for (int i = 0; i < node->input_count; i++) {
            const Datum *datum = node->inputs[i] ? &slots->data[node->inputs[i]->id] : NULL;
            if (datum && (datum->spread || datum->holds_rows))
                return true;
        }
    }
    return false;
}

/* The host takes all the rows at once, as it does for one device, and they part again after it. */
static Status run_host_op(Run *run, const Node *node, const Datum *inputs, const bool *keep,
                          Datum *outputs, NodeRunner alone) {
    if (!node->op->infer)
        return proof_refuse(&run->job->error, "the rows are not independent: the size of this "
                                              "node's result depends on all of them");
    TRY(alone(run, node, inputs, keep, outputs));
    for (int i = 0; i < node->output_count; i++)
        split_mark_input(run, run->split->leader, &outputs[i]);
    return STATUS_OK;
}

static bool scans_rows(const Node *node, const Datum *inputs) {
    if (node->op != &op_scan)
        return false;
    ControlLayout layout = control_layout(node);
    for (int i = 0; i < layout.scan_inputs; i++)
        if (datum_rows(&inputs[layout.carried + i]).axis != ROWS_NONE)
            return true;
    return false;
}

Status split_run_node(Run *run, const Node *node, Datum *inputs, const bool *keep, Datum *outputs,
                      NodeRunner alone) {
    if (node->op->flags & OP_CONTROL) {
        TRY(control_check(node, &run->job->error));
        if (scans_rows(node, inputs))
            return proof_refuse(&run->job->error, "this node takes its scan inputs apart on one");
        return alone(run, node, inputs, keep, outputs);
    }
    bool reads_rows = false;
    for (int i = 0; i < node->input_count; i++) {
        datum_take_first_replica(&inputs[i]);
        reads_rows |= datum_rows(&inputs[i]).axis != ROWS_NONE;
    }
    if (!reads_rows)
        return alone(run, node, inputs, keep, outputs);
    if (node->op->evaluate)
        return run_host_op(run, node, inputs, keep, outputs, alone);
    return crew_run(run, node, inputs, keep, outputs);
}
