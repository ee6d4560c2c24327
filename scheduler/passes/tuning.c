#include "scheduler/passes/tuning.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/core/disk_cache.h"
#include "kernels/core/util.h"
#include "kernels/core/version.h"

enum { FORMAT_VERSION = 1 }; /* of Measurement; it is part of the key */

#define SHELF "tuning"
#define DISK_LIMIT (32 * MIB)

static void describe_machine(Text *text, const Device *device) {
    text_printf(text, "%d %s %d %s", FORMAT_VERSION, TENSORPOST_VERSION, device->kind,
                device->model);
    Version versions[DEVICE_MAX_VERSIONS];
    for (int i = 0, count = device->backend->versions(device, versions); i < count; i++)
        text_printf(text, " %s %s", versions[i].name, versions[i].text);
}

static void describe_candidates(Text *text, const Problem *problem) {
    const Candidate *candidates[CANDIDATES_MAX];
    int count = candidate_list(problem->node->op, problem->device->kind, candidates);
    for (int i = 0; i < count; i++)
        text_printf(text, " %s %s %d", candidates[i]->algorithm, candidates[i]->provider,
                    candidates[i]->choices);
}

static void describe_values(Text *text, const Value *const *values, int count) {
    for (int i = 0; i < count; i++)
        text_printf(text, " %s%s", values[i] ? dtype_name(values[i]->dtype) : "-",
                    values[i] ? shape_text(&values[i]->shape).text : "");
}

static void describe_node(Text *text, const Node *node) {
    text_printf(text, " %s %s", node->op->name, node->algorithm ? node->algorithm : "auto");
    describe_values(text, node->inputs, node->input_count);
    describe_values(text, node->outputs, node->output_count);
    for (int i = 0; i < op_attribute_count(node->op); i++) {
        const Attribute *attribute = &node->attributes[i];
        text_printf(text, " %" PRId64 " %a %s %d ", attribute->integer, attribute->real,
                    attribute->choice ? attribute->choice : "-", attribute->count);
        text_append(text, attribute->integers, (size_t)attribute->count * sizeof(int64_t));
    }
    text_append(text, node->payload, node->payload_bytes);
}

bool tuning_same_problem(const Node *a, const Node *b) {
    if (a->op != b->op || a->input_count != b->input_count)
        return false;
    Text first = {0}, second = {0};
    describe_node(&first, a);
    describe_node(&second, b);
    bool same = !first.failed && !second.failed && first.length == second.length &&
                memcmp(first.data, second.data, first.length) == 0;
    text_destroy(&first);
    text_destroy(&second);
    return same;
}

static bool find_key(const Problem *problem, CacheKey *key) {
    if (!problem->device->cache_dir)
        return false;
    const PlanOptions *options = problem->options;
    Text text = {0};
    describe_machine(&text, problem->device);
    describe_candidates(&text, problem);
    text_printf(&text, " %d %d %zu", options->precision, options->strict, options->workspace_limit);
    describe_node(&text, problem->node);
    *key = disk_cache_key(text.data, text.length, 0);
    bool whole = !text.failed;
    text_destroy(&text);
    return whole;
}

bool tuning_recall(const Problem *problem, Tuning *tuning) {
    CacheKey key;
    Text record = {0};
    if (!find_key(problem, &key) ||
        !disk_cache_read(problem->device->cache_dir, SHELF, key, &record))
        return false;
    bool fits = record.length > 0 && record.length <= sizeof tuning->measurements &&
                record.length % sizeof(Measurement) == 0;
    tuning->count = fits ? (int)(record.length / sizeof(Measurement)) : 0;
    for (int i = 0; i < tuning->count; i++) {
        Measurement *measurement = &tuning->measurements[i];
        memcpy(measurement, record.data + i * sizeof *measurement, sizeof *measurement);
        measurement->algorithm[TUNING_NAME_BYTES - 1] = '\0';
        measurement->provider[TUNING_NAME_BYTES - 1] = '\0';
    }
    text_destroy(&record);
    return fits;
}

void tuning_remember(const Problem *problem, const Tuning *tuning) {
    CacheKey key;
    Text record = {(char *)tuning->measurements, (size_t)tuning->count * sizeof(Measurement)};
    if (find_key(problem, &key))
        disk_cache_write(problem->device->cache_dir, SHELF, key, &record, DISK_LIMIT);
}
