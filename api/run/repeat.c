/* A request's `repeat`, with the inputs that it feeds, updates or takes rows of. Each value that
 * the loop needs becomes an output that the reply does not show. */
#include <string.h>

#include "api/run/decoder.h"

enum { COUNT, FEED, UNTIL, STREAM, CAPACITY, MEMBER_COUNT };

static const Member MEMBERS[MEMBER_COUNT] = {[COUNT] = {"count"},
                                             [FEED] = {"feed"},
                                             [UNTIL] = {"until"},
                                             [STREAM] = {"stream"},
                                             [CAPACITY] = {"capacity"}};

static const char INDEX_NAME[] = "repeat.index";

/* A value that is an input of a model, and which axes that leaves free. */
struct FreeValue {
    FreeValue *next;
    const Value *value;
    unsigned axes;
};

Status repeat_read(Decoder *decoder, json_t *object) {
    if (!object)
        return STATUS_OK;
    RepeatForm *form = &decoder->repeat;
    Error *error = decoder->error;
    json_t *members[MEMBER_COUNT];
    TRY(field_members(object, "`repeat`", MEMBERS, MEMBER_COUNT, members, error));
    TRY(field_integer(members[COUNT], "count", 1, INT64_MAX, &form->count, error));
    TRY(field_integer(members[CAPACITY], "capacity", 1, INT32_MAX / 4, &form->capacity, error));
    TRY(field_string(members[UNTIL], "until", &form->until, error));
    TRY(field_flag(members[STREAM], "stream", &form->streams, error));
    if (members[FEED] && !json_is_object(members[FEED]))
        return FIELD_WRONG(members[FEED], "feed",
                           "an object that gives each input its next value, like {\"x\": \"y\"}",
                           error);
    if (members[FEED])
        form->feed = members[FEED];
    form->given = true;
    return STATUS_OK;
}

bool repeat_is_wanted(const Decoder *decoder) {
    bool wanted = decoder->repeat.given;
    for (const PendingInput *input = decoder->first_input; input; input = input->next)
        wanted |= input->fed_by || input->form.update || input->form.batch > 0;
    return wanted;
}

bool repeat_is_index(const char *name) {
    return strcmp(name, INDEX_NAME) == 0;
}

Status repeat_index(Decoder *decoder, const Value **value) {
    static const int64_t first = 0;
    if (!decoder->repeat.index) {
        Tensor tensor = {DTYPE_INT64, .data = (void *)&first, .bytes = sizeof first};
        TRY(inputs_add_ready(decoder, INDEX_NAME, &tensor, &decoder->repeat.index));
        decoder->last_input->is_index = true;
    }
    *value = decoder->repeat.index;
    return STATUS_OK;
}

Status repeat_note_free_axes(Decoder *decoder, const Value *value, unsigned axes) {
    if (!(decoder->repeat.given || decoder->defines) || !value || axes == 0)
        return STATUS_OK;
    FreeValue *noted = REGION_NEW(&decoder->scratch, FreeValue, 1);
    if (!noted)
        return FAIL_NO_MEMORY(decoder->error);
    *noted = (FreeValue){decoder->repeat.free_values, value, axes};
    decoder->repeat.free_values = noted;
    return STATUS_OK;
}

static Status find_value(Decoder *decoder, const Scope *scope, const char *name,
                         const Value **value) {
    if (repeat_is_index(name))
        return repeat_index(decoder, value);
    return scope->find(scope->context, name, false, value);
}

/* The error's field says where the request asks for the feed. */
static Status feed(Decoder *decoder, const Scope *scope, PendingInput *input, const char *name,
                   const char *field) {
    Error *error = decoder->error;
    Status status = input->fed_by || input->form.batch > 0
                        ? FAIL(error, STATUS_INVALID_ARGUMENT,
                               "the input takes a feed, an `update` or a `batch` already; keep one")
                        : find_value(decoder, scope, name, &input->fed_by);
    if (status != STATUS_OK) {
        error_locate(error, "%s", field);
        return status;
    }
    input->feed_field = region_string(&decoder->graph->region, field);
    return input->feed_field ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static Status connect_updates(Decoder *decoder, const Scope *scope) {
    for (PendingInput *input = decoder->first_input; input; input = input->next) {
        if (!input->form.update)
            continue;
        Error where = {.field = "update"};
        inputs_blame(input, STATUS_INVALID_ARGUMENT, &where);
        TRY(feed(decoder, scope, input, input->form.update, where.field));
        input->update_store = input->form.stored;
    }
    return STATUS_OK;
}

static Status find_fed_input(Decoder *decoder, const Scope *scope, PendingInput *const *by_id,
                             int id_count, const char *name, PendingInput **input) {
    const Value *value;
    TRY(scope->find(scope->context, name, true, &value));
    *input = value->id < id_count ? by_id[value->id] : NULL;
    if (*input && !(*input)->is_index)
        return STATUS_OK;
    return FAIL(decoder->error, STATUS_INVALID_ARGUMENT,
                "\"%.80s\" is not an input; a feed is {\"INPUT\": \"VALUE\"}", name);
}

static Status connect_feeds(Decoder *decoder, const Scope *scope) {
    int id_count = decoder->graph->value_count;
    PendingInput **by_id = REGION_NEW(&decoder->scratch, PendingInput *, id_count);
    if (!by_id)
        return FAIL_NO_MEMORY(decoder->error);
    for (PendingInput *input = decoder->first_input; input; input = input->next)
        by_id[input->value->id] = input;
    const char *key;
    json_t *name;
    json_object_foreach (decoder->repeat.feed, key, name) {
        Error where;
        error_locate(&where, "repeat.feed.%s", key);
        PendingInput *input = NULL;
        Status status = json_is_string(name)
                            ? find_fed_input(decoder, scope, by_id, id_count, key, &input)
                            : FIELD_WRONG(name, "a feed", "the name of a value", decoder->error);
        if (status != STATUS_OK) {
            error_locate(decoder->error, "%s", where.field);
            return status;
        }
        TRY(feed(decoder, scope, input, json_string_value(name), where.field));
    }
    return STATUS_OK;
}

Status repeat_connect(Decoder *decoder, const Scope *scope) {
    RepeatForm *form = &decoder->repeat;
    if (decoder->source->calibrates)
        return STATUS_OK;
    TRY(connect_updates(decoder, scope));
    if (form->feed)
        TRY(connect_feeds(decoder, scope));
    if (form->until)
        TRY_WITHIN(find_value(decoder, scope, form->until, &form->condition), decoder->error,
                   "repeat.until");
    return STATUS_OK;
}

unsigned *repeat_find_free_axes(Decoder *decoder) {
    const Graph *graph = decoder->graph;
    unsigned *axes = REGION_NEW(&decoder->scratch, unsigned, graph->value_count);
    for (FreeValue *noted = decoder->repeat.free_values; axes && noted; noted = noted->next)
        axes[noted->value->id] |= noted->axes;
    for (int index = graph->node_count - 1; axes && index >= 0; index--) {
        const Node *node = graph->nodes[index];
        bool is_free = false;
        for (int i = 0; i < node->output_count; i++)
            is_free |= node->outputs[i] && axes[node->outputs[i]->id] != 0;
        for (int i = 0; is_free && i < node->input_count; i++)
            if (node->inputs[i])
                axes[node->inputs[i]->id] = ~0U;
    }
    return axes;
}

/* Returns its position. */
static int add_hidden(Decoder *decoder, Repeat *repeat, WantedOutput output) {
    output.is_hidden = true;
    output.name = "";
    repeat->outputs[decoder->output_count] = output.store ? RETAIN_LAST : RETAIN_NONE;
    decoder->outputs[decoder->output_count] = output;
    return decoder->output_count++;
}

static void describe_inputs(Decoder *decoder, Repeat *repeat, const unsigned *free_axes) {
    StepInput *supply = repeat->inputs;
    for (const PendingInput *input = decoder->first_input; input; input = input->next, supply++) {
        if (input->is_index)
            supply->supply = SUPPLY_INDEX;
        if (input->form.batch > 0)
            *supply = (StepInput){SUPPLY_ROWS, .rows = input->form.batch};
        if (!input->fed_by)
            continue;
        WantedOutput output = {.value = input->fed_by, input->update_store, input->form.persist};
        *supply = (StepInput){SUPPLY_FED, add_hidden(decoder, repeat, output),
                              free_axes[input->value->id], .field = input->feed_field};
    }
}

static void retain_outputs(Decoder *decoder, Repeat *repeat) {
    const RepeatForm *form = &decoder->repeat;
    for (int i = 0; i < decoder->output_count; i++) {
        const WantedOutput *output = &decoder->outputs[i];
        bool is_stacked = form->given && !output->last && !output->store;
        repeat->outputs[i] = is_stacked ? RETAIN_EACH : RETAIN_LAST;
    }
}

static Status check_form(const Decoder *decoder) {
    const RepeatForm *form = &decoder->repeat;
    if (form->given && form->count == 0)
        return FIELD_WRONG(NULL, "count", "the most steps to run, like 100", decoder->error);
    if (form->streams && decoder->source->is_v2)
        return INVALID(decoder->error, "stream",
                       "the Open Inference Protocol has no events; use a route under /v1");
    return STATUS_OK;
}

Status repeat_attach(Decoder *decoder) {
    if (!repeat_is_wanted(decoder))
        return STATUS_OK;
    const RepeatForm *form = &decoder->repeat;
    TRY_WITHIN(check_form(decoder), decoder->error, "repeat");
    Region *region = &decoder->graph->region;
    size_t most = (size_t)decoder->output_count + (size_t)decoder->graph->input_count + 1;
    const WantedOutput *shown = decoder->outputs;
    TRY(outputs_reserve(decoder, most));
    memcpy(decoder->outputs, shown, (size_t)decoder->output_count * sizeof *shown);
    Repeat draft = {
        .count = form->given ? form->count : 1,
        .capacity = form->capacity,
        .inputs = REGION_NEW(region, StepInput, decoder->graph->input_count),
        .outputs = REGION_NEW(region, Retention, most),
        .until = UNTIL_NEVER,
    };
    Repeat *repeat = region_copy(region, &draft, sizeof draft);
    const unsigned *free_axes = repeat_find_free_axes(decoder);
    if (!repeat || !repeat->inputs || !repeat->outputs || !free_axes)
        return FAIL_NO_MEMORY(decoder->error);
    retain_outputs(decoder, repeat);
    describe_inputs(decoder, repeat, free_axes);
    if (form->condition)
        repeat->until = add_hidden(decoder, repeat, (WantedOutput){.value = form->condition});
    decoder->request->job->repeat = repeat;
    decoder->request->counts_steps = form->given;
    decoder->request->streams = form->streams;
    return STATUS_OK;
}
