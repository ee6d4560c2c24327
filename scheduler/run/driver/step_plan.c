#include "scheduler/run/driver/step_plan.h"

#include "scheduler/run/driver/cut.h"
#include "scheduler/run/driver/segment.h"

typedef struct Planning {
    Repetition *loop;
    Region *region;
    StepPlan *step;
    Error *error;
    Datum *inputs;  /* borrowed; those that change have only a type */
    int *positions; /* by value id: an input's own position, and an output's in the segment */
    Segment segment;
} Planning;

/* Text stays on the host, and only an ordinary run knows its way there. */
static bool has_labels(const Planning *planning) {
    const Graph *graph = planning->loop->step;
    for (int i = 0; i < graph->input_count; i++)
        if (planning->inputs[i].tensor.dtype == DTYPE_BYTES)
            return true;
    for (int id = 0; id < graph->value_count; id++)
        if (graph->values[id]->dtype == DTYPE_BYTES)
            return true;
    return false;
}

static void describe_inputs(Planning *planning) {
    const Repetition *loop = planning->loop;
    for (int i = 0; i < loop->step->input_count; i++) {
        ValueType type = repetition_input_type(loop, i);
        Datum described = {{type.dtype, type.shape, .bytes = shape_bytes(&type.shape, type.dtype)}};
        planning->inputs[i] =
            loop->supplies[i].supply == SUPPLY_FIXED ? loop->inputs[i] : described;
    }
}

enum { UNWANTED = -1 };

static void mark_wanted(const Repetition *loop, int *outputs) {
    for (int i = 0; i < loop->step->output_count; i++)
        outputs[i] = loop->retentions[i] != RETAIN_NONE || i == loop->until ? 0 : UNWANTED;
    for (int i = 0; i < loop->step->input_count; i++)
        if (loop->supplies[i].supply == SUPPLY_FED)
            outputs[loop->supplies[i].output] = 0;
}

/* A value that is fed and also returned is computed once, with no copy. */
static void list_outputs(Planning *planning, const Value **distinct) {
    const Graph *graph = planning->loop->step;
    Segment *segment = &planning->segment;
    int *outputs = planning->step->outputs;
    segment->outputs = distinct;
    mark_wanted(planning->loop, outputs);
    for (int i = 0; i < graph->output_count; i++) {
        if (outputs[i] == UNWANTED)
            continue;
        int *position = &planning->positions[graph->outputs[i]->id];
        if (distinct[*position] != graph->outputs[i]) {
            *position = segment->output_count++;
            distinct[*position] = graph->outputs[i];
        }
        outputs[i] = *position;
    }
}

/* The step's input that the job's input `index` stands for. */
static int source_of(const Planning *planning, int index) {
    return planning->positions[planning->segment.sources[index]];
}

/* False if an input that changes from step to step decides a shape. */
static bool keep_on_device(Planning *planning, bool *deciding) {
    const Repetition *loop = planning->loop;
    Job *job = planning->step->job;
    Graph *graph = job->graph;
    for (int i = 0; i < loop->step->input_count; i++)
        planning->positions[loop->step->inputs[i]->id] = i;
    pass_mark_deciding(graph, deciding);
    for (int i = 0; i < graph->input_count; i++) {
        Value *input = graph->values[graph->inputs[i]->id];
        if (!deciding[input->id])
            input->kind = VALUE_STORED;
        else if (loop->supplies[source_of(planning, i)].supply != SUPPLY_FIXED)
            return false;
    }
    for (int i = 0; i < graph->output_count; i++)
        job->outputs[i].may_stay = true;
    job->is_step = true;
    return true;
}

static Status lease_plan(Planning *planning) {
    const Graph *graph = planning->loop->step;
    StepPlan *step = planning->step;
    TRY(segment_submit(planning->loop->run, step->job));
    step->lease = &step->job->state->lease;
    step->plan = step->lease->variant->plan;
    for (int i = 0; i < graph->input_count; i++)
        step->inputs[i] = -1;
    for (int i = 0; i < step->job->graph->input_count; i++)
        step->inputs[source_of(planning, i)] =
            plan_external(step->plan, step->plan->graph->inputs[i]);
    return STATUS_OK;
}

static Status plan_segment(Planning *planning, const Cut *cut) {
    const Graph *graph = planning->loop->step;
    StepPlan *step = planning->step;
    Region *region = planning->region;
    const Value **distinct = REGION_NEW(region, const Value *, graph->output_count);
    bool *deciding = REGION_NEW(region, bool, graph->value_count);
    planning->positions = REGION_NEW(region, int, graph->value_count);
    planning->segment = (Segment){cut->starts[cut->turn_count], cut->nodes,
                                  .sources = REGION_NEW(region, int, graph->input_count)};
    step->inputs = REGION_NEW(region, int, graph->input_count);
    step->outputs = REGION_NEW(region, int, graph->output_count);
    if (!distinct || !deciding || !planning->positions || !planning->segment.sources ||
        !step->inputs || !step->outputs)
        return FAIL_NO_MEMORY(planning->error);
    list_outputs(planning, distinct);
    TRY(segment_make_job(planning->loop->run, graph, planning->inputs, &planning->segment,
                         &step->job));
    return keep_on_device(planning, deciding) ? lease_plan(planning) : STATUS_OK;
}

Status step_plan_find(Repetition *loop, Region *region, StepPlan *step) {
    Planning planning = {loop, region, step, &loop->run->job->error,
                         REGION_NEW(region, Datum, loop->step->input_count)};
    if (!planning.inputs)
        return FAIL_NO_MEMORY(planning.error);
    describe_inputs(&planning);
    Cut cut;
    TRY(cut_graph(loop->step, planning.inputs, region, &cut, planning.error));
    bool is_one_segment = cut.turn_count <= 2 && cut.starts[1] == 0;
    return is_one_segment && !has_labels(&planning) ? plan_segment(&planning, &cut) : STATUS_OK;
}

void step_plan_release(StepPlan *step) {
    job_destroy(step->job);
    *step = (StepPlan){0};
}

ValueType step_plan_output_type(const StepPlan *step, int output) {
    if (step->outputs[output] == UNWANTED)
        return (ValueType){DTYPE_NONE};
    const Value *value = step->plan->graph->outputs[step->outputs[output]];
    return (ValueType){value->dtype, value->shape};
}
