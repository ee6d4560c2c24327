/* Grows a group greedily: back through the nodes that it reads, the latest first, and then forward
 * through those that read its members. Each step is tried on a copy and kept if it is valid. */
#include "scheduler/passes/fuse_group.h"

#include <limits.h>
#include <string.h>

#include "kernels/core/util.h"

/* Bounds the work on a value with very many readers. */
enum { MAX_FORWARD_TRIES = 32 };

typedef struct Growth {
    Fusion *fusion;
    const Node *root;
    Terms *terms;
    int place;
    Terms trial;
} Growth;

static bool is_member(const Growth *growth, const Node *node) {
    return growth->fusion->groups[node->id] == growth->root->id;
}

bool fuse_awaits_group(const Fusion *fusion, const Node *node) {
    Role role = fusion->roles[node->id];
    return fusion->groups[node->id] == NO_GROUP &&
           (role == ROLE_ELEMENTWISE || role == ROLE_REDUCE);
}

static int origin_of(const Node *node) {
    return node->origin_count > 0 ? origin_rank(&node->origins[0]) : -1;
}

static bool may_join(const Growth *growth, const Node *node) {
    const Fusion *fusion = growth->fusion;
    return node && fusion->groups[node->id] == NO_GROUP && fusion->roles[node->id] != ROLE_OTHER &&
           (fusion->across_origins || origin_of(node) == origin_of(growth->root));
}

/* The earliest place at which a value is needed outside the group; INT_MAX if it never is. */
static int first_outside_use(const Growth *growth, const Value *value) {
    const Fusion *fusion = growth->fusion;
    bool wanted = fusion->returned[value->id] || value->producer == growth->root;
    int first = wanted ? fusion->graph->node_count : INT_MAX;
    for (int r = fusion->first_reader[value->id]; r < fusion->first_reader[value->id + 1]; r++) {
        const Node *reader = fusion->readers[r];
        if (!is_member(growth, reader) && fusion->places[reader->id] < first)
            first = fusion->places[reader->id];
    }
    return first;
}

static bool can_store(Growth *growth, int index) {
    const Term *term = &growth->trial.list[index];
    bool claim = growth->fusion->follows_reduction[term->value->producer->id];
    return term->role != ROLE_MOVE && (terms_fills_domain(&growth->trial, index) ||
                                       terms_one_per_row(&growth->trial, index, claim));
}

/* The latest place of a member that lies between the two, or -1. */
static int place_between(const Terms *terms, int after, int before) {
    int place = -1;
    for (int t = 0; t < terms->count; t++) {
        const Term *term = &terms->list[t];
        int id = term->role == ROLE_OTHER ? -1 : term->value->producer->id;
        if (id > after && id < before && id > place)
            place = id;
    }
    return place;
}

/* Marks the trial's stores, and returns its place; -1 if it cannot be one kernel. */
static int check_trial(Growth *growth) {
    Terms *trial = &growth->trial;
    int instructions = 0, loads = 0, stores = 0;
    int after = -1, before = INT_MAX;
    for (int t = 0; t < trial->count; t++) {
        Term *term = &trial->list[t];
        const Node *producer = term->value->producer;
        instructions += fuse_instruction_bound(term);
        if (term->role == ROLE_OTHER) {
            if (producer && is_member(growth, producer))
                return -1; /* a member's value, wanted in a second layout */
            loads += !term_is_constant(term);
            if (producer)
                after = (int)max_i64(after, growth->fusion->places[producer->id]);
            continue;
        }
        int use = first_outside_use(growth, term->value);
        term->stored = use != INT_MAX;
        if (term->stored && !can_store(growth, t))
            return -1;
        stores += term->stored;
        before = (int)min_i64(before, use);
    }
    if (instructions > PROGRAM_MAX_INSTRUCTIONS || loads > PROGRAM_MAX_LOADS ||
        stores > PROGRAM_MAX_STORES)
        return -1;
    return place_between(trial, after, before);
}

static void set_groups(Fusion *fusion, const Terms *terms, int group) {
    for (int t = 0; t < terms->count; t++)
        if (terms->list[t].role != ROLE_OTHER)
            fusion->groups[terms->list[t].value->producer->id] = group;
}

/* Keeps the trial if it was built and is valid, and else forgets it. */
static bool settle_trial(Growth *growth, bool built) {
    set_groups(growth->fusion, &growth->trial, growth->root->id);
    int place = built ? check_trial(growth) : -1;
    if (place < 0) {
        set_groups(growth->fusion, &growth->trial, NO_GROUP);
        set_groups(growth->fusion, growth->terms, growth->root->id);
        return false;
    }
    terms_copy(growth->terms, &growth->trial);
    growth->place = place;
    return true;
}

static bool try_producer(Growth *growth, int index) {
    growth->terms->list[index].tried = true;
    terms_copy(&growth->trial, growth->terms);
    return settle_trial(growth, terms_compute(&growth->trial, index, growth->fusion->sources));
}

/* Taking the latest first means that a node's readers have had their turn before it. */
static void grow_backward(Growth *growth) {
    for (;;) {
        const Term *list = growth->terms->list;
        int latest = -1;
        for (int t = 0; t < growth->terms->count; t++) {
            const Node *producer = list[t].value->producer;
            if (!list[t].tried && may_join(growth, producer) &&
                (latest < 0 || producer->id > list[latest].value->producer->id))
                latest = t;
        }
        if (latest < 0)
            return;
        try_producer(growth, latest);
    }
}

/* A member that reduces a value laid out like term `input` over the same axes as `reader`; or -1.
 */
static int find_sibling(const Terms *terms, const Node *reader, int input) {
    for (int t = 0; t < terms->count; t++) {
        const Term *term = &terms->list[t];
        if (term->role == ROLE_REDUCE && term->operand_count == 1 &&
            shape_equal(&term->value->shape, &reader->outputs[0]->shape) &&
            shape_equal(&term->value->producer->inputs[0]->shape, &reader->inputs[0]->shape) &&
            memcmp(terms->list[term->operands[0]].strides, terms->list[input].strides,
                   sizeof term->strides) == 0)
            return t;
    }
    return -1;
}

/* Adds a reader of term `input` to the trial: an elementwise op, or a member's sibling. */
static bool add_reader(Growth *growth, const Node *reader, int input) {
    Terms *trial = &growth->trial;
    const Value *result = reader->outputs[0];
    bool reduces = growth->fusion->roles[reader->id] == ROLE_REDUCE;
    int model = reduces ? find_sibling(trial, reader, input) : input;
    if (model < 0 || !may_join(growth, reader) ||
        shape_count(&result->shape) != shape_count(&trial->list[model].value->shape))
        return false;

    /* Another new member may have wanted this value already. */
    int index = 0;
    while (index < trial->count && trial->list[index].value != result)
        index++;
    if (index == trial->count && terms_add_like(trial, result, model) < 0)
        return false;
    growth->fusion->groups[reader->id] = growth->root->id;
    return terms_compute(trial, index, growth->fusion->sources);
}

/* Adds the waiting readers of every member that is new in the trial. A reader joins with all that
 * follows it or not at all: taking only the start of a chain would store a value for nothing. */
static bool add_followers(Growth *growth) {
    const Fusion *fusion = growth->fusion;
    for (int t = 0; t < growth->trial.count; t++) {
        Term *term = &growth->trial.list[t];
        if (term->role == ROLE_OTHER || term->tried)
            continue;
        term->tried = true;
        int id = term->value->id;
        for (int r = fusion->first_reader[id]; r < fusion->first_reader[id + 1]; r++) {
            const Node *reader = fusion->readers[r];
            if (fuse_awaits_group(fusion, reader) && !add_reader(growth, reader, t))
                return false;
        }
        t = -1; /* an earlier term may have become a member */
    }
    return true;
}

/* Of the readers of a value that is loaded, only a sibling is worth taking: it saves a pass. */
static bool is_worth_trying(const Growth *growth, const Node *reader, int input) {
    if (!fuse_awaits_group(growth->fusion, reader))
        return false;
    return growth->terms->list[input].role != ROLE_OTHER ||
           (growth->fusion->roles[reader->id] == ROLE_REDUCE &&
            find_sibling(growth->terms, reader, input) >= 0);
}

static void grow_forward(Growth *growth) {
    const Fusion *fusion = growth->fusion;
    int tries = 0;
    for (int t = 0; t < growth->terms->count; t++) {
        int id = growth->terms->list[t].value->id;
        int end = fusion->first_reader[id + 1];
        if (growth->terms->list[t].role == ROLE_OTHER)
            end = (int)min_i64(end, fusion->first_reader[id] + MAX_FORWARD_TRIES);
        for (int r = fusion->first_reader[id]; r < end; r++) {
            const Node *reader = fusion->readers[r];
            if (!is_worth_trying(growth, reader, t))
                continue;
            if (tries++ == MAX_FORWARD_TRIES)
                return;
            terms_copy(&growth->trial, growth->terms);
            if (settle_trial(growth, add_reader(growth, reader, t) && add_followers(growth)))
                grow_backward(growth);
        }
    }
}

bool fuse_grow_group(Fusion *fusion, const Node *root, Terms *terms) {
    Growth growth = {.fusion = fusion, .root = root, .terms = terms, .place = root->id};
    terms_begin(terms, root->outputs[0]);
    if (shape_count(&root->outputs[0]->shape) == 0) { /* it never runs, so it reads nothing */
        terms->list[0].role = fusion->roles[root->id];
        terms->list[0].stored = true;
        set_groups(fusion, terms, root->id);
        return true;
    }
    if (!try_producer(&growth, 0))
        return false;
    grow_backward(&growth);
    grow_forward(&growth);
    for (int t = 0; t < terms->count; t++)
        if (terms->list[t].role != ROLE_OTHER)
            fusion->places[terms->list[t].value->producer->id] = growth.place;
    return true;
}
