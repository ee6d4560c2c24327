#include "scheduler/run/driver/segment.h"

#include <stdlib.h>

#include "kernels/core/watch.h"
#include "scheduler/passes/passes.h"
#include "scheduler/run/driver/cut.h"
#include "scheduler/run/plan_entry.h"

/* How often a waiting thread looks whether its job has been cancelled. */
enum { LOOK_NS = 20000000, SECOND_NS = 1000000000 };

Datum slots_get(const Slots *slots, const Value *value) {
    return value->kind == VALUE_CONSTANT ? datum_of_constant(value)
                                         : datum_retain(&slots->data[value->id]);
}

/* A value that the segment does not make becomes a constant or an input of it. */
static const Value *copy_value(Graph *graph, Slots *slots, const Value *old) {
    if (slots->copies[old->id])
        return slots->copies[old->id];
    const Datum *datum = &slots->data[old->id];
    bool constant = old->kind == VALUE_CONSTANT;
    ValueKind input_kind = datum->stored ? VALUE_STORED : VALUE_REQUEST;
    Value *value = graph_add_value(graph, old->name, constant ? VALUE_CONSTANT : input_kind);
    if (!value || (!constant && !graph_add_input(graph, value)))
        return NULL;
    value->dtype = constant ? old->dtype : datum->tensor.dtype;
    value->shape = constant ? old->shape : datum->tensor.shape;
    value->constant = old->constant;
    return slots->copies[old->id] = value;
}

/* The copy shares the attributes and origins of the node, which outlives it. */
static bool copy_node(Graph *graph, Slots *slots, const Node *old) {
    Node *node = graph_add_node(graph, old->op, old->input_count, old->output_count);
    if (!node)
        return false;
    Node copy = *old;
    copy.id = node->id;
    copy.inputs = node->inputs;
    copy.outputs = node->outputs;
    *node = copy;
    for (int i = 0; i < old->input_count; i++) {
        node->inputs[i] = old->inputs[i] ? copy_value(graph, slots, old->inputs[i]) : NULL;
        if (old->inputs[i] && !node->inputs[i])
            return false;
    }
    for (int i = 0; i < old->output_count; i++) {
        const Value *output = old->outputs[i];
        if (!output)
            continue;
        Value *result = graph_add_result(graph, node, i, output->name);
        if (!result)
            return false;
        result->dtype = output->dtype; /* which an op with no shape rule needs */
        result->shape = output->shape;
        slots->copies[output->id] = result;
    }
    return true;
}

static bool copy_graph(Graph *graph, const Segment *segment, Slots *slots) {
    for (int i = 0; i < segment->node_count; i++)
        if (!copy_node(graph, slots, segment->nodes[i]))
            return false;
    for (int i = 0; i < segment->output_count; i++) {
        const Value *output = copy_value(graph, slots, segment->outputs[i]);
        if (!output || !graph_add_output(graph, output))
            return false;
    }
    return true;
}

/* Clears the counterparts of `values`, and gives the job the data of those that are its inputs.
 * Those are met in the order in which they were copied. */
static void bind_values(Job *child, const Segment *segment, Slots *slots,
                        const Value *const *values, int count, int *bound) {
    for (int i = 0; i < count; i++) {
        const Value *copy = values[i] ? slots->copies[values[i]->id] : NULL;
        if (!copy)
            continue;
        slots->copies[values[i]->id] = NULL;
        if (copy->kind == VALUE_CONSTANT || copy->kind == VALUE_COMPUTED)
            continue;
        const Datum *datum = &slots->data[values[i]->id];
        if (segment->sources)
            segment->sources[*bound] = values[i]->id;
        JobInput *input = &child->inputs[(*bound)++];
        if (datum->stored)
            input->stored = stored_retain(datum->stored);
        else
            input->tensor = tensor_retain(&datum->tensor);
    }
}

/* A plan's key leaves out what no request's node has, but one that a pass has made may. */
static void describe_shard(const Segment *segment, Text *text) {
    for (int index = 0; index < segment->node_count; index++) {
        const Node *node = segment->nodes[index];
        const int64_t counts[] = {node->origin_count, (int64_t)node->payload_bytes};
        text_append(text, counts, sizeof counts);
        if (node->payload_bytes > 0)
            text_append(text, node->payload, node->payload_bytes);
        for (int i = 0; i < node->origin_count; i++) {
            const Origin *origin = &node->origins[i];
            const int64_t facts[] = {(intptr_t)origin->op, (intptr_t)origin->algorithm,
                                     origin_rank(origin), origin->forced};
            text_append(text, facts, sizeof facts);
        }
        for (int i = 0; !node->op->infer && i < node->output_count; i++)
            if (node->outputs[i])
                text_printf(text, "%d%s", node->outputs[i]->dtype,
                            shape_text(&node->outputs[i]->shape).text);
    }
}

Status segment_fill_job(Run *run, const Segment *segment, Slots *slots, Job *child) {
    const Job *job = run->job;
    if (!child || !copy_graph(child->graph, segment, slots))
        return FAIL_NO_MEMORY(&run->job->error);
    TRY(job_allocate_ports(child, &run->job->error));
    int bound = 0;
    for (int i = 0; i < segment->node_count; i++) {
        const Node *node = segment->nodes[i];
        bind_values(child, segment, slots, node->inputs, node->input_count, &bound);
        bind_values(child, segment, slots, node->outputs, node->output_count, &bound);
    }
    bind_values(child, segment, slots, segment->outputs, segment->output_count, &bound);
    for (int i = 0; segment->keep && i < segment->output_count; i++)
        child->outputs[i].may_stay = segment->keep[segment->outputs[i]->id];
    if (segment->is_shard)
        describe_shard(segment, &child->models);
    child->parameters = job->parameters;
    child->parameters.device = run->device;
    child->parameters.device_count = 0;
    child->draws = job->draws;
    child->owner = job->owner;
    child->client = job->client;
    child->names_nodes = true;
    child->is_segment = true;
    child->is_shard = segment->is_shard;
    return STATUS_OK;
}

static void wake_driver(Job *child) {
    sem_post(child->context);
}

static bool done_soon(sem_t *done) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += LOOK_NS;
    until.tv_sec += until.tv_nsec / SECOND_NS;
    until.tv_nsec %= SECOND_NS;
    return sem_timedwait(done, &until) == 0;
}

static void submit(Run *run, Submission *submission) {
    sem_init(&submission->done, 0, 0);
    submission->job->done = wake_driver;
    submission->job->context = &submission->done;
    scheduler_submit(run->scheduler, submission->job);
}

static void await(Submission *submission, const atomic_bool *cancelled) {
    while (!done_soon(&submission->done))
        if (atomic_load(cancelled))
            job_cancel(submission->job);
    submission->job->context = NULL;
    sem_destroy(&submission->done);
}

static Status take_status(Run *run, const Job *child) {
    if (child->status != STATUS_OK)
        run->job->error = child->error;
    return child->status;
}

Status segment_submit(Run *run, Job *child) {
    if (!scheduler_run_now(run->scheduler, child)) {
        Submission submission = {child};
        submit(run, &submission);
        await(&submission, &run->job->cancelled);
    }
    return take_status(run, child);
}

static Status take_results(Run *run, const Segment *segment, Slots *slots, const Job *child) {
    Error *error = &run->job->error;
    for (int i = 0; i < segment->output_count; i++) {
        Datum *datum = &slots->data[segment->outputs[i]->id];
        datum->tensor = tensor_retain(&child->outputs[i].tensor);
        datum->on_device = child->state->entry->kept[i];
        if (datum->on_device)
            TRY(store_add_temporary(run->store, &datum->tensor, run_device(run), &datum->stored,
                                    error));
    }
    return account_add_segment(&run->account, &child->report, error);
}

Status segment_run(Run *run, const Segment *segment, Slots *slots) {
    Job *child = job_create();
    Status status = segment_fill_job(run, segment, slots, child);
    if (status == STATUS_OK)
        status = segment_submit(run, child);
    if (status == STATUS_OK)
        status = take_results(run, segment, slots, child);
    job_destroy(child);
    return status;
}

Status segment_start(Run *run, const Segment *segment, Slots *slots, Submission *submission) {
    Job *child = job_create();
    Status status = segment_fill_job(run, segment, slots, child);
    if (status != STATUS_OK) {
        job_destroy(child);
        return status;
    }
    submission->job = child;
    submit(run, submission);
    return STATUS_OK;
}

Status segment_finish(Run *run, const Segment *segment, Slots *slots, Submission *submission) {
    await(submission, &run->job->cancelled);
    Status status = take_status(run, submission->job);
    if (status == STATUS_OK)
        status = take_results(run, segment, slots, submission->job);
    job_destroy(submission->job);
    submission->job = NULL;
    return status;
}

void segment_abandon(Submission *submission) {
    if (!submission->job)
        return;
    job_cancel(submission->job);
    await(submission, &submission->job->cancelled);
    job_destroy(submission->job);
    submission->job = NULL;
}

static Status infer_job(Run *run, Job *child, ValueType *outputs) {
    const Graph *graph = child->graph;
    for (int i = 0; i < graph->node_count; i++) {
        const Op *op = graph->nodes[i]->op;
        if (op->flags & (OP_CONTROL | OP_PROCEDURE) || op->evaluate)
            return FAIL(&child->error, STATUS_UNSUPPORTED, "%s has to run to tell", op->name);
    }
    TRY(job_prepare(child));
    Target target = {run_device(run), child->parameters.plan};
    Graph *inferred;
    TRY(pass_infer(graph, child->state->data, &target, &inferred, &child->error));
    for (int i = 0; i < graph->output_count; i++)
        outputs[i] = (ValueType){inferred->outputs[i]->dtype, inferred->outputs[i]->shape};
    graph_destroy(inferred);
    return STATUS_OK;
}

Status segment_make_job(Run *run, const Graph *graph, const Datum *inputs, const Segment *segment,
                        Job **child) {
    Region region = {0};
    Slots slots = {REGION_NEW(&region, Datum, graph->value_count),
                   REGION_NEW(&region, const Value *, graph->value_count)};
    *child = slots.data && slots.copies ? job_create() : NULL;
    for (int i = 0; *child && i < graph->input_count; i++)
        slots.data[graph->inputs[i]->id] = inputs[i];
    Status status = segment_fill_job(run, segment, &slots, *child);
    region_destroy(&region);
    return status;
}

Status segment_infer(Run *run, const Graph *graph, const Datum *inputs, ValueType *outputs) {
    Segment all = {graph->node_count, (const Node *const *)graph->nodes, graph->output_count,
                   graph->outputs};
    Job *child;
    Status status = segment_make_job(run, graph, inputs, &all, &child);
    if (status == STATUS_OK) {
        watch_set(&(Watch){run_check_wanted, run});
        status = infer_job(run, child, outputs);
        watch_set(NULL);
        run->job->error = child->error;
    }
    job_destroy(child);
    return status;
}

static bool has_open_output(const Node *node, const Cut *cut) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !cut->is_veiled[node->outputs[i]->id])
            return true;
    return false;
}

static void foresee(Run *run, const Graph *graph, const Datum *inputs, Region *region,
                    ValueType *outputs) {
    Graph open = *graph;
    open.nodes = REGION_NEW(region, Node *, graph->node_count);
    open.outputs = REGION_NEW(region, const Value *, graph->output_count);
    ValueType *types = REGION_NEW(region, ValueType, graph->output_count);
    Cut cut;
    if (!open.nodes || !open.outputs || !types ||
        cut_graph(graph, inputs, region, &cut, &run->job->error) != STATUS_OK)
        return;
    open.node_count = open.output_count = 0;
    for (int i = 0; i < cut.starts[cut.turn_count]; i++)
        if (has_open_output(cut.nodes[i], &cut))
            open.nodes[open.node_count++] = graph->nodes[cut.nodes[i]->id];
    for (int i = 0; i < graph->output_count; i++)
        if (!cut.is_veiled[graph->outputs[i]->id])
            open.outputs[open.output_count++] = graph->outputs[i];
    if (segment_infer(run, &open, inputs, types) != STATUS_OK)
        return;
    for (int i = 0; i < graph->output_count; i++)
        if (!cut.is_veiled[graph->outputs[i]->id])
            outputs[i] = *types++;
}

void segment_foresee(Run *run, const Graph *graph, const Datum *inputs, ValueType *outputs) {
    Region region = {0};
    foresee(run, graph, inputs, &region, outputs);
    region_destroy(&region);
}
