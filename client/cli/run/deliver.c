/* Writes each result to its place, and tells of it in words or in JSON. */
#include "client/cli/run/deliver.h"

#include <ctype.h>
#include <string.h>

#include "client/cli/files/element.h"
#include "client/cli/json.h"
#include "client/cli/run/ranking.h"
#include "client/cli/run/show.h"
#include "client/cli/terminal.h"

enum { LONGEST_STEM = 200 };

typedef struct Delivery {
    Tensors tensors;
    const char **files; /* where each has been written, or NULL */
    bool *is_claimed;   /* by a place that names it */
    json_t *made;       /* the paths made in folders */
} Delivery;

Tensors tensors_of(const tp_result *result) {
    Tensors tensors = {tp_result_count(result),
                       allocate(tp_result_count(result), sizeof(tp_tensor *))};
    for (size_t i = 0; i < tensors.count; i++)
        tensors.items[i] = tp_result_tensor(result, i);
    return tensors;
}

/* The server chose the name, so it becomes one plain word that cannot leave the folder or hide. */
static const char *path_in_folder(Delivery *delivery, const Place *place, const char *name) {
    char *stem = printed("%.*s", LONGEST_STEM, *name ? name : "_");
    for (char *at = stem; *at; at++) {
        bool is_plain = (unsigned char)*at < 0x80 && isalnum((unsigned char)*at);
        if (!is_plain && (at == stem || !strchr(".-", *at)))
            *at = '_';
    }
    const char *path = printed("%s%s.%s", place->path, stem, place->format->name);
    for (int copy = 2; json_object_get(delivery->made, path); copy++)
        path = printed("%s%s-%d.%s", place->path, stem, copy, place->format->name);
    json_object_set_new_nocheck(delivery->made, path, json_true());
    return path;
}

static void write_file(const Place *place, const char *path, Tensors tensors) {
    Sink sink = sink_open(path, path == place->path);
    place->format->write(&sink, tensors);
    sink_close(&sink);
}

static size_t index_of(const Delivery *delivery, const Place *place) {
    if (place->index >= 0 && (size_t)place->index < delivery->tensors.count)
        return (size_t)place->index;
    NameSearch search = {.typed = place->output};
    for (size_t i = 0; i < delivery->tensors.count; i++) {
        if (strcmp(delivery->tensors.items[i]->name, place->output) == 0)
            return i;
        names_offer(&search, delivery->tensors.items[i]->name);
    }
    quit(EXIT_UNWRITTEN, "there is no result \"%s\" to write%s", place->output,
         suggestion(&search, ""));
}

static void fill_place(Delivery *delivery, const Place *place) {
    bool is_folder = path_ends_with(place->path, "/");
    Tensors chosen = {0, allocate(delivery->tensors.count, sizeof(tp_tensor *))};
    size_t named = place->output ? index_of(delivery, place) : 0, passed = 0;
    for (size_t i = 0; i < delivery->tensors.count; i++) {
        const tp_tensor *tensor = delivery->tensors.items[i];
        if (!tensor->data || (place->output ? i != named : delivery->is_claimed[i]))
            continue;
        if (chosen.count > 0 && !is_folder && !place->format->holds_several) {
            passed++;
            continue;
        }
        chosen.items[chosen.count++] = tensor;
        delivery->files[i] =
            is_folder ? path_in_folder(delivery, place, tensor->name) : place->path;
        if (is_folder)
            write_file(place, delivery->files[i], (Tensors){1, &tensor});
    }
    if (chosen.count == 0)
        quit(EXIT_UNWRITTEN, "nothing came back to write to %s", place->path);
    if (!is_folder)
        write_file(place, place->path, chosen);
    if (passed > 0)
        note("%s holds \"%s\" alone. For the others too, use .safetensors, a folder/, or -o "
             "NAME=FILE.",
             strcmp(place->path, "-") == 0 ? "The output" : place->path, chosen.items[0]->name);
}

static void add_member(Text *text, const char *key, const char *value) {
    if (!value || !*value)
        return;
    text_printf(text, ",\"%s\":", key);
    write_json_string(text, value, strlen(value));
}

static void write_top_row(Text *text, Top *top, size_t row) {
    const Ranking *ranking = top_of_row(top, row);
    text_add(text, row ? ",[" : "[");
    for (size_t i = 0; i < ranking->count; i++) {
        size_t index = ranking->items[i].index;
        text_printf(text, "%s{\"index\":%zu,\"value\":", i ? "," : "", index);
        element_write(text, &(Elements){top->tensor}, row * top->length + index, NOTATION_JSON);
        add_member(text, "class", top->names ? top->names[index] : NULL);
        text_add(text, "}");
    }
    text_add(text, "]");
}

static void write_top(Sink *sink, const tp_tensor *tensor) {
    Top top = top_create(tensor);
    text_add(&sink->pending, ",\"top\":[");
    for (size_t row = 0; row < top.rows; row++) {
        write_top_row(&sink->pending, &top, row);
        sink_drain(sink);
    }
    text_add(&sink->pending, "]");
}

static void write_outputs(Sink *sink, const tp_tensor *tensor, size_t index, const char *file,
                          bool with_top) {
    text_add(&sink->pending, index ? ",{" : "{");
    write_json_head(&sink->pending, tensor);
    add_member(&sink->pending, "stored", tensor->stored);
    add_member(&sink->pending, "file", file);
    if (tensor->data && !file)
        write_json_data(sink, tensor);
    if (with_top && top_applies(tensor))
        write_top(sink, tensor);
    text_add(&sink->pending, "}");
}

static const json_t *report_of(const tp_result *result) {
    if (!tp_result_report(result))
        return NULL;
    const json_t *reply = json_of_result(result);
    return json_object_get(tp_result_job(result) ? json_object_get(reply, "result") : reply,
                           "report");
}

static void answer_in_json(const Delivery *delivery, const tp_result *result) {
    Sink sink = sink_open("-", true);
    text_add(&sink.pending, "{\"outputs\":[");
    for (size_t i = 0; i < delivery->tensors.count; i++)
        write_outputs(&sink, delivery->tensors.items[i], i, delivery->files[i], true);
    text_add(&sink.pending, "]");
    if (tp_result_steps(result) > 0)
        text_printf(&sink.pending, ",\"steps\":%lld", (long long)tp_result_steps(result));
    add_member(&sink.pending, "request_id", tp_result_request_id(result));
    add_member(&sink.pending, "replica", tp_result_replica(result));
    const json_t *report = report_of(result);
    if (report) {
        text_add(&sink.pending, ",\"report\":");
        sink_write(&sink, NULL, 0);
        json_print(stdout, report);
    }
    text_add(&sink.pending, "}\n");
    sink_close(&sink);
}

/* Only the reply tells this, and by then the run's work is too dear to refuse. */
static void tell_if_unranked(Tensors tensors) {
    for (size_t i = 0; i < tensors.count; i++)
        if (top_applies(tensors.items[i]))
            return;
    if (top_option())
        note("%s applies to none of the results; it is for rows of real numbers.", top_option());
}

void deliver(const Places *places, Tensors tensors, const tp_result *result) {
    Delivery delivery = {tensors, allocate(tensors.count, sizeof(char *)),
                         allocate(tensors.count, sizeof(bool)), own_json(json_object())};
    const Place *end = places->items + places->count;
    for (const Place *place = places->items; place < end; place++)
        if (place->output)
            delivery.is_claimed[index_of(&delivery, place)] = true;
    for (const Place *place = places->items; place < end; place++)
        if (place->format)
            fill_place(&delivery, place);
    tell_if_unranked(tensors);
    if (option_is_set(OPTION_JSON)) {
        answer_in_json(&delivery, result);
        return;
    }
    show_warnings(result);
    if (places->takes_stdout)
        return;
    show_tensors(tensors, delivery.files, result);
    if (!option_is_set(OPTION_QUIET))
        show_report(result, tensors.count > 0);
}

void deliver_step(int64_t step, const tp_result *outputs) {
    if (!option_is_set(OPTION_JSON)) {
        show_step(step, outputs);
        process_flush();
        return;
    }
    Sink sink = sink_open("-", true);
    text_printf(&sink.pending, "{\"step\":%lld,\"outputs\":[", (long long)step);
    for (size_t i = 0; i < tp_result_count(outputs); i++)
        write_outputs(&sink, tp_result_tensor(outputs, i), i, NULL, false);
    text_add(&sink.pending, "]}\n");
    sink_close(&sink);
}
