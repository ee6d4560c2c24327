/* tensorpost tensors. A name may be written with the @ that it has in a run. */
#include <string.h>

#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/run/deliver.h"
#include "client/cli/session.h"
#include "client/cli/terminal.h"

static const char *bare(const char *name) {
    return name + (name[0] == '@');
}

static bool is_under(const char *name, const char *folder) {
    size_t length = strlen(folder) - path_ends_with(folder, "/");
    return strncmp(name, folder, length) == 0 && name[length] == '/';
}

static void print_listing(const json_t *tensors) {
    Grid grid = {.columns = 5, .flush_right = 1 << 3, .has_heading = true};
    GRID_ROW(&grid, "NAME", "DATATYPE", "SHAPE", "SIZE", "KEPT ON");
    double bytes = 0;
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *tensor = json_array_get(tensors, i);
        bytes += json_number_at(tensor, "bytes");
        GRID_ROW(&grid, json_text_at(tensor, "name"), json_text_at(tensor, "datatype"),
                 json_shown(json_object_get(tensor, "shape")),
                 phrase_of_bytes(json_number_at(tensor, "bytes")).text,
                 json_is_true(json_object_get(tensor, "persistent")) ? "disk" : "device");
    }
    grid_print(&grid);
    if (json_array_size(tensors) > 1)
        note("%zu tensors, %s", json_array_size(tensors), phrase_of_bytes(bytes).text);
}

static json_t *listed(const char *prefix) {
    tp_result *result;
    const json_t *all = json_object_get(
        json_of_result(session_take(tp_list_tensors(session(), &result), &result)), "tensors");
    json_t *chosen = own_json(json_array());
    for (size_t i = 0; i < json_array_size(all); i++)
        if (strncmp(json_text_at(json_array_get(all, i), "name"), prefix, strlen(prefix)) == 0)
            json_array_append(chosen, json_array_get(all, i));
    return chosen;
}

ExitCode tensors_list(Words arguments) {
    const char *prefix = arguments.count ? bare(arguments.items[0]) : "";
    json_t *tensors = listed(prefix);
    if (json_answer(own_json(json_pack("{sO}", "tensors", tensors))))
        return EXIT_OK;
    if (json_array_size(tensors) > 0)
        print_listing(tensors);
    else if (*prefix)
        note("No tensor's name starts with \"%s\".", prefix);
    else
        note("There are no tensors. `tensorpost tensors put NAME FILE` stores one.");
    return EXIT_OK;
}

static json_t *put_bytes(const char *name, const void *data, size_t bytes) {
    options_check_heeded();
    tp_result *result;
    return json_of_result(
        session_take(tp_put_bytes(session(), name, data, bytes, &result), &result));
}

/* The server reads it, so that the table, its label and its classes are stored together. */
static json_t *put_table(const char *name, File file) {
    table_read(file, NULL, &(Demand){0}); /* for its notes, and errors that name the file */
    options_check_heeded();
    tp_result *result;
    return json_of_result(session_take(
        tp_put_csv_bytes(session(), name, file.data, file.bytes, table_options(), &result),
        &result));
}

static json_t *put_input(const char *name, const Input *input) {
    if (input->kind == INPUT_STORED)
        quit(EXIT_USAGE,
             "to copy a stored tensor, use `tensorpost run identity @%s -o @%s --persist`",
             input->text, name);
    if (input->kind == INPUT_JSON)
        return put_bytes(name, input->text, strlen(input->text));
    options_check_heeded();
    const Tensor *tensor = &input->tensor;
    session_check(tp_put_tensor(session(), name, (tp_datatype)tensor->dtype,
                                (size_t)tensor->shape.rank, tensor->shape.dims, tensor->data,
                                tensor->bytes));
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        json_array_append_new(shape, json_integer(tensor->shape.dims[axis]));
    return own_json(json_pack("{s[{ss ss so sI sb}]}", "tensors", "name", name, "datatype",
                              dtype_name(tensor->dtype), "shape", shape, "bytes",
                              (json_int_t)tensor->bytes, "persistent", 1));
}

static json_t *put(const char *name, const char *word) {
    if (!input_is_inline(word) && (file_exists(word) || strcmp(word, "-") == 0)) {
        File file = file_read(word);
        FileKind kind = file_kind(file);
        if (kind == FILE_TABLE)
            return put_table(name, file);
        if (kind == FILE_SAFETENSORS)
            return put_bytes(name, file.data, file.bytes);
    }
    Inputs inputs = input_read(word, &(Demand){0});
    if (inputs.count > 1)
        quit(EXIT_USAGE, "%s holds %d tensors; pick one, as in %s:%s", word, inputs.count, word,
             inputs.items[0].key);
    return put_input(name, &inputs.items[0]);
}

ExitCode tensors_put(Words arguments) {
    const char *name = bare(arguments.items[0]), *word = arguments.items[1];
    if (file_exists(name) && strchr(name, '.') && !file_exists(word) && !input_is_inline(word) &&
        !strpbrk(word, ":-."))
        quit(EXIT_USAGE, "the name comes first: `tensorpost tensors put %s %s`", word, name);
    const json_t *reply = put(name, word);
    if (!json_answer(reply) && !option_is_set(OPTION_QUIET))
        print_listing(json_object_get(reply, "tensors"));
    return EXIT_OK;
}

/* Those under NAME/, and with `takes_both` that of the name itself. It quits if there are none. */
static json_t *names_for(const char *name, bool takes_both) {
    const json_t *tensors =
        listed(printed("%.*s", (int)strlen(name) - path_ends_with(name, "/"), name));
    json_t *names = own_json(json_array());
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const char *found = json_text_at(json_array_get(tensors, i), "name");
        if (is_under(found, name) || (takes_both && strcmp(found, name) == 0))
            json_array_append_new(names, json_string(found));
    }
    if (json_array_size(names) == 0)
        session_quit_lacking("tensor", name, session_names(tp_list_tensors));
    return names;
}

static void append_tensor(Tensors *tensors, const tp_result *result, const char *name) {
    const tp_tensor **items = tensors->items;
    if ((tensors->count & (tensors->count - 1)) == 0) { /* it is full at each power of two */
        tensors->items = allocate(2 * tensors->count + 1, sizeof(tp_tensor *));
        for (size_t i = 0; i < tensors->count; i++)
            tensors->items[i] = items[i];
    }
    tp_tensor *renamed = allocate(1, sizeof *renamed);
    *renamed = *tp_result_tensor(result, 0);
    renamed->name = name;
    tensors->items[tensors->count++] = renamed;
}

/* Alone, a folder's tensors lose its name, which gives back the file that was put there. */
static void fetch(Tensors *tensors, const char *name, bool is_alone) {
    tp_result *result;
    if (!path_ends_with(name, "/")) {
        tp_status status = tp_get_tensor(session(), name, &result);
        if (!session_lacks(status)) {
            append_tensor(tensors, session_take(status, &result), name);
            return;
        }
    }
    const json_t *names = names_for(name, false);
    size_t skipped = is_alone ? strlen(name) + !path_ends_with(name, "/") : 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *whole = json_shown(json_array_get(names, i));
        append_tensor(tensors, session_take(tp_get_tensor(session(), whole, &result), &result),
                      whole + skipped);
    }
}

ExitCode tensors_get(Words arguments) {
    Places places = places_read(false);
    Tensors tensors = {0};
    for (int i = 0; i < arguments.count; i++)
        fetch(&tensors, bare(arguments.items[i]), arguments.count == 1);
    deliver(&places, tensors, NULL);
    return EXIT_OK;
}

static void delete_one(const char *name, json_t *deleted) {
    tp_status status = tp_delete_tensor(session(), name);
    if (session_lacks(status))
        quit(EXIT_REFUSED, "there is no tensor \"%s\"; add -r to delete the %zu under it", name,
             json_array_size(names_for(name, false)));
    session_check(status);
    json_array_append_new(deleted, json_of_text(name));
}

ExitCode tensors_delete(Words arguments) {
    json_t *deleted = own_json(json_array());
    for (int i = 0; i < arguments.count; i++) {
        const char *name = bare(arguments.items[i]);
        if (!option_is_set(OPTION_RECURSIVE)) {
            delete_one(name, deleted);
            continue;
        }
        const json_t *names = names_for(name, true);
        for (size_t j = 0; j < json_array_size(names); j++)
            delete_one(json_shown(json_array_get(names, j)), deleted);
    }
    if (!json_answer(own_json(json_pack("{sO}", "deleted", deleted))))
        note("Deleted %zu tensor%s.", json_array_size(deleted),
             json_array_size(deleted) == 1 ? "" : "s");
    return EXIT_OK;
}
