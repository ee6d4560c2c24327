/* A run request's body becomes a Job: the graph first, then the types that it implies for the
 * inputs, and only then their data. */
#include <stdlib.h>

#include "api/formats/chars.h"
#include "api/models/instance.h"
#include "api/run/templates.h"
#include "api/tensor_binary.h"
#include "kernels/core/util.h"

/* WORK is what the route runs: an op's attributes, or a graph's nodes. A model needs neither. */
enum { INPUTS, OUTPUTS, PARAMETERS, ID, REPEAT, WORK, MEMBER_COUNT };

#define SHARED_MEMBERS                                                                            \
    [INPUTS] = {"inputs"}, [OUTPUTS] = {"outputs"}, [PARAMETERS] = {"parameters"}, [ID] = {"id"}, \
    [REPEAT] = {"repeat"},

static const Member OP_MEMBERS[MEMBER_COUNT] = {SHARED_MEMBERS[WORK] = {"attributes"}};
static const Member GRAPH_MEMBERS[MEMBER_COUNT] = {SHARED_MEMBERS[WORK] = {"nodes"}};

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
    TRY(tensor_binary_measure_json(source->header_length, source->body_bytes, &decoder->json_bytes,
                                   decoder->error));
    Span json = {source->body, source->body + decoder->json_bytes};
    decoder->raw = (Span){json.end, source->body + source->body_bytes};
    Layout layout = {.is_list = op ? op_route_is_list : NULL, .context = op};
    return document_read(json, &layout, &decoder->document, decoder->error);
}

static Status read_calibration(Decoder *decoder, json_t **members) {
    static const Member MEMBERS[] = {{"inputs"}, {"method"}, {"parameters"}};
    json_t *values[COUNT_OF(MEMBERS)];
    TRY(field_members(decoder->document.root, "a request to calibrate", MEMBERS, COUNT_OF(MEMBERS),
                      values, decoder->error));
    members[INPUTS] = values[0];
    members[PARAMETERS] = values[2];
    members[OUTPUTS] = members[ID] = members[REPEAT] = NULL;
    int method = RANGE_MINMAX;
    TRY(field_choice(values[1], "method", RANGE_METHOD_NAMES, &method, decoder->error));
    decoder->request->method = (RangeMethod)method;
    return STATUS_OK;
}

static Status read_members(Decoder *decoder, const Op *op, json_t **members) {
    Error *error = decoder->error;
    json_t *root = decoder->document.root;
    members[WORK] = NULL;
    if (decoder->source->calibrates)
        return read_calibration(decoder, members);
    if (decoder->source->is_v2) {
        /* The protocol's clients add keys of their own. */
        for (int i = 0; i < WORK; i++) {
            json_t *value = json_object_get(root, OP_MEMBERS[i].name);
            members[i] = json_is_null(value) ? NULL : value;
        }
        TRY_WITHIN(dialect_read(members[PARAMETERS], op, &decoder->dialect, error), error,
                   "parameters");
        members[PARAMETERS] = decoder->dialect.parameters;
        members[WORK] = decoder->dialect.attributes;
        return STATUS_OK;
    }
    if (decoder->source->model)
        return field_members(root, "a request for a model", GRAPH_MEMBERS, WORK, members, error);
    return field_members(root, op ? "a request for one op" : "a request for a graph",
                         op ? OP_MEMBERS : GRAPH_MEMBERS, MEMBER_COUNT, members, error);
}

/* Reads all but the inputs and the work. */
static Status read_envelope(Decoder *decoder, const Op *op, json_t **members) {
    Error *error = decoder->error;
    TRY(read_document(decoder, op));
    TRY(read_members(decoder, op, members));
    const Model *model = decoder->source->model;
    json_t *inputs = members[INPUTS];
    bool needs_none = model || (op && (!op->inputs[0].name || op->inputs[0].flags & PORT_OPTIONAL));
    if (!json_is_object(inputs) && !json_is_array(inputs) && (inputs || !needs_none))
        return FIELD_WRONG(inputs, "inputs", "an object of tensors by name, or a list of them",
                           error);
    TRY(read_id(decoder, members[ID]));
    TRY_WITHIN(parameters_read(decoder, model ? model->parameters : NULL), error, "parameters");
    TRY_WITHIN(parameters_read(decoder, members[PARAMETERS]), error, "parameters");
    bool has_default = model && !decoder->source->calibrates;
    TRY_WITHIN(repeat_read(decoder, has_default ? model->repeat : NULL), error, "repeat");
    TRY_WITHIN(repeat_read(decoder, members[REPEAT]), error, "repeat");
    return outputs_read(decoder, members[OUTPUTS]);
}

static Status decode_model(Decoder *decoder) {
    RunRequest *request = decoder->request;
    request->model = model_retain(decoder->source->model);
    request->model_name = request->model->name;
    request->statistics = &request->model->statistics;
    json_t *members[MEMBER_COUNT];
    TRY(read_envelope(decoder, NULL, members));
    return model_route_decode(decoder, members[INPUTS]);
}

static Status decode(Decoder *decoder) {
    const RunSource *source = decoder->source;
    const Op *op = NULL;
    int spatial_rank = 0;
    if (source->op)
        TRY(op_find(source->op, &op, &spatial_rank, decoder->error));
    decoder->request->job->names_nodes = !op;
    if (source->model)
        return decode_model(decoder);
    decoder->request->model_name = op ? op->name : "graph";
    if (op && source->is_v2)
        decoder->request->statistics = registry_op_statistics(source->registry, op);

    json_t *members[MEMBER_COUNT];
    TRY(read_envelope(decoder, op, members));
    TRY(op ? op_route_build(decoder, op, spatial_rank, members[INPUTS], members[WORK])
           : graph_route_build(decoder, members[INPUTS], members[WORK]));
    TRY(algorithm_check(decoder));
    TRY(inputs_settle(decoder));
    if (!decoder->outputs)
        TRY(gradients_choose_outputs(decoder));
    TRY(outputs_attach(decoder));
    return inputs_load(decoder);
}

static Status define(Decoder *decoder, Model *model) {
    json_t *members[MEMBER_COUNT];
    TRY(read_envelope(decoder, NULL, members));
    if (members[ID])
        return INVALID(decoder->error, "id", "`id` belongs to a request, not to a stored graph");
    model->parameters = members[PARAMETERS];
    model->repeat = members[REPEAT];
    return definition_decode(decoder, members[INPUTS], members[WORK], model);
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
    request->is_v2 = source->is_v2;
    request->arrived_ns = source->arrived_ns;
    request->received_ns = source->received_ns;
    return request;
}

/* Sets the decoder's request, which is NULL after a failure. close_decoder follows either way. */
static Status open_decoder(const RunSource *source, Decoder *decoder, Error *error) {
    *decoder = (Decoder){.source = source, .request = create_request(source), .error = error};
    if (!decoder->request)
        return FAIL_NO_MEMORY(error);
    decoder->graph = decoder->request->job->graph;
    Status status = decode(decoder);
    if (status != STATUS_OK) {
        run_destroy(decoder->request);
        decoder->request = NULL;
    }
    return status;
}

static void close_decoder(Decoder *decoder) {
    dialect_destroy(&decoder->dialect);
    document_destroy(&decoder->document);
    region_destroy(&decoder->scratch);
}

/* Decodes the source once more, since a request that runs is changed by it. */
static void make_template(const RunSource *source, TemplatePlace place) {
    Decoder decoder;
    Error error;
    Template *template = NULL;
    if (open_decoder(source, &decoder, &error) == STATUS_OK && template_is_possible(&decoder))
        template = template_create(&decoder);
    else
        run_destroy(decoder.request);
    close_decoder(&decoder);
    if (template)
        templates_keep(source->templates, place, template);
}

static Status decode_in_full(const RunSource *source, TemplatePlace place, RunRequest **request,
                             Error *error) {
    Decoder decoder;
    Status status = open_decoder(source, &decoder, error);
    *request = decoder.request;
    bool earns_template =
        status == STATUS_OK && template_is_possible(&decoder) && templates_note_miss(place);
    close_decoder(&decoder);
    if (earns_template)
        make_template(source, place);
    return status;
}

Status run_decode(const RunSource *source, RunRequest **request, Error *error) {
    int64_t started_ns = clock_ns();
    TemplatePlace place;
    *request = templates_recall(source, &place);
    if (!*request)
        TRY(decode_in_full(source, place, request, error));
    (*request)->decode_ns = clock_ns() - started_ns;
    return STATUS_OK;
}

Status run_define(const RunSource *source, Model *model, Error *error) {
    RunRequest *request = create_request(source);
    if (!request)
        return FAIL_NO_MEMORY(error);
    Decoder decoder = {.source = source,
                       .request = request,
                       .graph = request->job->graph,
                       .defines = true,
                       .error = error};
    Status status = define(&decoder, model);
    model->document = decoder.document;
    region_destroy(&decoder.scratch);
    run_destroy(request);
    return status;
}

Job *run_job(RunRequest *request) {
    return request->job;
}

void run_destroy(RunRequest *request) {
    if (!request)
        return;
    /* The request itself lives in the region of the job's graph, and so do its calls. */
    model_release_calls(request->calls);
    Instance *instance = request->instance;
    Model *model = request->model;
    Template *template = request->template;
    job_destroy(request->job);
    template_release(template);
    instance_release(instance);
    model_release(model);
}
