/* The way into a decoder's caches, and out of them. Each is a small graph of its own. */
#include "kernels/ops/index/positions.h"
#include "scheduler/run/driver/decoder.h"

static const Node no_origin;

static Builder begin_graph(Run *run) {
    Builder builder = {graph_create(), run_device(run), &run->job->parameters.plan, &no_origin,
                       .error = &run->job->error};
    builder_has(&builder, builder.graph);
    return builder;
}

static const Value *add_input(Builder *builder, const Datum *datum) {
    Value *input = builder->graph ? graph_add_value(builder->graph, NULL, VALUE_STORED) : NULL;
    if (!input || !graph_add_input(builder->graph, input)) {
        builder_has(builder, NULL);
        return build_scalar(builder, DTYPE_FP32, 0);
    }
    input->dtype = datum->tensor.dtype;
    input->shape = datum->tensor.shape;
    return input;
}

static void add_output(Builder *builder, const Value *value) {
    if (builder->status == STATUS_OK && !graph_add_output(builder->graph, value))
        builder_has(builder, NULL);
}

static Status record_nothing(Repetition *loop, const Tensor *outputs) {
    (void)loop;
    (void)outputs;
    return STATUS_OK;
}

/* As a loop of one step, whose results stay on the device whatever their size. It counts towards
 * the report's times, but is neither progress nor the graph that is replayed. */
static Status run_once(Run *run, const Graph *graph, Datum *inputs, Datum *results,
                       Region *region) {
    StepInput *supplies = REGION_NEW(region, StepInput, graph->input_count);
    Retention *retentions = REGION_NEW(region, Retention, graph->output_count);
    if (!supplies || !retentions)
        return FAIL_NO_MEMORY(&run->job->error);
    for (int i = 0; i < graph->output_count; i++)
        retentions[i] = RETAIN_LAST;
    Repetition once = {run,         graph,      supplies,
                       retentions,  inputs,     results,
                       UNTIL_NEVER, .count = 1, .record = record_nothing};
    Progress progress = run->progress;
    ReplayState replay = run->account.report.replay;
    run->progress.share = 0;
    Status status = repetition_run(&once);
    run->progress = progress;
    run->account.report.replay = replay;
    return status;
}

static const Value *build_padded(Builder *builder, const Value *value, const Value *padded,
                                 int axis) {
    Shape rest = padded->shape;
    rest.dims[axis] -= value->shape.dims[axis];
    value = build_cast(builder, value, padded->dtype);
    return BUILD_WITH(builder, "Concat", INPUTS(value, build_zeros(builder, padded->dtype, rest)),
                      SET_INT("axis", axis));
}

static Status pad_all(Run *run, Builder *builder, const Decoding *decoding, Datum *inputs) {
    int total = decoding->graph->input_count - 1, count = 0;
    Region *region = &builder->graph->region;
    Datum *growing = REGION_NEW(region, Datum, total), *padded = REGION_NEW(region, Datum, total);
    for (int i = 0; builder_has(builder, growing) && builder_has(builder, padded) && i < total;
         i++) {
        int axis = decoding->inputs[i].axis;
        if (axis == NO_AXIS)
            continue;
        growing[count++] = inputs[i];
        const Value *input = add_input(builder, &inputs[i]);
        add_output(builder, build_padded(builder, input, decoding->graph->inputs[i], axis));
    }
    TRY(builder->status);
    Status status = run_once(run, builder->graph, growing, padded, region);
    for (int i = total - 1; i >= 0; i--) {
        if (decoding->inputs[i].axis == NO_AXIS)
            continue;
        datum_release(&inputs[i]);
        inputs[i] = padded[--count];
    }
    return status;
}

Status decoder_pad(Run *run, const Decoding *decoding, Datum *inputs) {
    Builder builder = begin_graph(run);
    Status status = builder.graph ? pad_all(run, &builder, decoding, inputs) : builder.status;
    graph_destroy(builder.graph);
    return status;
}

Status decoder_trim(Run *run, const Growth *growth, int64_t length, Datum *value) {
    Builder builder = begin_graph(run);
    const Value *padded = add_input(&builder, value);
    const Value *filled =
        build_slice(&builder, padded, growth->axis, 0, length + growth->offset, 1);
    add_output(&builder, build_cast(&builder, filled, growth->dtype));
    Datum trimmed = {0};
    Status status = builder.status;
    if (status == STATUS_OK)
        status = run_once(run, builder.graph, value, &trimmed, &builder.graph->region);
    graph_destroy(builder.graph);
    datum_release(value);
    *value = trimmed;
    return status;
}
