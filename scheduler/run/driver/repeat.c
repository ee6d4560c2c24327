/* A job with a `repeat`: its graph is the step, and its outputs are stacked, or sent as they come.
 */
#include <inttypes.h>

#include "scheduler/run/driver/decoder.h"
#include "scheduler/run/driver/stack.h"
#include "scheduler/run/split/split.h"

typedef struct Stacking {
    Stack *stacks; /* by output */
    size_t bytes;
    size_t most_bytes;
} Stacking;

static Status emit_step(Repetition *loop, const Tensor *outputs) {
    Job *job = loop->run->job;
    while (!job->repeat->await_room(job))
        TRY(repetition_checkpoint(loop));
    return job->repeat->emit(job, loop->index, outputs);
}

/* Without `until`, the first step tells what all of them will take. */
static Status check_room(const Repetition *loop, Stacking *stacking, size_t step_bytes) {
    stacking->bytes += step_bytes;
    int64_t certain = loop->until == UNTIL_NEVER ? loop->count - loop->index - 1 : 0;
    if ((double)stacking->bytes + (double)certain * (double)step_bytes <=
        (double)stacking->most_bytes)
        return STATUS_OK;
    return FAIL_AT(&loop->run->job->error, STATUS_OUT_OF_MEMORY, "outputs",
                   "at %zu bytes a step, the stacked outputs outgrow %zu bytes; give them "
                   "\"last\": true, or stream them",
                   step_bytes, stacking->most_bytes);
}

static Status stack_step(Repetition *loop, const Tensor *outputs) {
    Stacking *stacking = loop->context;
    Job *job = loop->run->job;
    size_t step_bytes = 0;
    for (int i = 0; i < job->graph->output_count; i++)
        step_bytes += loop->retentions[i] == RETAIN_EACH ? outputs[i].bytes : 0;
    TRY(check_room(loop, stacking, step_bytes));
    for (int i = 0; i < job->graph->output_count; i++) {
        Status status = loop->retentions[i] == RETAIN_EACH
                            ? stack_push(&stacking->stacks[i], &outputs[i], &job->error)
                            : STATUS_OK;
        if (status != STATUS_OK) {
            error_locate(&job->error, "outputs[%d]", i);
            return status;
        }
    }
    return STATUS_OK;
}

static Status run_split(Repetition *loop) {
    for (int i = 0; i < loop->step->input_count; i++)
        if (loop->supplies[i].supply == SUPPLY_FIXED)
            TRY(split_keep_input(loop->run, &loop->inputs[i]));
    return repetition_run(loop);
}

static Status run_and_stack(Repetition *loop, const Stacking *stacking) {
    Job *job = loop->run->job;
    Status status = loop->run->split ? run_split(loop) : decoder_run(loop);
    job->repeat->steps = loop->index;
    if (status != STATUS_OK && loop->index > 0)
        error_prefix(&job->error, "in step %" PRId64 ", ", loop->index);
    TRY(status);
    for (int i = 0; !job->repeat->emit && i < job->graph->output_count; i++)
        if (loop->retentions[i] == RETAIN_EACH)
            TRY(stack_finish(&stacking->stacks[i], 0, false, &loop->results[i].tensor,
                             &job->error));
    return STATUS_OK;
}

Status repeat_run(Run *run, const Datum *inputs, Datum *outputs, Region *region) {
    const Graph *graph = run->job->graph;
    const Repeat *repeat = run->job->repeat;
    Datum *current = REGION_NEW(region, Datum, graph->input_count);
    Stacking stacking = {REGION_NEW(region, Stack, graph->output_count),
                         .most_bytes = stack_limit(run_device(run))};
    if (!current || !stacking.stacks)
        return FAIL_NO_MEMORY(&run->job->error);
    for (int i = 0; i < graph->input_count; i++)
        current[i] = datum_retain(&inputs[i]);
    Repetition loop = {
        .run = run,
        .step = graph,
        .supplies = repeat->inputs,
        .retentions = repeat->outputs,
        .inputs = current,
        .results = outputs,
        .until = repeat->until,
        .count = repeat->count,
        .record = repeat->emit ? emit_step : stack_step,
        .context = &stacking,
    };
    Status status = run_and_stack(&loop, &stacking);
    datum_release_all(current, graph->input_count);
    for (int i = 0; i < graph->output_count; i++)
        stack_destroy(&stacking.stacks[i]);
    return status;
}
