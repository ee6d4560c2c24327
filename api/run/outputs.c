/* A request's `outputs`: which values it wants, and whether as JSON, as raw bytes, or stored. */
#include "api/run/decoder.h"
#include "api/run/name_table.h"

enum { NAME, STORE, PERSIST, TTL_S, PARAMETERS, LAST, MEMBER_COUNT };

static const Member MEMBERS[MEMBER_COUNT] = {
    [NAME] = {"name"},   [STORE] = {"store"},           [PERSIST] = {"persist"},
    [TTL_S] = {"ttl_s"}, [PARAMETERS] = {"parameters"}, [LAST] = {"last"},
};

static const double TTL_S_MAX = 1e9;

static Status read_parameters(json_t *parameters, WantedOutput *output, Error *error) {
    static const Member BINARY = {"binary_data"};
    json_t *binary;
    TRY(field_members(parameters, "an output's `parameters`", &BINARY, 1, &binary, error));
    return field_flag(binary, BINARY.name, &output->binary, error);
}

static Status read_storage(json_t **members, WantedOutput *output, Error *error) {
    TRY(field_string(members[STORE], "store", &output->store, error));
    TRY(field_flag(members[PERSIST], "persist", &output->persist, error));
    TRY(field_positive(members[TTL_S], "ttl_s", TTL_S_MAX, &output->ttl_s, error));
    if (!output->store && (output->persist || output->ttl_s > 0))
        return INVALID(error, "store", "persist and ttl_s need `store`, the name to keep it under");
    if (output->persist && output->ttl_s > 0)
        return INVALID(error, "ttl_s", "what persists has no ttl_s; give one of the two");
    if (!output->store)
        return STATUS_OK;
    if (output->store[0] == '@')
        return INVALID(error, "store", "store takes the name without its @, like \"%.80s\"",
                       output->store + 1);
    Status status = store_check_name(output->store, error);
    if (status != STATUS_OK)
        error_locate(error, "store");
    return status;
}

static Status read_entry(json_t *entry, WantedOutput *output, Error *error) {
    output->name = json_string_value(entry);
    if (output->name)
        return STATUS_OK;
    json_t *members[MEMBER_COUNT];
    TRY(field_members(entry, "an output that is not just a name", MEMBERS, MEMBER_COUNT, members,
                      error));
    TRY(field_flag(members[LAST], "last", &output->last, error));
    output->name = json_string_value(members[NAME]);
    if (!output->name)
        return FIELD_WRONG(members[NAME], "name", "the name of the value to return or store",
                           error);
    TRY_WITHIN(read_parameters(members[PARAMETERS], output, error), error, "parameters");
    return read_storage(members, output, error);
}

Status outputs_reserve(Decoder *decoder, size_t most) {
    decoder->outputs = REGION_NEW(&decoder->scratch, WantedOutput, most);
    return decoder->outputs ? STATUS_OK : FAIL_NO_MEMORY(decoder->error);
}

void outputs_add_default(Decoder *decoder, const Value *value) {
    decoder->outputs[decoder->output_count++] =
        (WantedOutput){.name = value->name, .value = value, .binary = decoder->binary_outputs};
}

Status outputs_read(Decoder *decoder, json_t *outputs) {
    Error *error = decoder->error;
    if (outputs && !json_is_array(outputs))
        return FIELD_WRONG(outputs, "outputs", "a list of names like [\"y\"]", error);
    size_t count = json_array_size(outputs);
    if (count == 0)
        return STATUS_OK;
    if (count > GRAPH_MAX_NODES)
        return FAIL_AT(error, STATUS_TOO_LARGE, "outputs", "a request may have at most %d outputs",
                       GRAPH_MAX_NODES);
    TRY(outputs_reserve(decoder, count));
    for (size_t i = 0; i < count; i++) {
        WantedOutput *output = &decoder->outputs[decoder->output_count++];
        output->binary = decoder->binary_outputs;
        TRY_WITHIN(read_entry(json_array_get(outputs, i), output, error), error, "outputs[%zu]", i);
        if (output->last && !decoder->repeat.given && !decoder->defines)
            TRY_WITHIN(INVALID(error, "last", "`last` means nothing without a `repeat`"), error,
                       "outputs[%zu]", i);
    }
    return STATUS_OK;
}

/* A value may be both returned and stored, and stored under several names. */
Status outputs_check_repeats(Decoder *decoder) {
    Error *error = decoder->error;
    NameTable stored;
    NameTable names; /* two outputs of a model may be one value */
    bool by_name = decoder->request->model != NULL;
    size_t values = by_name ? 0 : (size_t)decoder->graph->value_count;
    bool *returned = REGION_NEW(&decoder->scratch, bool, values);
    if (!returned || !name_table_init(&names, &decoder->scratch, (size_t)decoder->output_count) ||
        !name_table_init(&stored, &decoder->scratch, (size_t)decoder->output_count))
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < decoder->output_count; i++) {
        const WantedOutput *output = &decoder->outputs[i];
        Status status = STATUS_OK;
        if (output->store && name_table_add(&stored, output->store, i) >= 0)
            status = INVALID(error, "store", "\"%.80s\" is stored twice; give each its own name",
                             output->store);
        if (status != STATUS_OK && output->is_hidden) {
            error_locate(error, "inputs");
            return status;
        }
        if (!output->store && !output->is_hidden &&
            (by_name ? name_table_add(&names, output->name, i) >= 0 : returned[output->value->id]))
            status = FAIL(error, STATUS_INVALID_ARGUMENT, "\"%.80s\" is asked for twice; keep one",
                          output->name);
        TRY_WITHIN(status, error, "outputs[%d]", i);
        if (!by_name)
            returned[output->value->id] |= !output->store && !output->is_hidden;
    }
    return STATUS_OK;
}

Status outputs_attach(Decoder *decoder) {
    decoder->request->output_count = decoder->output_count;
    TRY(repeat_attach(decoder));
    if (decoder->output_count > 1 && !decoder->source->calibrates)
        TRY(outputs_check_repeats(decoder));
    RunRequest *request = decoder->request;
    Region *region = &decoder->graph->region;
    for (int i = 0; i < decoder->output_count; i++)
        if (!graph_add_output(decoder->graph, decoder->outputs[i].value))
            return FAIL_NO_MEMORY(decoder->error);
    TRY(job_allocate_ports(request->job, decoder->error));
    request->outputs = REGION_NEW(region, ReplyOutput, (size_t)decoder->output_count);
    if (!request->outputs)
        return FAIL_NO_MEMORY(decoder->error);
    for (int i = 0; i < decoder->output_count; i++) {
        const WantedOutput *wanted = &decoder->outputs[i];
        const char *name = region_string(region, wanted->name);
        const char *store = wanted->store ? region_string(region, wanted->store) : NULL;
        if (!name || (wanted->store && !store))
            return FAIL_NO_MEMORY(decoder->error);
        request->outputs[i] = (ReplyOutput){name, wanted->binary};
        request->job->outputs[i] = (JobOutput){store, wanted->persist, wanted->ttl_s};
    }
    return STATUS_OK;
}
