#include "scheduler/run/driver/repetition.h"

#include <stdlib.h>

#include "kernels/core/util.h"
#include "scheduler/run/driver/segment.h"
#include "scheduler/run/driver/stack.h"
#include "scheduler/run/driver/stint.h"
#include "scheduler/run/split/split.h"

/* What one stint or one pass through the segments works with. The lists are by input or output. */
typedef struct Leg {
    Repetition *loop;
    Error *error;
    Region region;
    ValueType *types;
    Datum *outputs;
    bool reshapes; /* a feed differs from the input that it replaces */
} Leg;

ValueType repetition_input_type(const Repetition *loop, int input) {
    const StepInput *supply = &loop->supplies[input];
    if (supply->supply == SUPPLY_INDEX)
        return (ValueType){DTYPE_INT64};
    ValueType type = {loop->inputs[input].tensor.dtype, loop->inputs[input].tensor.shape};
    if (supply->supply == SUPPLY_ROWS && supply->rows == 0)
        shape_remove(&type.shape, 0);
    else if (supply->supply == SUPPLY_ROWS)
        type.shape.dims[0] = supply->rows;
    return type;
}

int64_t repetition_first_row(const Repetition *loop, int input) {
    __extension__ __int128 taken = (__int128)loop->index * max_i64(loop->supplies[input].rows, 1);
    return (int64_t)(taken % loop->inputs[input].tensor.shape.dims[0]);
}

Status repetition_checkpoint(Repetition *loop) {
    return run_checkpoint(loop->run, (double)loop->index / (double)loop->count);
}

static const char *name_or_blank(const Value *value) {
    return value->name ? value->name : "";
}

static bool feed_fits(const ValueType *input, const ValueType *fed, unsigned free_axes) {
    bool fits = fed->dtype == input->dtype && fed->shape.rank == input->shape.rank;
    for (int axis = 0; fits && axis < input->shape.rank; axis++)
        fits = free_axes >> axis & 1 || fed->shape.dims[axis] == input->shape.dims[axis];
    return fits;
}

static Status check_feed(Leg *leg, int index) {
    const Repetition *loop = leg->loop;
    const StepInput *supply = &loop->supplies[index];
    ValueType input = repetition_input_type(loop, index);
    const ValueType *fed = &leg->types[supply->output];
    leg->reshapes |= !feed_fits(&input, fed, 0);
    if (loop->is_onnx || feed_fits(&input, fed, supply->free_axes))
        return STATUS_OK;
    return INVALID(leg->error, supply->field ? supply->field : "repeat.feed",
                   "the input \"%.80s\" is %s %s, so it cannot take a feed that is %s %s; a feed "
                   "keeps its input's datatype and shape, but for axes that a model leaves free",
                   name_or_blank(loop->step->inputs[index]), dtype_name(input.dtype),
                   shape_text(&input.shape).text, dtype_name(fed->dtype),
                   shape_text(&fed->shape).text);
}

static Status check_condition(const Leg *leg, const ValueType *type) {
    if (leg->loop->is_onnx && (type->dtype != DTYPE_BOOL || shape_count(&type->shape) != 1))
        return FAIL(leg->error, STATUS_INVALID_ARGUMENT,
                    "the body's condition is %s %s, but must be one BOOL", dtype_name(type->dtype),
                    shape_text(&type->shape).text);
    if (type->dtype != DTYPE_BOOL)
        return INVALID(leg->error, "repeat.until",
                       "`until` names a value that is %s, but it must be BOOL, like the result of "
                       "Equal or Greater",
                       dtype_name(type->dtype));
    return STATUS_OK;
}

/* Passes over the types that are not known yet. */
static Status check_types(Leg *leg) {
    const Repetition *loop = leg->loop;
    for (int i = 0; i < loop->step->input_count; i++)
        if (loop->supplies[i].supply == SUPPLY_FED &&
            leg->types[loop->supplies[i].output].dtype != DTYPE_NONE)
            TRY(check_feed(leg, i));
    if (loop->until == UNTIL_NEVER || leg->types[loop->until].dtype == DTYPE_NONE)
        return STATUS_OK;
    return check_condition(leg, &leg->types[loop->until]);
}

static void replace(Datum *datum, const Datum *by) {
    datum_release(datum);
    *datum = datum_retain(by);
}

static void pass_on(const Leg *leg) {
    Repetition *loop = leg->loop;
    loop->met_until = loop->has_ended;
    loop->has_ended |= loop->index == loop->count;
    for (int i = 0; !loop->has_ended && i < loop->step->input_count; i++)
        if (loop->supplies[i].supply == SUPPLY_FED)
            replace(&loop->inputs[i], &leg->outputs[loop->supplies[i].output]);
    for (int i = 0; loop->has_ended && i < loop->step->output_count; i++)
        if (loop->retentions[i] == RETAIN_LAST)
            replace(&loop->results[i], &leg->outputs[i]);
}

static Status run_stint(Leg *leg, const StepPlan *step) {
    Repetition *loop = leg->loop;
    for (int i = 0; i < loop->step->output_count; i++)
        leg->types[i] = step_plan_output_type(step, i);
    TRY(check_types(leg));
    return stint_run(loop, step, leg->reshapes ? loop->index + 1 : loop->count, leg->outputs);
}

static Status supply_input(Repetition *loop, int index, Datum *input, Error *error) {
    Datum *source = &loop->inputs[index];
    ValueType type = repetition_input_type(loop, index);
    switch (loop->supplies[index].supply) {
    case SUPPLY_INDEX:
        TRY(tensor_create(type.dtype, &type.shape, &input->tensor, error));
        dtype_store_integer(type.dtype, input->tensor.data, 0, loop->index);
        return STATUS_OK;
    case SUPPLY_ROWS:
        TRY(datum_bring_to_host(source, error));
        return stack_rows(&source->tensor, repetition_first_row(loop, index), &type.shape,
                          &input->tensor, error);
    default:
        *input = datum_retain(source);
        return STATUS_OK;
    }
}

/* A procedure within the step has the step's share of the progress. */
static Status run_frame(Leg *leg, const Datum *inputs, const bool *keep) {
    const Repetition *loop = leg->loop;
    Run *run = loop->run;
    Progress outer = run->progress;
    uint64_t outer_draw = run->job->draws.step;
    double share = outer.share / (double)loop->count;
    run->progress = (Progress){outer.done + share * (double)loop->index, share};
    run->job->draws.step = loop->first_draw + (uint64_t)loop->index;
    Status status = frame_run(run, loop->step, inputs, keep, leg->outputs);
    run->progress = outer;
    run->job->draws.step = outer_draw;
    return status;
}

static Status run_segments(Leg *leg) {
    Repetition *loop = leg->loop;
    const Graph *step = loop->step;
    Datum *inputs = REGION_NEW(&leg->region, Datum, step->input_count);
    bool *keep = REGION_NEW(&leg->region, bool, step->output_count);
    if (!inputs || !keep)
        return FAIL_NO_MEMORY(leg->error);
    for (int i = 0; i < step->output_count; i++)
        keep[i] = loop->retentions[i] != RETAIN_EACH;
    Status status = STATUS_OK;
    for (int i = 0; status == STATUS_OK && i < step->input_count; i++) {
        status = supply_input(loop, i, &inputs[i], leg->error);
        if (!loop->is_onnx)
            split_mark_input(loop->run, i, &inputs[i]);
    }
    if (status == STATUS_OK && loop->index == 0 && !loop->is_onnx) {
        segment_foresee(loop->run, step, inputs, leg->types);
        status = check_types(leg);
    }
    if (status == STATUS_OK)
        status = run_frame(leg, inputs, keep);
    datum_release_all(inputs, step->input_count);
    return status;
}

static Status test_condition(Leg *leg) {
    Repetition *loop = leg->loop;
    Datum *condition = &leg->outputs[loop->until];
    TRY(datum_bring_to_host(condition, leg->error));
    const uint8_t *flags = condition->tensor.data;
    loop->has_ended = true;
    for (size_t i = 0; i < condition->tensor.bytes; i++)
        loop->has_ended &= flags[i] != loop->is_onnx;
    return STATUS_OK;
}

static Status run_slow_step(Leg *leg) {
    Repetition *loop = leg->loop;
    Tensor *recorded = REGION_NEW(&leg->region, Tensor, loop->step->output_count);
    if (!recorded)
        return FAIL_NO_MEMORY(leg->error);
    TRY(run_segments(leg));
    for (int i = 0; i < loop->step->output_count; i++) {
        Datum *output = &leg->outputs[i];
        leg->types[i] = (ValueType){output->tensor.dtype, output->tensor.shape};
        if (loop->retentions[i] == RETAIN_EACH) {
            TRY(datum_bring_to_host(output, leg->error));
            recorded[i] = output->tensor;
        }
    }
    TRY(check_types(leg));
    if (loop->until != UNTIL_NEVER)
        TRY(test_condition(leg));
    TRY(loop->record(loop, recorded));
    loop->index++;
    loop->run->account.repeats |= !loop->is_onnx;
    return STATUS_OK;
}

/* `is_slow` is set once the step has proved to be more than one plan. */
static Status run_leg(Leg *leg, bool *is_slow) {
    Repetition *loop = leg->loop;
    leg->types = REGION_NEW(&leg->region, ValueType, loop->step->output_count);
    leg->outputs = REGION_NEW(&leg->region, Datum, loop->step->output_count);
    if (!leg->types || !leg->outputs)
        return FAIL_NO_MEMORY(leg->error);
    TRY(repetition_checkpoint(loop));
    StepPlan step = {0};
    Status status = *is_slow ? STATUS_OK : step_plan_find(loop, &leg->region, &step);
    *is_slow = !step.plan;
    if (status == STATUS_OK)
        status = *is_slow ? run_slow_step(leg) : run_stint(leg, &step);
    step_plan_release(&step);
    if (status == STATUS_OK)
        pass_on(leg);
    return status;
}

Status repetition_run(Repetition *loop) {
    Job *job = loop->run->job;
    /* A profile of an ONNX loop lists each iteration's own times. */
    bool is_slow = loop->run->split || (loop->is_onnx && job->parameters.report == REPORT_PROFILE);
    loop->has_ended |= loop->index >= loop->count;
    while (!loop->has_ended) {
        const Graph *step = loop->step;
        Leg leg = {loop, &job->error};
        Status status = run_leg(&leg, &is_slow);
        datum_release_all(leg.outputs, step->output_count);
        region_destroy(&leg.region);
        TRY(status);
        if (leg.reshapes && loop->reshaped && !loop->has_ended)
            TRY(loop->reshaped(loop));
        is_slow &= loop->step == step;
    }
    return STATUS_OK;
}
