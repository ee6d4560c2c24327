/* A request's `parameters`, and the algorithm that they or a node may force. */
#include <limits.h>
#include <math.h>

#include "api/run/decoder.h"

enum {
    PRECISION,
    STRICT,
    ALGORITHM,
    AUTOTUNE,
    DETERMINISTIC,
    DEVICES,
    WORKSPACE_LIMIT,
    TIMEOUT_MS,
    PRIORITY,
    FUSION,
    CUDA_GRAPH,
    BATCHING,
    REPORT,
    BINARY_DATA_OUTPUT,
    MEMBER_COUNT,
};

static const Member MEMBERS[MEMBER_COUNT] = {
    [PRECISION] = {"precision"},
    [STRICT] = {"strict"},
    [ALGORITHM] = {"algorithm"},
    [AUTOTUNE] = {"autotune"},
    [DETERMINISTIC] = {"deterministic"},
    [DEVICES] = {"devices"},
    [WORKSPACE_LIMIT] = {"workspace_limit"},
    [TIMEOUT_MS] = {"timeout_ms"},
    [PRIORITY] = {"priority"},
    [FUSION] = {"fusion"},
    [CUDA_GRAPH] = {"cuda_graph"},
    [BATCHING] = {"batching"},
    [REPORT] = {"report"},
    [BINARY_DATA_OUTPUT] = {"binary_data_output"},
};

static const char *const AUTOTUNE_NAMES[] = {
    [AUTOTUNE_AUTO] = "auto", [AUTOTUNE_NOW] = "now", [AUTOTUNE_OFF] = "off", NULL};

static const char *const REPORT_NAMES[] = {[REPORT_SUMMARY] = "summary",
                                           [REPORT_STEPS] = "steps",
                                           [REPORT_PROFILE] = "profile",
                                           [REPORT_NONE] = "none",
                                           NULL};

/* Keeps a deadline within 64 bits of nanoseconds. */
static const double TIMEOUT_MS_MAX = 1e12;

static Status read_choices(json_t **values, Parameters *parameters, Error *error) {
    const char *precisions[PRECISION_LAST_REQUESTED + 2] = {0};
    for (Precision each = PRECISION_NATIVE; each <= PRECISION_LAST_REQUESTED; each++)
        precisions[each] = precision_name(each);
    int precision = parameters->plan.precision;
    int autotune = parameters->plan.autotune;
    int report = parameters->report;
    TRY(field_choice(values[PRECISION], "precision", precisions, &precision, error));
    TRY(field_choice(values[AUTOTUNE], "autotune", AUTOTUNE_NAMES, &autotune, error));
    TRY(field_choice(values[REPORT], "report", REPORT_NAMES, &report, error));
    parameters->plan.precision = (Precision)precision;
    parameters->plan.autotune = (Autotune)autotune;
    parameters->report = (ReportLevel)report;
    return STATUS_OK;
}

static Status read_flags(Decoder *decoder, json_t **values, Parameters *parameters) {
    bool *const flags[MEMBER_COUNT] = {
        [STRICT] = &parameters->plan.strict, [DETERMINISTIC] = &parameters->plan.deterministic,
        [FUSION] = &parameters->plan.fusion, [CUDA_GRAPH] = &parameters->cuda_graph,
        [BATCHING] = &parameters->batching,  [BINARY_DATA_OUTPUT] = &decoder->binary_outputs,
    };
    for (int i = 0; i < MEMBER_COUNT; i++)
        if (flags[i])
            TRY(field_flag(values[i], MEMBERS[i].name, flags[i], decoder->error));
    return STATUS_OK;
}

static Status read_limits(Decoder *decoder, json_t **values, Parameters *parameters) {
    Error *error = decoder->error;
    int64_t workspace = -1;
    int64_t priority = parameters->priority;
    double timeout_ms = 0;
    TRY(field_integer(values[WORKSPACE_LIMIT], "workspace_limit", 0, INT64_MAX, &workspace, error));
    TRY(field_integer(values[PRIORITY], "priority", 1, INT_MAX, &priority, error));
    TRY(field_positive(values[TIMEOUT_MS], "timeout_ms", TIMEOUT_MS_MAX, &timeout_ms, error));
    if (workspace >= 0)
        parameters->plan.workspace_limit = (size_t)workspace;
    parameters->priority = (int)priority;
    if (timeout_ms > 0)
        parameters->deadline_ns = decoder->source->arrived_ns + (int64_t)ceil(timeout_ms * 1e6);
    return STATUS_OK;
}

static Status read_devices(Decoder *decoder, const json_t *devices, Parameters *parameters) {
    Error *error = decoder->error;
    if (!devices)
        return STATUS_OK;
    size_t count = field_list_size(devices);
    if (count == 0)
        return INVALID(error, "devices",
                       "devices is empty; list an index into /v1/devices, or leave it out");
    unsigned listed = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t index = 0;
        TRY(field_integer(field_list_at(devices, i), "devices", 0,
                          decoder->source->device_count - 1, &index, error));
        if (listed >> index & 1U)
            return INVALID(error, "devices", "devices lists %d twice; list each device once",
                           (int)index);
        listed |= 1U << index;
        parameters->devices[i] = (uint8_t)index;
    }
    parameters->device_count = (int)count;
    parameters->device = parameters->devices[0];
    return STATUS_OK;
}

bool parameters_has(const char *name) {
    for (int i = 0; i < MEMBER_COUNT; i++)
        if (names_match(name, MEMBERS[i].name))
            return true;
    return false;
}

Status parameters_read(Decoder *decoder, json_t *object) {
    if (!object)
        return STATUS_OK;
    Parameters *parameters = &decoder->request->job->parameters;
    json_t *values[MEMBER_COUNT];
    TRY(field_members(object, "`parameters`", MEMBERS, MEMBER_COUNT, values, decoder->error));
    TRY(read_choices(values, parameters, decoder->error));
    TRY(read_flags(decoder, values, parameters));
    TRY(read_limits(decoder, values, parameters));
    TRY(read_devices(decoder, values[DEVICES], parameters));
    TRY(field_string(values[ALGORITHM], "algorithm", &decoder->algorithm, decoder->error));
    if (decoder->algorithm && names_match(decoder->algorithm, "auto"))
        decoder->algorithm = NULL;
    return STATUS_OK;
}

static void offer_algorithms(ValidNames *valid, const Op *op) {
    for (int i = 0; op->algorithms && op->algorithms[i]; i++)
        field_offer(valid, op->algorithms[i]);
}

Status algorithm_apply(Decoder *decoder, Node *node, const char *forced) {
    if (decoder->algorithm) {
        node->algorithm = op_algorithm(node->op, decoder->algorithm);
        decoder->algorithm_fits |= node->algorithm != NULL;
    }
    if (!forced)
        return STATUS_OK;
    node->algorithm = op_algorithm(node->op, forced);
    if (node->algorithm || names_match(forced, "auto"))
        return STATUS_OK;
    ValidNames valid = {.search.typed = forced};
    field_offer(&valid, "auto");
    offer_algorithms(&valid, node->op);
    return FIELD_UNKNOWN(&valid, node->op->name, "algorithm", decoder->error);
}

static bool graph_uses(const Graph *graph, const Op *op) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->op == op)
            return true;
    return false;
}

Status algorithm_check(Decoder *decoder) {
    if (!decoder->algorithm || decoder->algorithm_fits)
        return STATUS_OK;
    ValidNames valid = {.search.typed = decoder->algorithm};
    field_offer(&valid, "auto");
    for (int i = 0; i < op_count(); i++)
        if (op_at(i)->algorithms && graph_uses(decoder->graph, op_at(i)))
            offer_algorithms(&valid, op_at(i));
    const char *owner = decoder->source->op ? decoder->request->model_name : "the graph";
    field_explain_unknown(&valid, owner, "algorithm", decoder->error);
    error_locate(decoder->error, "parameters.algorithm");
    return STATUS_INVALID_ARGUMENT;
}
