/* Common subexpressions. A gradient rule builds afresh whatever forward work it needs, so here
 * equal nodes become one, which has the outputs of them all. There only nodes that come from the
 * same node of the request merge, which keeps the report true. */
#include <string.h>

#include "scheduler/passes/passes.h"

/* Larger constants are equal only to themselves. */
enum { MOST_COMPARED_BYTES = 256 };

typedef struct Sharing {
    bool across_origins;
    Region scratch;
    const Value **same; /* by value id: the value that stands for it, or NULL for itself */
    Node **merged;      /* by node id: a copy with the outputs of its equals; NULL for those */
    Node **table;       /* the merged nodes, by hash */
    size_t mask;
} Sharing;

static const Value *standing_for(const Sharing *sharing, const Value *value) {
    return value && sharing->same[value->id] ? sharing->same[value->id] : value;
}

static bool is_small_constant(const Value *value) {
    return value && value->kind == VALUE_CONSTANT && value_bytes(value) <= MOST_COMPARED_BYTES;
}

/* FNV-1a. */
static uint64_t mix(uint64_t hash, const void *bytes, size_t length) {
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001B3U;
    return hash;
}

/* Nodes merge only within one class. Two that may draw random numbers never do across origins. */
static int class_of(const Sharing *sharing, const Node *node) {
    if (sharing->across_origins)
        return node->op->evaluate || node->op->flags & OP_RANDOM ? node->id : -1;
    return node->origin_count == 1 ? node->origins[0].index : -1;
}

static uint64_t hash_node(const Sharing *sharing, const Node *node) {
    uint64_t hash = mix((uint64_t)class_of(sharing, node), node->op->name, strlen(node->op->name));
    for (int i = 0; i < op_attribute_count(node->op); i++) {
        const Attribute *attribute = &node->attributes[i];
        hash = mix(hash, &attribute->integer, sizeof attribute->integer);
        hash = mix(hash, &attribute->real, sizeof attribute->real);
        hash = mix(hash, attribute->integers, (size_t)attribute->count * sizeof(int64_t));
    }
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = standing_for(sharing, node->inputs[i]);
        if (is_small_constant(input))
            hash = mix(hash, input->constant, value_bytes(input));
        else if (input)
            hash = mix(hash, &input->id, sizeof input->id);
    }
    return hash ^ hash >> 32;
}

static bool bytes_equal(const void *a, const void *b, size_t length) {
    return length == 0 || memcmp(a, b, length) == 0;
}

static bool types_equal(const Value *a, const Value *b) {
    return a->dtype == b->dtype && shape_equal(&a->shape, &b->shape);
}

static bool values_equal(const Value *a, const Value *b) {
    return a == b || (is_small_constant(a) && is_small_constant(b) && types_equal(a, b) &&
                      bytes_equal(a->constant, b->constant, value_bytes(a)));
}

static bool attributes_equal(const Attribute *a, const Attribute *b) {
    return a->integer == b->integer && a->real == b->real && a->choice == b->choice &&
           a->count == b->count &&
           bytes_equal(a->integers, b->integers, (size_t)a->count * sizeof(int64_t));
}

static bool nodes_equal(const Sharing *sharing, const Node *a, const Node *b) {
    bool equal = a->op == b->op && class_of(sharing, a) == class_of(sharing, b) &&
                 a->algorithm == b->algorithm && a->input_count == b->input_count &&
                 a->output_count == b->output_count && a->payload_bytes == b->payload_bytes &&
                 bytes_equal(a->payload, b->payload, a->payload_bytes);
    for (int i = 0; equal && i < a->input_count; i++)
        equal =
            values_equal(standing_for(sharing, a->inputs[i]), standing_for(sharing, b->inputs[i]));
    for (int i = 0; equal && i < op_attribute_count(a->op); i++)
        equal = attributes_equal(&a->attributes[i], &b->attributes[i]) &&
                (!sharing->across_origins || a->attributes[i].given == b->attributes[i].given);
    for (int i = 0; equal && i < a->output_count; i++)
        equal = !a->outputs[i] || !b->outputs[i] || types_equal(a->outputs[i], b->outputs[i]);
    return equal;
}

/* Merges the node into an earlier equal, or enters it. False when memory is short. */
static bool enter(Sharing *sharing, const Node *node) {
    size_t slot = hash_node(sharing, node) & sharing->mask;
    while (sharing->table[slot] && !nodes_equal(sharing, sharing->table[slot], node))
        slot = (slot + 1) & sharing->mask;
    Node *first = sharing->table[slot];
    if (!first) {
        first = region_copy(&sharing->scratch, node, sizeof *node);
        if (!first)
            return false;
        first->outputs = REGION_NEW(&sharing->scratch, const Value *, node->output_count);
        if (!first->outputs)
            return false;
        sharing->table[slot] = sharing->merged[node->id] = first;
    }
    for (int i = 0; i < node->output_count; i++) {
        if (!first->outputs[i])
            first->outputs[i] = node->outputs[i];
        else if (node->outputs[i])
            sharing->same[node->outputs[i]->id] = first->outputs[i];
    }
    return true;
}

static bool find_equals(Sharing *sharing, const Graph *graph) {
    size_t slots = 2;
    while (slots < 2 * (size_t)graph->node_count)
        slots *= 2;
    sharing->mask = slots - 1;
    sharing->same = REGION_NEW(&sharing->scratch, const Value *, graph->value_count);
    sharing->merged = REGION_NEW(&sharing->scratch, Node *, graph->node_count);
    sharing->table = REGION_NEW(&sharing->scratch, Node *, slots);
    bool fine = sharing->same && sharing->merged && sharing->table;
    for (int i = 0; fine && i < graph->node_count; i++)
        fine = enter(sharing, graph->nodes[i]);
    return fine;
}

static void carry_over(Rewrite *rewrite, const Sharing *sharing, const Node *node) {
    if (sharing->merged[node->id]) {
        rewrite_node(rewrite, sharing->merged[node->id], NULL, NULL);
        return;
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            rewrite->mapped[node->outputs[i]->id] =
                rewrite_value(rewrite, standing_for(sharing, node->outputs[i]));
}

static Status share(const Graph *graph, bool across_origins, const Target *target, Graph **result,
                    Error *error) {
    Sharing sharing = {across_origins};
    if (!find_equals(&sharing, graph)) {
        region_destroy(&sharing.scratch);
        return FAIL_NO_MEMORY(error);
    }
    Rewrite rewrite;
    rewrite_begin(&rewrite, graph, target->device, &target->options, error);
    for (int i = 0; i < graph->node_count && rewrite.builder.status == STATUS_OK; i++)
        carry_over(&rewrite, &sharing, graph->nodes[i]);
    region_destroy(&sharing.scratch);
    return rewrite_finish(&rewrite, result);
}

Status pass_share(const Graph *graph, const Target *target, Graph **result, Error *error) {
    return share(graph, false, target, result, error);
}

Status pass_merge_equals(const Graph *graph, const Target *target, Graph **result, Error *error) {
    return share(graph, true, target, result, error);
}
