#include "api/run/template.h"

#include <stdlib.h>
#include <string.h>

#include "api/models/instance.h"
#include "scheduler/run/plan_key.h"

typedef enum Provenance { FROM_JSON, FROM_BODY, FROM_STORE, FROM_MODEL } Provenance;

typedef struct TemplateInput {
    Provenance from;
    size_t offset;          /* of FROM_BODY, in the body */
    StoredTensor *constant; /* of FROM_MODEL */
} TemplateInput;

/* It holds neither the model nor a stored tensor, so deleting one frees it. What it borrows from
 * the model is used only for a source that has that very model. */
struct Template {
    atomic_int references;
    RunRequest *pattern; /* never run; its region holds all that follows */
    SharedGraph shared;  /* unless the pattern has a model's instance */
    TemplateInput *inputs;
    const char **stored_names;
    int stored_count;
    size_t fixed_bytes;

    uint64_t model_serial; /* 0 for none */
    const char *op;
    const char *json;
    size_t json_bytes;
    size_t body_bytes;
};

static Provenance provenance_of(const PendingInput *input) {
    if (input->value->kind == VALUE_STORED)
        return input->constant ? FROM_MODEL : FROM_STORE;
    return !input->ready.data && input->form.kind == FORM_BINARY ? FROM_BODY : FROM_JSON;
}

/* The scheduler changes the graph of a job with stored labels, and a model that a node calls can be
 * replaced under the same JSON. */
bool template_is_possible(const Decoder *decoder) {
    const RunRequest *request = decoder->request;
    const Job *job = request->job;
    if (job->repeat || request->calls || (request->model && !request->instance))
        return false;
    for (int i = 0; i < job->graph->input_count; i++)
        if (job->graph->inputs[i]->dtype == DTYPE_BYTES)
            return false;
    return true;
}

static bool note_inputs(Template *template, const Decoder *decoder) {
    Job *job = template->pattern->job;
    Region *region = &job->graph->region;
    template->inputs = REGION_NEW(region, TemplateInput, job->graph->input_count);
    template->stored_names = REGION_NEW(region, const char *, job->graph->input_count);
    if (!template->inputs || !template->stored_names)
        return false;
    int i = 0;
    for (const PendingInput *input = decoder->first_input; input; input = input->next, i++) {
        JobInput *given = &job->inputs[i];
        TemplateInput *noted = &template->inputs[i];
        *noted = (TemplateInput){provenance_of(input), .constant = input->constant};
        stored_release(given->stored);
        given->stored = NULL;
        if (noted->from == FROM_BODY)
            noted->offset = (size_t)((const char *)given->tensor.data - decoder->source->body);
        if (noted->from == FROM_JSON)
            template->fixed_bytes += given->tensor.bytes;
        if (noted->from != FROM_STORE)
            continue;
        const char *name = region_string(region, input->form.stored);
        if (!name)
            return false;
        template->stored_names[template->stored_count++] = name;
    }
    return true;
}

static bool note_source(Template *template, const Decoder *decoder) {
    const RunSource *source = decoder->source;
    Region *region = &template->pattern->job->graph->region;
    template->model_serial = source->model ? source->model->serial : 0;
    template->op = region_string(region, source->op ? source->op : "");
    template->json_bytes = decoder->json_bytes;
    template->json = region_copy(region, source->body, decoder->json_bytes);
    template->body_bytes = source->body_bytes;
    return template->op && template->json;
}

static bool share_graph(Template *template) {
    Job *job = template->pattern->job;
    if (job->shared)
        return true;
    job->shared = &template->shared;
    plan_key_add_graph(&template->shared.identity, job->graph);
    Error error;
    return !template->shared.identity.failed &&
           job_study_graph(job->graph, &template->shared, &error) == STATUS_OK;
}

Template *template_create(Decoder *decoder) {
    Template *template = calloc(1, sizeof *template);
    if (!template) {
        run_destroy(decoder->request);
        return NULL;
    }
    atomic_init(&template->references, 1);
    template->pattern = decoder->request;
    model_release(template->pattern->model);
    template->pattern->model = NULL;
    if (note_inputs(template, decoder) && note_source(template, decoder) && share_graph(template))
        return template;
    template_release(template);
    return NULL;
}

void template_release(Template *template) {
    if (!template || --template->references > 0)
        return;
    run_destroy(template->pattern);
    text_destroy(&template->shared.identity);
    free(template);
}

size_t template_bytes(const Template *template) {
    const RunRequest *pattern = template->pattern;
    size_t bytes = sizeof(Job) + pattern->job->graph->region.bytes + template->fixed_bytes +
                   template->shared.identity.capacity;
    return bytes + (pattern->instance ? pattern->instance->graph->region.bytes : 0);
}

bool template_matches(const Template *template, const RunSource *source, size_t json_bytes) {
    return template->json_bytes == json_bytes && template->body_bytes == source->body_bytes &&
           template->model_serial == (source->model ? source->model->serial : 0) &&
           template->pattern->is_v2 == source->is_v2 &&
           strcmp(template->pattern->job->owner, source->owner) == 0 &&
           strcmp(template->op, source->op ? source->op : "") == 0 &&
           memcmp(template->json, source->body, json_bytes) == 0;
}

static void copy_settings(const RunRequest *pattern, const RunSource *source, Job *job) {
    Region own = job->graph->region;
    *job->graph = *pattern->job->graph;
    job->graph->region = own;
    job->shared = pattern->job->shared;
    job->owner = pattern->job->owner;
    job->names_nodes = pattern->job->names_nodes;
    job->parameters = pattern->job->parameters;
    if (job->parameters.deadline_ns)
        job->parameters.deadline_ns += source->arrived_ns - pattern->arrived_ns;
}

/* Each takes its reference even if an earlier one is amiss, so that destroying the job is enough.
 */
static bool take_stored(const Template *template, const RunSource *source, Job *job) {
    StoredTensor **pinned = REGION_NEW(&job->graph->region, StoredTensor *, template->stored_count);
    if (!pinned || store_pin(source->store, job->owner, template->stored_names,
                             template->stored_count, pinned, &job->error) != STATUS_OK)
        return false;
    bool is_unchanged = true;
    for (int i = 0; i < job->graph->input_count; i++) {
        if (template->inputs[i].from != FROM_STORE)
            continue;
        const Value *value = job->graph->inputs[i];
        const StoredInfo *info = stored_info(job->inputs[i].stored = *pinned++);
        is_unchanged &= info->dtype == value->dtype && shape_equal(&info->shape, &value->shape);
    }
    return is_unchanged;
}

static bool take_others(const Template *template, const RunSource *source, Job *job) {
    for (int i = 0; i < job->graph->input_count; i++) {
        const TemplateInput *noted = &template->inputs[i];
        JobInput *input = &job->inputs[i];
        if (noted->from == FROM_MODEL)
            input->stored = stored_retain(noted->constant);
        if (noted->from != FROM_JSON && noted->from != FROM_BODY)
            continue;
        input->tensor = tensor_retain(&template->pattern->job->inputs[i].tensor);
        if (noted->from == FROM_JSON)
            continue;
        input->tensor.data = (void *)(source->body + noted->offset);
        if (tensor_check(&input->tensor, &job->error) != STATUS_OK)
            return false;
    }
    return true;
}

static bool fill_ports(const Template *template, const RunSource *source, Job *job) {
    if (job_allocate_ports(job, &job->error) != STATUS_OK)
        return false;
    for (int i = 0; i < job->graph->output_count; i++)
        job->outputs[i] = template->pattern->job->outputs[i];
    return (template->stored_count == 0 || take_stored(template, source, job)) &&
           take_others(template, source, job);
}

RunRequest *template_fill(Template *template, const RunSource *source) {
    Job *job = job_create();
    if (!job)
        return NULL;
    copy_settings(template->pattern, source, job);
    RunRequest *request = region_copy(&job->graph->region, template->pattern, sizeof *request);
    if (!request || !fill_ports(template, source, job)) {
        job_destroy(job);
        return NULL;
    }
    template->references++;
    request->template = template;
    request->job = job;
    request->model = source->model ? model_retain(source->model) : NULL;
    request->instance = NULL;
    request->arrived_ns = source->arrived_ns;
    request->received_ns = source->received_ns;
    return request;
}
