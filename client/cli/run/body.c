/* Takes a body apart as the routes do, so that the command line can add to it. */
#include "client/cli/run/body.h"

#include <string.h>

#include "client/cli/json.h"

/* NULL unless the word is JSON, or names a file of it. */
static const char *json_in(const char *word) {
    if (input_is_inline(word))
        return word;
    if (!file_exists(word) && strcmp(word, "-") != 0)
        return NULL;
    return file_kind(file_read(word)) == FILE_JSON ? file_text(file_read(word)) : NULL;
}

json_t *body_read(const char *word) {
    const char *text = json_in(word);
    /* A large tensor is spared a second parse. */
    if (!text || !(strstr(text, "\"inputs\"") || strstr(text, "\"attributes\"")))
        return NULL;
    const char *name = text == word ? printed("'%.40s'", word) : file_read(word).name;
    json_t *body = input_parse(text, name);
    return input_is_request(body) ? body : NULL;
}

static bool is_skipped(const json_t *entry) {
    return json_is_null(entry) || (json_is_string(entry) && json_string_length(entry) == 0);
}

static void add(Inputs *inputs, const char *name, json_t *entry) {
    if (is_skipped(entry))
        return;
    inputs->items[inputs->count] = input_of_json(entry);
    inputs->items[inputs->count++].key = name;
}

static const Port *variadic_port(const Target *target) {
    const Port *last = target->port_count > 0 ? &target->ports[target->port_count - 1] : NULL;
    return last && last->is_variadic ? last : NULL;
}

static const char *name_at(const Target *target, int position) {
    if (position < target->port_count)
        return target->ports[position].name;
    if (!variadic_port(target))
        quit(EXIT_USAGE,
             "%s takes at most %d input(s). Each entry of \"inputs\" is one tensor, so a single "
             "array needs its own brackets, like [[1, 2, 3]]",
             target->name, target->port_count);
    return variadic_port(target)->name;
}

static Inputs listed_inputs(const Target *target, const json_t *list) {
    Inputs inputs = {0, allocate(json_array_size(list), sizeof(Input))};
    int position = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *entry = json_array_get(list, i);
        const char *name = printed("%s", json_text_at(entry, "name"));
        if (!is_skipped(entry))
            add(&inputs, *name ? name : name_at(target, position), entry);
        /* An op's named entry uses up a position, unless it is a seed. A model's does not. */
        position += target->kind == TARGET_OP ? !path_ends_with(name, ".grad") : !*name;
    }
    return inputs;
}

static Inputs named_inputs(const Target *target, json_t *object) {
    const Port *variadic = variadic_port(target);
    const char *name;
    json_t *entry;
    size_t most = 0;
    json_object_foreach (object, name, entry) {
        most += 1 + (variadic ? json_array_size(entry) : 0);
    }
    Inputs inputs = {0, allocate(most, sizeof(Input))};
    json_object_foreach (object, name, entry) {
        bool is_list =
            variadic && member_is_named(variadic->described, name) && json_is_array(entry);
        for (size_t i = 0; i < (is_list ? json_array_size(entry) : 1); i++)
            add(&inputs, name, is_list ? json_array_get(entry, i) : entry);
    }
    return inputs;
}

Inputs body_inputs(const Target *target, const json_t *body) {
    json_t *inputs = json_object_get(body, "inputs");
    if (inputs && !json_is_null(inputs) && !json_is_array(inputs) && !json_is_object(inputs))
        quit(EXIT_USAGE, "\"inputs\" is an object by name, like {\"x\": [1, 2]}, or a list");
    return json_is_array(inputs) ? listed_inputs(target, inputs) : named_inputs(target, inputs);
}

void body_configure(const Target *target, const json_t *body) {
    json_t *rest = own_json(json_copy((json_t *)body)), *output;
    json_object_del(rest, "inputs");
    if (json_is_object(json_object_get(rest, "attributes")))
        json_object_del(rest, "attributes");
    /* The command reads raw outputs alone, and writes the format that it is asked for. */
    json_object_del(json_object_get(rest, "parameters"), "binary_data_output");
    size_t index;
    json_array_foreach (json_object_get(rest, "outputs"), index, output) {
        json_object_del(json_object_get(output, "parameters"), "binary_data");
    }
    if (json_is_null(json_object_get(rest, "parameters")))
        json_object_del(rest, "parameters");
    tp_request_json(target->request, input_dump(rest));
}
