/* Reads the report of a reply. What is missing or unknown is passed over, so that clients and
 * servers of different versions get along. */
#include "client/src/report.h"

static const char *read_text(const Value *object, const char *key) {
    return value_text(value_member(object, key), "");
}

static int64_t read_integer(const Value *object, const char *key) {
    return value_integer(value_member(object, key), 0);
}

static double read_time(const Value *object, const char *key) {
    return value_number(value_member(object, key), -1);
}

static bool read_strings(const Value *object, const char *key, Arena *arena, tp_strings *strings) {
    const Value *list = value_member(object, key);
    size_t count = value_count(list);
    const char **items = arena_allocate(arena, count, sizeof *items);
    size_t i = 0;
    for (const Value *item = value_first(list); items && item; item = item->next)
        items[i++] = value_text(item, "");
    *strings = (tp_strings){count, items};
    return items != NULL;
}

static const tp_step *const *read_steps(const Value *list, Arena *arena) {
    size_t count = value_count(list);
    const tp_step **pointers = arena_allocate(arena, count, sizeof *pointers);
    tp_step *steps = arena_allocate(arena, count, sizeof *steps);
    if (!pointers || !steps)
        return NULL;
    size_t i = 0;
    for (const Value *json = value_first(list); json; json = json->next, i++) {
        steps[i] = (tp_step){
            .algorithm = read_text(json, "algorithm"),
            .provider = read_text(json, "provider"),
            .precision = read_text(json, "precision"),
            .chosen_by = read_text(json, "chosen_by"),
            .count = (int)value_integer(value_member(json, "count"), 1),
            .time_us = read_time(json, "time_us"),
        };
        if (!read_strings(json, "ops", arena, &steps[i].ops))
            return NULL;
        pointers[i] = &steps[i];
    }
    return pointers;
}

const tp_report *report_read(const Value *json, Arena *arena) {
    tp_report *report = arena_allocate(arena, 1, sizeof *report);
    if (!report)
        return NULL;
    const Value *timing = value_member(json, "timing_us");
    const Value *precision = value_member(json, "precision");
    const Value *algorithms = value_member(json, "algorithms");
    const Value *steps = value_member(json, "steps");
    *report = (tp_report){
        .device = read_text(json, "device"),
        .receive_us = read_time(timing, "receive"),
        .decode_us = read_time(timing, "decode"),
        .queue_us = read_time(timing, "queue"),
        .prepare_us = read_time(timing, "prepare"),
        .upload_us = read_time(timing, "upload"),
        .compute_us = read_time(timing, "compute"),
        .download_us = read_time(timing, "download"),
        .total_us = read_time(timing, "total"),
        .precision_requested = read_text(precision, "requested"),
        .algorithm_count = value_count(algorithms),
        .algorithms = read_steps(algorithms, arena),
        .step_count = steps ? value_count(steps) : (size_t)read_integer(json, "step_count"),
        .steps = steps ? read_steps(steps, arena) : NULL,
        .batch_size = (int)read_integer(json, "batch_size"),
        .plan = read_text(json, "plan"),
        .cuda_graph = read_text(json, "cuda_graph"),
        .memory_bytes = (uint64_t)read_integer(json, "memory_bytes"),
    };
    bool whole = report->algorithms && (report->steps || !steps) &&
                 read_strings(precision, "compute", arena, &report->precision_compute) &&
                 read_strings(precision, "accumulate", arena, &report->precision_accumulate) &&
                 read_strings(json, "warnings", arena, &report->warnings);
    return whole ? report : NULL;
}
