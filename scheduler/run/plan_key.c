#include "scheduler/run/plan_key.h"

#include <string.h>
#include <xxhash.h>

#include "scheduler/run/job_state.h"

/* Seven bits a byte, since most numbers here are small. */
static void put(Text *key, int64_t number) {
    enum { LONGEST = 10 };
    char *at = text_reserve(key, LONGEST);
    if (!at)
        return;
    uint64_t bits = (uint64_t)number;
    for (; bits >= 0x80; bits >>= 7)
        *at++ = (char)(bits | 0x80);
    *at++ = (char)bits;
    key->length = (size_t)(at - key->data);
}

/* For static things, whose address is their identity. */
static void put_address(Text *key, const void *address) {
    put(key, (int64_t)(intptr_t)address);
}

static void put_string(Text *key, const char *string) {
    text_append(key, string, strlen(string) + 1);
}

static void put_text(Text *key, const Text *text) {
    put(key, (int64_t)text->length);
    text_append(key, text_string(text), text->length);
    key->failed |= text->failed;
}

static void put_values(Text *key, const Value *const *values, int count) {
    put(key, count);
    for (int i = 0; i < count; i++)
        put(key, values[i] ? values[i]->id + 1 : 0);
}

static void put_options(Text *key, const PlanOptions *options) {
    put(key, options->precision);
    put(key, options->autotune);
    put(key, options->strict);
    put(key, options->deterministic);
    put(key, options->fusion);
    put(key, (int64_t)options->workspace_limit);
}

static void put_type(Text *key, const Value *value) {
    put(key, value->kind);
    put(key, value->dtype);
    put(key, value->shape.rank);
    for (int axis = 0; axis < value->shape.rank; axis++)
        put(key, value->shape.dims[axis]);
}

static void put_attribute(Text *key, const Attribute *attribute) {
    put(key, attribute->given);
    if (!attribute->given)
        return;
    put(key, attribute->integer);
    text_append(key, &attribute->real, sizeof attribute->real);
    put_address(key, attribute->choice);
    put(key, attribute->count);
    for (int i = 0; i < attribute->count; i++)
        put(key, attribute->integers[i]);
}

static void put_node(Text *key, const Node *node) {
    put_address(key, node->op);
    put_address(key, node->algorithm);
    put(key, node->spatial_rank);
    put(key, node->origin_count > 0 ? node->origins[0].index : -1);
    double range = node_range(node);
    put(key, range > 0);
    if (range > 0)
        text_append(key, &range, sizeof range);
    put_values(key, node->inputs, node->input_count);
    put_values(key, node->outputs, node->output_count);
    for (int i = 0, count = op_attribute_count(node->op); i < count; i++)
        put_attribute(key, &node->attributes[i]);
}

static void put_inputs(Text *key, const Job *job, const bool *deciding) {
    const Graph *graph = job->graph;
    for (int i = 0; i < graph->input_count; i++) {
        const Value *input = graph->inputs[i];
        /* With the name, two layers of one shape do not take turns at one captured graph. */
        if (input->kind == VALUE_STORED)
            put(key, job->inputs[i].stored != NULL);
        if (input->kind == VALUE_STORED && job->inputs[i].stored) {
            put_string(key, stored_info(job->inputs[i].stored)->name);
            put(key, stored_info(job->inputs[i].stored)->persistent);
        }
        put(key, deciding[input->id]);
        if (deciding[input->id])
            text_append(key, job->state->data[i], value_bytes(input));
    }
}

static void put_constants(Text *key, const Graph *graph) {
    for (int id = 0; id < graph->value_count; id++) {
        const Value *value = graph->values[id];
        if (value->kind != VALUE_CONSTANT)
            continue;
        put(key, id + 1);
        put_type(key, value);
        text_append(key, value->constant, value_bytes(value));
    }
    put(key, 0);
}

void plan_key_add_graph(Text *key, const Graph *graph) {
    put_values(key, graph->inputs, graph->input_count);
    for (int i = 0; i < graph->input_count; i++)
        put_type(key, graph->inputs[i]);
    put(key, graph->node_count);
    for (int i = 0; i < graph->node_count; i++)
        put_node(key, graph->nodes[i]);
    put_values(key, graph->outputs, graph->output_count);
    put_constants(key, graph);
}

static void put_graph(Text *key, const Job *job) {
    const SharedGraph *shared = job->shared;
    put(key, shared && shared->is_models);
    if (!shared)
        plan_key_add_graph(key, job->graph);
    else if (shared->is_models)
        put_text(key, &shared->identity);
    else
        text_append(key, shared->identity.data, shared->identity.length);
}

Status plan_key_write(Job *job, const bool *deciding, Error *error) {
    const Graph *graph = job->graph;
    JobState *state = job->state;
    Text *key = &state->key;
    put_string(key, job->owner);
    put_options(key, &job->parameters.plan);
    put_text(key, &job->models);
    put_graph(key, job);
    put_inputs(key, job, deciding);
    put(key, state->stores);
    put(key, job->is_step);
    text_append(key, state->kept, (size_t)graph->output_count * sizeof(bool));
    if (key->failed)
        return FAIL_NO_MEMORY(error);
    state->hash = XXH3_64bits(key->data, key->length);
    return STATUS_OK;
}
