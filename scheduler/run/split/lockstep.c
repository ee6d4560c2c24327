/* A segment on all of a split's devices. Each shard is cut into turns at its sums. In an odd turn
 * every device runs a job, all at once; in an even one their terms are added up. */
#include <inttypes.h>

#include "kernels/core/util.h"
#include "scheduler/run/driver/frame.h"
#include "scheduler/run/job_state.h"
#include "scheduler/run/split/partition.h"
#include "scheduler/run/split/split.h"

/* One device's work. */
typedef struct Rank {
    Run run; /* a copy on that device, whose account is thrown away. The first uses the real one */
    Frame frame;
    Segment segment;
    Submission submission;
} Rank;

typedef struct Lockstep {
    Run *run;
    const Split *split;
    const Segment *segment;
    Slots *slots;
    Error *error;
    Region region;
    Job *whole;    /* only for its graph */
    Datum *inputs; /* by that graph's inputs */
    Partition *partition;
    Rank *ranks;
} Lockstep;

/* What decides a shape is needed whole, and on the host. */
static Status take_input(Lockstep *lockstep, int index, int source, bool decides) {
    Datum *input = &lockstep->inputs[index];
    *input = datum_retain(&lockstep->slots->data[source]);
    if (decides)
        TRY(datum_bring_to_host(input, lockstep->error));
    /* A shard cuts a tensor on the host only if all of it is there. */
    Graph *graph = lockstep->whole->graph;
    graph->values[graph->inputs[index]->id]->kind =
        input->stored || input->spread ? VALUE_STORED : VALUE_REQUEST;
    return STATUS_OK;
}

static Status find_partition(Lockstep *lockstep, const int *sources) {
    const Graph *graph = lockstep->whole->graph;
    Run *run = lockstep->run;
    bool *deciding = REGION_NEW(&lockstep->region, bool, graph->value_count);
    Rows *rows = REGION_NEW(&lockstep->region, Rows, graph->input_count);
    Rows *given = REGION_NEW(&lockstep->region, Rows, graph->input_count);
    const void **data = REGION_NEW(&lockstep->region, const void *, graph->input_count);
    lockstep->inputs = REGION_NEW(&lockstep->region, Datum, graph->input_count);
    if (!deciding || !rows || !given || !data || !lockstep->inputs)
        return FAIL_NO_MEMORY(lockstep->error);
    pass_mark_deciding(graph, deciding);
    for (int i = 0; i < graph->input_count; i++) {
        const Datum *input = &lockstep->inputs[i];
        TRY(take_input(lockstep, i, sources[i], deciding[graph->inputs[i]->id]));
        rows[i] = datum_rows(input);
        given[i] = input->spread ? rows[i] : ROWS_WHOLE;
        data[i] = deciding[graph->inputs[i]->id] ? input->tensor.data : NULL;
    }
    PartitionRequest request = {
        .graph = graph,
        .rows = rows,
        .given = given,
        .data = data,
        .total = lockstep->split->rows,
        .devices = lockstep->split->group.count,
        .owner = run->job->owner,
        .target = {run_device(run), run->job->parameters.plan},
    };
    return partition_find(run->partitions, &request, &lockstep->partition, lockstep->error);
}

static Datum shard_input(const Lockstep *lockstep, int rank, ShardInput input) {
    const Datum *source = &lockstep->inputs[input.source];
    if (source->spread)
        return datum_retain(&source->spread->parts[rank]);
    if (input.rows.axis != ROWS_NONE)
        return (Datum){rows_view(&source->tensor, input.rows, split_share(lockstep->split, rank))};
    Datum whole = datum_retain(source);
    whole.holds_rows = false;
    return whole;
}

static Status open_rank(Lockstep *lockstep, int index) {
    const Segment *segment = lockstep->segment;
    const Shard *shard = &lockstep->partition->shards[index];
    Rank *rank = &lockstep->ranks[index];
    rank->run = *lockstep->run;
    rank->run.device = lockstep->split->indices[index];
    rank->run.account = (Account){&lockstep->region, REPORT_NONE};
    rank->frame = (Frame){index == 0 ? lockstep->run : &rank->run, shard->graph};
    Datum *inputs = REGION_NEW(&lockstep->region, Datum, shard->graph->input_count);
    bool *keep = REGION_NEW(&lockstep->region, bool, segment->output_count);
    if (!inputs || !keep)
        return FAIL_NO_MEMORY(lockstep->error);
    for (int i = 0; i < shard->graph->input_count; i++)
        inputs[i] = shard_input(lockstep, index, shard->inputs[i]);
    for (int i = 0; i < segment->output_count; i++)
        keep[i] = segment->keep[segment->outputs[i]->id];
    Status status = frame_open(&rank->frame, inputs, keep);
    datum_release_all(inputs, shard->graph->input_count);
    return status;
}

static Status start_rank(Rank *rank, int turn) {
    TRY(frame_segment(&rank->frame, turn, &rank->segment));
    rank->segment.is_shard = true;
    if (rank->segment.node_count == 0)
        return STATUS_OK;
    return segment_start(rank->frame.run, &rank->segment, &rank->frame.slots, &rank->submission);
}

/* A kernel counts rows from the first that it was given. */
static void place_error(const Lockstep *lockstep, int index) {
    if (index > 0 && lockstep->error->status == STATUS_INVALID_ARGUMENT)
        error_prefix(lockstep->error, "among the rows from %" PRId64 " on, which device %d has, ",
                     split_share(lockstep->split, index).first, lockstep->split->indices[index]);
}

/* Every job that has started is awaited, and the first device's failure is the one reported. */
static Status run_jobs(Lockstep *lockstep, int turn) {
    int count = lockstep->split->group.count;
    Status status = STATUS_OK;
    for (int i = 0; i < count && status == STATUS_OK; i++)
        status = start_rank(&lockstep->ranks[i], turn);
    for (int i = 0; i < count; i++) {
        Rank *rank = &lockstep->ranks[i];
        if (status != STATUS_OK || !rank->submission.job) {
            segment_abandon(&rank->submission);
            continue;
        }
        status =
            segment_finish(rank->frame.run, &rank->segment, &rank->frame.slots, &rank->submission);
        if (status != STATUS_OK)
            place_error(lockstep, i);
    }
    return status;
}

/* A sum takes the place of its term, which nothing else reads. */
static Status list_terms(Lockstep *lockstep, int rank, int turn, Summand *summands, int count) {
    Frame *frame = &lockstep->ranks[rank].frame;
    const Node *const *nodes;
    bool agrees = frame_nodes(frame, turn, &nodes) == count;
    for (int i = 0; agrees && i < count; i++) {
        const Datum *term = &frame->slots.data[nodes[i]->inputs[0]->id];
        if (rank == 0)
            summands[i] = (Summand){term->tensor.dtype, shape_count(&term->tensor.shape)};
        agrees = nodes[i]->op == &sum_across_op && term->on_device &&
                 term->tensor.dtype == summands[i].dtype &&
                 shape_count(&term->tensor.shape) == summands[i].count;
        summands[i].terms[rank] = term->tensor.data;
        frame->slots.data[nodes[i]->outputs[0]->id] = datum_retain(term);
    }
    return agrees ? STATUS_OK
                  : FAIL(lockstep->error, STATUS_INTERNAL, "the devices differ on what to sum");
}

static Status run_sums(Lockstep *lockstep, int turn) {
    const Node *const *nodes;
    int count = frame_nodes(&lockstep->ranks[0].frame, turn, &nodes);
    Summand *summands = REGION_NEW(&lockstep->region, Summand, count);
    if (!summands)
        return FAIL_NO_MEMORY(lockstep->error);
    for (int i = 0; i < lockstep->split->group.count; i++)
        TRY(list_terms(lockstep, i, turn, summands, count));
    if (count == 0)
        return STATUS_OK;
    TRY(job_check_wanted(lockstep->run->job));
    return split_sum(lockstep->run, summands, count, lockstep->error);
}

static Status take_output(Lockstep *lockstep, int index) {
    int count = lockstep->split->group.count;
    Datum *output = &lockstep->slots->data[lockstep->segment->outputs[index]->id];
    TRY(datum_create_spread(output, lockstep->partition->outputs[index], count, lockstep->error));
    for (int i = 0; i < count; i++) {
        const Frame *frame = &lockstep->ranks[i].frame;
        Datum *part = &output->spread->parts[i];
        *part = slots_get(&frame->slots, frame->graph->outputs[index]);
        if (!part->stored && !part->tensor.buffer) /* a constant, which the shard owns */
            TRY(tensor_copy(&(Tensor){part->tensor.dtype, part->tensor.shape, part->tensor.data,
                                      part->tensor.bytes},
                            &part->tensor, lockstep->error));
    }
    datum_describe_spread(output);
    return STATUS_OK;
}

static Status run_turns(Lockstep *lockstep) {
    int count = lockstep->split->group.count, turns = 0;
    for (int i = 0; i < count; i++) {
        TRY(open_rank(lockstep, i));
        turns = (int)max_i64(turns, lockstep->ranks[i].frame.cut.turn_count);
    }
    for (int turn = 0; turn < turns; turn++) {
        TRY(turn % 2 == 1 ? run_jobs(lockstep, turn) : run_sums(lockstep, turn));
        for (int i = 0; i < count; i++)
            frame_end_turn(&lockstep->ranks[i].frame, turn);
    }
    for (int i = 1; i < count; i++) {
        const Account *account = &lockstep->ranks[i].run.account;
        lockstep->run->account.report.plan_built |= account->report.plan_built;
        lockstep->run->split->has_shared_rows |= account->has_segment;
    }
    for (int i = 0; i < lockstep->segment->output_count; i++)
        TRY(take_output(lockstep, i));
    return STATUS_OK;
}

static Status run_whole(Lockstep *lockstep) {
    Segment listed = *lockstep->segment;
    size_t most_inputs = 0;
    for (int i = 0; i < listed.node_count; i++)
        most_inputs += (size_t)listed.nodes[i]->input_count;
    listed.sources = REGION_NEW(&lockstep->region, int, most_inputs);
    lockstep->ranks = REGION_NEW(&lockstep->region, Rank, lockstep->split->group.count);
    if (!listed.sources || !lockstep->ranks)
        return FAIL_NO_MEMORY(lockstep->error);
    TRY(segment_fill_job(lockstep->run, &listed, lockstep->slots, lockstep->whole));
    TRY(find_partition(lockstep, listed.sources));
    return run_turns(lockstep);
}

Status split_run_segment(Run *run, const Segment *segment, Slots *slots) {
    Lockstep lockstep = {run, run->split, segment, slots, &run->job->error, .whole = job_create()};
    Status status = lockstep.whole ? run_whole(&lockstep) : FAIL_NO_MEMORY(lockstep.error);
    for (int i = 0; lockstep.ranks && i < run->split->group.count; i++)
        if (lockstep.ranks[i].frame.graph)
            frame_close(&lockstep.ranks[i].frame);
    if (lockstep.inputs)
        datum_release_all(lockstep.inputs, lockstep.whole->graph->input_count);
    keyed_release((Keyed *)lockstep.partition);
    job_destroy(lockstep.whole);
    region_destroy(&lockstep.region);
    return status;
}
