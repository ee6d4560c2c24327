/* The member `train` of a node that calls a model, and the weights that it chooses. */
#include <math.h>
#include <string.h>

#include "api/formats/onnx.h"
#include "api/run/training.h"
#include "kernels/ops/loss/optimisers.h"
#include "scheduler/passes/passes.h"

enum { MOST_PATTERNS = 64, MOST_PATTERN_BYTES = 256, BATCH_NORM_MEAN = 3 };

static Status check_patterns(const json_t *patterns, const char *name, Error *error) {
    size_t count = patterns ? field_list_size(patterns) : 0;
    bool fine = count <= MOST_PATTERNS;
    for (size_t i = 0; fine && i < count; i++) {
        size_t length = json_string_length(field_list_at(patterns, i));
        fine = length > 0 && length <= MOST_PATTERN_BYTES;
    }
    return fine ? STATUS_OK
                : FIELD_WRONG(patterns, name,
                              "up to 64 names of weights, of up to 256 bytes, in which * stands "
                              "for any text",
                              error);
}

static Status read_optimiser(const json_t *name, const Op **op, Error *error) {
    int unused;
    if (!json_is_string(name) ||
        op_find(json_string_value(name), op, &unused, error) != STATUS_OK ||
        optimisers_state_count(*op) == 0)
        return FIELD_WRONG(name, "op", "\"Adam\", \"Adagrad\" or \"Momentum\"", error);
    return STATUS_OK;
}

Status training_read(json_t *train, Recipe *recipe, Error *error) {
    enum { OP, RATE, ATTRIBUTES, ONLY, FREEZE, PERSIST, MEMBER_COUNT };
    static const Member MEMBERS[MEMBER_COUNT] = {{"op"},   {"rate", "lr"}, {"attributes"},
                                                 {"only"}, {"freeze"},     {"persist"}};
    json_t *members[MEMBER_COUNT];
    TRY(field_members(train, "`train`", MEMBERS, MEMBER_COUNT, members, error));
    *recipe = (Recipe){NULL, members[ATTRIBUTES], members[RATE], members[ONLY], members[FREEZE]};
    TRY(read_optimiser(members[OP], &recipe->optimiser, error));
    double rate = json_is_number(recipe->rate) ? json_number_value(recipe->rate) : -1;
    if (!json_is_string(recipe->rate) && !(rate >= 0 && rate < 1e30))
        return FIELD_WRONG(recipe->rate, "rate",
                           "a learning rate like 0.001, or the name of a value that holds one",
                           error);
    TRY(check_patterns(recipe->only, "only", error));
    TRY(check_patterns(recipe->freeze, "freeze", error));
    return field_flag(members[PERSIST], "persist", &recipe->persist, error);
}

/* After a mismatch only the latest star takes more, so the time is at most the lengths' product. */
static bool matches(const char *pattern, const char *name) {
    const char *after_star = NULL, *resumed = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resumed = name;
        } else if (*pattern == *name) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++resumed;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

/* A bit for each pattern that the name matches. */
static uint64_t match_all(const json_t *patterns, const char *name) {
    uint64_t bits = 0;
    for (size_t i = 0; patterns && i < field_list_size(patterns); i++)
        bits |= (uint64_t)matches(json_string_value(field_list_at(patterns, i)), name) << i;
    return bits;
}

static Status check_all_matched(const json_t *patterns, const char *field, uint64_t matched,
                                Error *error) {
    for (size_t i = 0; patterns && i < field_list_size(patterns); i++)
        if (!(matched >> i & 1))
            return INVALID(error, field,
                           "\"%.80s\" matches no weight that can be trained; GET the model to see "
                           "its `weights`",
                           json_string_value(field_list_at(patterns, i)));
    return STATUS_OK;
}

bool training_find_statistics(const Node *node, const Value *statistics[2]) {
    if (strcmp(node->op->name, "BatchNormalization") != 0)
        return false;
    for (int i = 0; i < 2; i++) {
        const Value *value = node->inputs[BATCH_NORM_MEAN + i];
        if (!value)
            return false;
        /* An exporter keeps one of several equal tensors. */
        bool is_copy = value->producer && strcmp(value->producer->op->name, "Identity") == 0;
        statistics[i] = is_copy && value->producer->inputs[0] ? value->producer->inputs[0] : value;
    }
    return true;
}

/* Marks the values that no gradient may change, and gives running statistics their role. */
static void mark_others(const Graph *graph, bool *others, Role *roles) {
    pass_mark_deciding(graph, others);
    for (int n = 0; n < graph->node_count; n++) {
        const Value *statistics[2];
        if (!training_find_statistics(graph->nodes[n], statistics))
            continue;
        for (int i = 0; i < 2; i++) {
            others[statistics[i]->id] = true;
            if (node_int(graph->nodes[n], "training_mode"))
                roles[statistics[i]->id] = ROLE_RUNNING;
        }
    }
}

/* Exporters also make initialisers of plain numbers, such as an epsilon. */
static bool can_learn(const OnnxInitializer *weight) {
    return dtype_in(weight->type.dtype, TYPE(FP32) | TYPE(FP64)) && weight->type.shape.rank > 0 &&
           shape_count(&weight->type.shape) > 0 &&
           strnlen(weight->name, STORE_MAX_NAME_BYTES) < STORE_MAX_NAME_BYTES;
}

Status training_choose(const Recipe *recipe, const Model *model, Region *scratch, Role *roles,
                       Error *error) {
    bool *others = REGION_NEW(scratch, bool, (size_t)model->graph->value_count);
    if (!others)
        return FAIL_NO_MEMORY(error);
    mark_others(model->graph, others, roles);
    uint64_t all_only = 0, all_frozen = 0;
    for (int i = 0; i < model->onnx->initializer_count; i++) {
        const OnnxInitializer *weight = &model->onnx->initializers[i];
        if (!can_learn(weight) || others[weight->value->id])
            continue;
        uint64_t only = match_all(recipe->only, weight->name);
        uint64_t frozen = match_all(recipe->freeze, weight->name);
        if ((only || !recipe->only) && !frozen)
            roles[weight->value->id] = ROLE_LEARNT;
        all_only |= only;
        all_frozen |= frozen;
    }
    TRY(check_all_matched(recipe->only, "only", all_only, error));
    return check_all_matched(recipe->freeze, "freeze", all_frozen, error);
}
