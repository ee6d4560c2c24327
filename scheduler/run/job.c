#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/passes/passes.h"
#include "scheduler/run/driver/cut.h"
#include "scheduler/run/job_state.h"
#include "scheduler/run/lease.h"
#include "scheduler/run/plan_entry.h"
#include "scheduler/run/plan_key.h"

#define MOST_DECIDING_BYTES (64 * KIB)

Job *job_create(void) {
    Job *job = calloc(1, sizeof *job);
    Graph *graph = graph_create();
    if (!job || !graph) {
        free(job);
        graph_destroy(graph);
        return NULL;
    }
    job->graph = graph;
    job->draws.entropy = draw_entropy();
    job->owner = STORE_DEFAULT_OWNER;
    job->parameters = (Parameters){
        .plan = plan_options_default(),
        .cuda_graph = true,
        .batching = true,
        .priority = PRIORITY_DEFAULT,
        .device = DEVICE_ANY,
    };
    return job;
}

Status job_allocate_inputs(Job *job, Error *error) {
    if (!job->inputs)
        job->inputs = REGION_NEW(&job->graph->region, JobInput, job->graph->input_count);
    return job->inputs ? STATUS_OK : FAIL_NO_MEMORY(error);
}

Status job_allocate_ports(Job *job, Error *error) {
    Graph *graph = job->graph;
    TRY(job_allocate_inputs(job, error));
    job->outputs = REGION_NEW(&graph->region, JobOutput, graph->output_count);
    return job->outputs ? STATUS_OK : FAIL_NO_MEMORY(error);
}

void job_note_progress(Job *job, double progress) {
    if (progress > atomic_load(&job->progress))
        atomic_store(&job->progress, progress < 1 ? progress : 1);
}

void job_cancel(Job *job) {
    atomic_store(&job->cancelled, true);
}

static void release_state(JobState *state, int input_count) {
    for (int i = 0; state->held && i < input_count; i++)
        tensor_release(&state->held[i]);
    lease_end(state);
    labels_destroy(&state->labels);
    text_destroy(&state->key);
    region_destroy(&state->account);
    plan_entry_release(state->entry);
}

void job_destroy(Job *job) {
    if (!job)
        return;
    if (job->state)
        release_state(job->state, job->graph->input_count);
    for (int i = 0; job->inputs && i < job->graph->input_count; i++) {
        tensor_release(&job->inputs[i].tensor);
        stored_release(job->inputs[i].stored);
    }
    for (int i = 0; job->outputs && i < job->graph->output_count; i++)
        tensor_release(&job->outputs[i].tensor);
    graph_destroy(job->graph);
    text_destroy(&job->models);
    free(job);
}

/* Labels travel through the graph as handles, which belong to this job even if the text is stored.
 */
static Status gather_labels(Job *job, int index) {
    JobState *state = job->state;
    JobInput *input = &job->inputs[index];
    if (input->stored) {
        TRY(stored_read(input->stored, &input->tensor, &job->error));
        job->graph->values[job->graph->inputs[index]->id]->kind = VALUE_REQUEST;
    }
    TRY(labels_to_handles(&state->labels, &input->tensor, &state->held[index], &job->error));
    state->data[index] = state->held[index].data;
    return STATUS_OK;
}

static Status gather_input(Job *job, int index, bool decides) {
    JobState *state = job->state;
    const Value *value = job->graph->inputs[index];
    if (decides && value_bytes(value) > MOST_DECIDING_BYTES) {
        error_format(&job->error, STATUS_UNSUPPORTED,
                     "an input of %zu bytes decides a shape, and such an input can take at most "
                     "%zu; compute the shape in a request of its own",
                     value_bytes(value), MOST_DECIDING_BYTES);
        error_locate(&job->error, "inputs.%s", value->name ? value->name : "");
        return STATUS_UNSUPPORTED;
    }
    if (value->dtype == DTYPE_BYTES)
        return gather_labels(job, index);
    if (decides && value->kind == VALUE_STORED)
        TRY(stored_read(job->inputs[index].stored, &state->held[index], &job->error));
    state->data[index] =
        value->kind == VALUE_STORED ? state->held[index].data : job->inputs[index].tensor.data;
    return STATUS_OK;
}

Status job_study_graph(Graph *graph, SharedGraph *facts, Error *error) {
    bool *deciding = REGION_NEW(&graph->region, bool, graph->value_count);
    if (!deciding)
        return FAIL_NO_MEMORY(error);
    pass_mark_deciding(graph, deciding);
    facts->deciding = deciding;
    facts->needs_cutting = cut_is_needed(graph, deciding);
    return STATUS_OK;
}

Status job_prepare(Job *job) {
    if (job->state)
        return job->status;
    Graph *graph = job->graph;
    JobState *state = REGION_NEW(&graph->region, JobState, 1);
    if (!state)
        return FAIL_NO_MEMORY(&job->error);
    job->state = state;
    state->job = job;
    state->waiting_since = clock_ns();
    state->data = REGION_NEW(&graph->region, const void *, graph->input_count);
    state->held = REGION_NEW(&graph->region, Tensor, graph->input_count);
    state->kept = REGION_NEW(&graph->region, bool, graph->output_count);
    if (!state->data || !state->held || !state->kept)
        return FAIL_NO_MEMORY(&job->error);
    SharedGraph facts = job->shared ? *job->shared : (SharedGraph){0};
    if (!job->shared)
        TRY(job_study_graph(graph, &facts, &job->error));
    const bool *deciding = facts.deciding;

    state->segmented = job->repeat || job->parameters.device_count > 1 ||
                       (!job->is_segment && facts.needs_cutting);
    if (state->segmented)
        return STATUS_OK;
    for (int i = 0; i < graph->input_count; i++)
        TRY(gather_input(job, i, deciding[graph->inputs[i]->id]));
    for (int i = 0; i < graph->output_count; i++) {
        state->kept[i] = job->outputs[i].store || job->outputs[i].may_stay;
        state->stores |= job->outputs[i].store || (job->is_shard && state->kept[i]);
    }
    return plan_key_write(job, deciding, &job->error);
}

static bool is_late(const Job *job) {
    return job->parameters.deadline_ns && clock_ns() > job->parameters.deadline_ns;
}

bool job_is_wanted(const Job *job) {
    return !atomic_load(&job->cancelled) && !is_late(job);
}

Status job_check_wanted(Job *job) {
    if (atomic_load(&job->cancelled))
        return FAIL(&job->error, STATUS_UNAVAILABLE, "the request was cancelled");
    if (is_late(job))
        return FAIL_AT(&job->error, STATUS_DEADLINE_EXCEEDED, "parameters.timeout_ms",
                       "the request did not finish within its timeout_ms; allow it longer");
    return STATUS_OK;
}

void job_settle(Job *job, Status status) {
    job->status = status;
    if (status == STATUS_OK)
        return;
    job->error.status = status;
    /* The passes always name the node, but a request for one op has no "nodes". */
    const char *field = job->error.field;
    if (!job->names_nodes && strncmp(field, "nodes[0]", strlen("nodes[0]")) == 0) {
        const char *rest = field + strlen("nodes[0]");
        error_locate(&job->error, "%s", rest + (*rest == '.'));
    }
}
