/* A run request's body becomes a Job: the graph first, then the types that it implies for the
 * inputs, and only then their data. */
#include <stdlib.h>

#include "api/json/chars.h"
#include "api/run/decoder.h"
#include "api/tensor_binary.h"
#include "kernels/core/util.h"

/* WORK is what the route runs: an op's attributes, or a graph's nodes. */
enum { INPUTS, WORK, OUTPUTS, PARAMETERS, ID, REPEAT, MEMBER_COUNT };

#define REQUEST_MEMBERS(work)                                      \
    {                                                              \
        {"inputs"}, {work}, {"outputs"}, {"parameters"}, {"id"}, { \
            "repeat"                                               \
        }                                                          \
    }

static const Member OP_MEMBERS[MEMBER_COUNT] = REQUEST_MEMBERS("attributes");
static const Member GRAPH_MEMBERS[MEMBER_COUNT] = REQUEST_MEMBERS("nodes");

static Status read_id(Decoder *decoder, const json_t *id) {
    if (!id)
        return STATUS_OK;
    char digits[CHARS_MAX + 1] = {0};
    if (json_is_integer(id))
        chars_print_signed(digits, json_integer_value(id));
    else if (!json_is_string(id))
        return FIELD_WRONG(id, "id", "a string or an integer", decoder->error);
    RunRequest *request = decoder->request;
    request->id_is_number = json_is_integer(id);
    request->id = region_string(&decoder->graph->region,
                                request->id_is_number ? digits : json_string_value(id));
    return request->id ? STATUS_OK : FAIL_NO_MEMORY(decoder->error);
}

static Status read_document(Decoder *decoder, const Op *op) {
    const RunSource *source = decoder->source;
    size_t json_bytes;
    TRY(tensor_binary_measure_json(source->header_length, source->body_bytes, &json_bytes,
                                   decoder->error));
    Span json = {source->body, source->body + json_bytes};
    decoder->raw = (Span){json.end, source->body + source->body_bytes};
    Layout layout = {.is_list = op ? op_route_is_list : NULL, .context = op};
    return document_read(json, &layout, &decoder->document, decoder->error);
}

static Status decode(Decoder *decoder) {
    Error *error = decoder->error;
    const Op *op = NULL;
    int spatial_rank = 0;
    if (decoder->source->op)
        TRY(op_find(decoder->source->op, &op, &spatial_rank, error));
    decoder->request->model_name = op ? op->name : "graph";
    decoder->request->job->names_nodes = !op;

    TRY(read_document(decoder, op));
    json_t *members[MEMBER_COUNT];
    TRY(field_members(decoder->document.root, op ? "a request for one op" : "a request for a graph",
                      op ? OP_MEMBERS : GRAPH_MEMBERS, MEMBER_COUNT, members, error));
    if (members[REPEAT])
        return FAIL_AT(error, STATUS_UNSUPPORTED, "repeat",
                       "this server does not run `repeat`; send a request for each step, and keep "
                       "results between them with `store`");
    json_t *inputs = members[INPUTS];
    if (!json_is_object(inputs) && !json_is_array(inputs))
        return FIELD_WRONG(inputs, "inputs", "an object of tensors by name, or a list of them",
                           error);
    TRY(read_id(decoder, members[ID]));
    TRY_WITHIN(parameters_read(decoder, members[PARAMETERS]), error, "parameters");
    TRY(outputs_read(decoder, members[OUTPUTS]));
    TRY(op ? op_route_build(decoder, op, spatial_rank, inputs, members[WORK])
           : graph_route_build(decoder, inputs, members[WORK]));
    TRY(algorithm_check(decoder));
    TRY(inputs_settle(decoder));
    if (!decoder->outputs)
        TRY(gradients_choose_outputs(decoder));
    TRY(outputs_attach(decoder));
    return inputs_load(decoder);
}

static RunRequest *create_request(const RunSource *source) {
    Job *job = job_create();
    if (!job)
        return NULL;
    RunRequest *request = REGION_NEW(&job->graph->region, RunRequest, 1);
    if (source->owner)
        job->owner = region_string(&job->graph->region, source->owner);
    if (!request || !job->owner) {
        job_destroy(job);
        return NULL;
    }
    request->job = job;
    request->arrived_ns = source->arrived_ns;
    request->received_ns = source->received_ns;
    return request;
}

Status run_decode(const RunSource *source, RunRequest **request, Error *error) {
    int64_t started_ns = clock_ns();
    *request = create_request(source);
    if (!*request)
        return FAIL_NO_MEMORY(error);
    Decoder decoder = {
        .source = source, .request = *request, .graph = (*request)->job->graph, .error = error};
    Status status = decode(&decoder);
    document_destroy(&decoder.document);
    region_destroy(&decoder.scratch);
    if (status != STATUS_OK) {
        run_destroy(*request);
        *request = NULL;
        return status;
    }
    (*request)->decode_ns = clock_ns() - started_ns;
    return STATUS_OK;
}

Job *run_job(RunRequest *request) {
    return request->job;
}

void run_destroy(RunRequest *request) {
    /* The request itself lives in the region of the job's graph. */
    if (request)
        job_destroy(request->job);
}
