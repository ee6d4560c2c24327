/* A model keeps its latest instances, the most recently used first. */
#include "api/models/instance.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/run/plan_key.h"

enum { KEPT_VALUES = 100000, FEWEST_KEPT = 4 };

static void write_identity(Text *text, const Model *model, const InstanceForm *form) {
    text_append(text, &model->serial, sizeof model->serial);
    plan_key_add_graph(text, form->inputs);
    for (int i = 0; i < model->graph->input_count; i++)
        text_append(text, &form->bound[i]->id, sizeof(int));
    for (int i = 0; i < form->output_count; i++)
        text_append(text, &form->outputs[i]->id, sizeof(int));
}

static bool copy_inputs(const Graph *from, Graph *graph) {
    for (int i = 0; i < from->input_count; i++) {
        const Value *old = from->inputs[i];
        Value *value = graph_add_value(graph, old->name, old->kind);
        if (!value || !graph_add_input(graph, value))
            return false;
        value->dtype = old->dtype;
        value->shape = old->shape;
    }
    return true;
}

static Status build(Instance *instance, const Model *model, const InstanceForm *form,
                    Error *error) {
    Graph *graph = instance->graph = graph_create();
    if (!graph || !copy_inputs(form->inputs, graph))
        return FAIL_NO_MEMORY(error);
    const Value **mapped =
        REGION_NEW(&graph->region, const Value *, (size_t)model->graph->value_count);
    if (!mapped)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < model->graph->input_count; i++)
        mapped[model->graph->inputs[i]->id] = graph->values[form->bound[i]->id];
    TRY(model_copy_nodes(model, graph, 0, mapped, error));
    for (int i = 0; i < form->output_count; i++)
        if (!graph_add_output(graph, mapped[form->outputs[i]->id]))
            return FAIL_NO_MEMORY(error);
    return job_study_graph(graph, &instance->shared, error);
}

/* Under the model's lock. What was at `place` is overwritten. */
static void put_first(Model *model, int place, Instance *instance) {
    memmove((void *)&model->instances[1], (void *)model->instances, (size_t)place * sizeof(void *));
    model->instances[0] = instance;
    instance->references++;
}

static Instance *find(Model *model, const Text *identity) {
    Instance *found = NULL;
    pthread_mutex_lock(&model->lock);
    for (int i = 0; !found && i < MODEL_MAX_INSTANCES && model->instances[i]; i++) {
        const Text *other = &model->instances[i]->shared.identity;
        if (other->length == identity->length &&
            memcmp(other->data, identity->data, identity->length) == 0) {
            found = model->instances[i];
            put_first(model, i, found);
        }
    }
    pthread_mutex_unlock(&model->lock);
    return found;
}

static void keep(Model *model, Instance *instance) {
    int64_t room = max_i64(FEWEST_KEPT, KEPT_VALUES / (model->graph->value_count + 1));
    int last = (int)min_i64(room, MODEL_MAX_INSTANCES) - 1;
    pthread_mutex_lock(&model->lock);
    Instance *oldest = model->instances[last];
    put_first(model, last, instance);
    pthread_mutex_unlock(&model->lock);
    instance_release(oldest);
}

Status instance_acquire(Model *model, const InstanceForm *form, Instance **instance, Error *error) {
    Text identity = {0};
    write_identity(&identity, model, form);
    *instance = identity.failed ? NULL : find(model, &identity);
    Instance *made = *instance || identity.failed ? NULL : calloc(1, sizeof *made);
    if (!made) {
        text_destroy(&identity);
        return *instance ? STATUS_OK : FAIL_NO_MEMORY(error);
    }
    atomic_init(&made->references, 1);
    made->shared = (SharedGraph){identity, .is_models = true};
    Status status = build(made, model, form, error);
    if (status != STATUS_OK) {
        instance_release(made);
        return status;
    }
    keep(model, made);
    *instance = made;
    return STATUS_OK;
}

void instance_release(Instance *instance) {
    if (!instance || --instance->references > 0)
        return;
    graph_destroy(instance->graph);
    text_destroy(&instance->shared.identity);
    free(instance);
}

void instance_lend(const Instance *instance, Job *job) {
    Graph *graph = job->graph;
    graph->inputs = instance->graph->inputs;
    graph->values = instance->graph->values;
    graph->value_count = instance->graph->value_count;
    graph->nodes = instance->graph->nodes;
    graph->node_count = instance->graph->node_count;
    job->shared = &instance->shared;
}
