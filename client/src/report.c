/* Reads the report of a reply. What is missing or unknown is passed over, so that clients and
 * servers of different versions get along. */
#include "client/src/report.h"

static const char *text_of(const json_t *value) {
    return json_is_string(value) ? json_string_value(value) : "";
}

static const char *read_text(const json_t *object, const char *key) {
    return text_of(json_object_get(object, key));
}

static json_int_t read_integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static double read_time(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : -1;
}

static bool read_strings(const json_t *object, const char *key, Arena *arena, tp_strings *strings) {
    const json_t *list = json_object_get(object, key);
    size_t count = json_array_size(list);
    const char **items = arena_allocate(arena, count, sizeof *items);
    for (size_t i = 0; items && i < count; i++)
        items[i] = text_of(json_array_get(list, i));
    *strings = (tp_strings){count, items};
    return items != NULL;
}

static const tp_step *const *read_steps(const json_t *list, Arena *arena) {
    size_t count = json_array_size(list);
    const tp_step **pointers = arena_allocate(arena, count, sizeof *pointers);
    tp_step *steps = arena_allocate(arena, count, sizeof *steps);
    if (!pointers || !steps)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *json = json_array_get(list, i);
        steps[i] = (tp_step){
            .algorithm = read_text(json, "algorithm"),
            .provider = read_text(json, "provider"),
            .precision = read_text(json, "precision"),
            .chosen_by = read_text(json, "chosen_by"),
            .count = json_object_get(json, "count") ? (int)read_integer(json, "count") : 1,
            .time_us = read_time(json, "time_us"),
        };
        if (!read_strings(json, "ops", arena, &steps[i].ops))
            return NULL;
        pointers[i] = &steps[i];
    }
    return pointers;
}

const tp_report *report_read(const json_t *json, Arena *arena) {
    tp_report *report = arena_allocate(arena, 1, sizeof *report);
    if (!report)
        return NULL;
    const json_t *timing = json_object_get(json, "timing_us");
    const json_t *precision = json_object_get(json, "precision");
    const json_t *algorithms = json_object_get(json, "algorithms");
    const json_t *steps = json_object_get(json, "steps");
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
        .algorithm_count = json_array_size(algorithms),
        .algorithms = read_steps(algorithms, arena),
        .step_count = steps ? json_array_size(steps) : (size_t)read_integer(json, "step_count"),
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
