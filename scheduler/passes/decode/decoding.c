/* The order of the work: probe the shapes, settle the capacity, pad, and find the attention. */
#include "kernels/core/util.h"
#include "scheduler/passes/decode/padding.h"
#include "scheduler/passes/optimise/optimise.h"

enum {
    DEFAULT_CAPACITY = 8192, /* for a model that has no last position */
    SMALL_EXTENT = 64,
    EXTENT_STEP = 256, /* loops of about one length share a plan */
};

static Status settle_capacity(Probes *probes, Region *scratch, Decoding *decoding, Error *error) {
    const DecodingRequest *request = probes->request;
    int64_t length = decoding->length = probes->lengths[0];
    int64_t most = request->capacity ? request->capacity : max_i64(DEFAULT_CAPACITY, 2 * length);
    int64_t wanted = decoding->capacity = min_i64(most, length + min_i64(request->steps, most));
    TRY(probes_reach(probes, &decoding->capacity, error));
    int64_t positions = probes_position_limit(probes, scratch);
    if (positions > 0)
        decoding->capacity = min_i64(decoding->capacity, positions);
    decoding->model_limits = decoding->capacity < wanted || decoding->capacity == positions;
    return STATUS_OK;
}

static Status add_next_length(Graph *graph, const Target *target, Error *error) {
    Builder builder = {graph, target->device, &target->options, &(Node){0}, .error = error};
    const Value *next = BUILD(&builder, "Add", graph->inputs[graph->input_count - 1],
                              build_scalar(&builder, DTYPE_INT64, 1));
    builder_has(&builder, graph_add_output(graph, next) ? next : NULL);
    return builder.status;
}

/* No weight counts as the model's own here, which leaves its layers to the plan's optimiser. */
static Status find_attention(Graph **graph, const Target *target, Region *scratch, Error *error) {
    Target fusing = *target;
    fusing.options.fusion = true;
    bool *own = REGION_NEW(scratch, bool, (*graph)->input_count);
    return own ? pass_optimise(graph, own, &fusing, error) : FAIL_NO_MEMORY(error);
}

static Status rewrite(Probes *probes, Region *scratch, Decoding *decoding, Error *error) {
    const Graph *graph = probes->request->graph;
    const Target *target = probes->target;
    Growth *inputs = probes->inputs = REGION_NEW(scratch, Growth, graph->input_count);
    Growth *outputs = REGION_NEW(scratch, Growth, graph->output_count);
    if (!inputs || !outputs)
        return FAIL_NO_MEMORY(error);
    TRY(probes_open(probes, error));
    TRY(settle_capacity(probes, scratch, decoding, error));
    int64_t room = max_i64(decoding->capacity, decoding->length);
    room = room <= SMALL_EXTENT ? SMALL_EXTENT : divide_up(room, EXTENT_STEP) * EXTENT_STEP;
    if (room > INT32_MAX / 2)
        return FAIL(error, STATUS_UNSUPPORTED, "the past is too long");

    Graph *padded, *cached;
    TRY(padding_run(probes, room + SLACK, outputs, &padded, error));
    Status status = find_attention(&padded, target, scratch, error);
    if (status == STATUS_OK)
        status = caching_run(padded, inputs, target, &cached, error);
    graph_destroy(padded);
    TRY(status);
    decoding->graph = cached;
    decoding->inputs = region_copy(&cached->region, inputs, graph->input_count * sizeof(Growth));
    decoding->outputs = region_copy(&cached->region, outputs, graph->output_count * sizeof(Growth));
    if (!decoding->inputs || !decoding->outputs)
        return FAIL_NO_MEMORY(error);
    return add_next_length(cached, target, error);
}

Status pass_decoding(const DecodingRequest *request, const Target *target, Decoding *decoding,
                     Error *error) {
    Region scratch = {0};
    Probes probes = {request, target};
    *decoding = (Decoding){0};
    Status status = rewrite(&probes, &scratch, decoding, error);
    probes_close(&probes);
    region_destroy(&scratch);
    if (status == STATUS_OK)
        return status;
    graph_destroy(decoding->graph);
    *decoding = (Decoding){0};
    /* Any other fault of the graph is for the step itself to report. */
    return error->status = status == STATUS_OUT_OF_MEMORY ? status : STATUS_UNSUPPORTED;
}
