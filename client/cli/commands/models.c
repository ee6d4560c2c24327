/* tensorpost models. */
#include <string.h>
#include <unistd.h>

#include "client/cli/command.h"
#include "client/cli/files/sink.h"
#include "client/cli/json.h"
#include "client/cli/run/target.h"
#include "client/cli/session.h"
#include "client/cli/terminal.h"

static const char *kind_of(const json_t *model) {
    if (json_is_false(json_object_get(model, "ready")))
        return "broken";
    return strstr(json_text_at(model, "platform"), "onnx") ? "ONNX" : "graph";
}

static const char *names_of(const json_t *ports) {
    json_t *names = own_json(json_array());
    for (size_t i = 0; i < json_array_size(ports); i++)
        json_array_append(names, json_object_get(json_array_get(ports, i), "name"));
    return json_joined(names);
}

ExitCode models_list(Words arguments) {
    (void)arguments;
    tp_result *result;
    const json_t *reply = json_of_result(session_take(tp_list_models(session(), &result), &result));
    if (json_answer(reply))
        return EXIT_OK;
    const json_t *models = json_object_get(reply, "models");
    Grid grid = {.columns = 5, .flush_right = 3 << 2, .has_heading = true};
    GRID_ROW(&grid, "NAME", "KIND", "NODES", "SIZE", "INPUTS -> OUTPUTS");
    for (size_t i = 0; i < json_array_size(models); i++) {
        const json_t *model = json_array_get(models, i);
        const char *reason = json_text_at(model, "reason");
        GRID_ROW(&grid, json_text_at(model, "name"), kind_of(model),
                 json_shown(json_object_get(model, "node_count")),
                 *reason ? "" : phrase_of_bytes(json_number_at(model, "bytes")).text,
                 *reason ? reason
                         : printed("%s -> %s", names_of(json_object_get(model, "inputs")),
                                   names_of(json_object_get(model, "outputs"))));
    }
    if (json_array_size(models) > 0)
        grid_print(&grid);
    else
        note("There are no models. `tensorpost models put NAME FILE` stores one.");
    return EXIT_OK;
}

static void add_ports(Grid *grid, const char *role, const json_t *ports) {
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        const char *datatype = json_text_at(port, "datatype");
        bool is_known = strcmp(datatype, "UNKNOWN") != 0;
        GRID_ROW(grid, role, json_text_at(port, "name"), is_known ? datatype : "",
                 is_known ? json_shown(json_object_get(port, "shape")) : "");
    }
}

static void describe(const json_t *model) {
    if (json_answer(model))
        return;
    double nodes = json_number_at(model, "node_count");
    say_to(stdout, STYLE_STRONG, "%s", json_text_at(model, "name"));
    say_to(stdout, STYLE_FAINT, "  %s, %.0f node%s, %s%s\n", kind_of(model), nodes,
           nodes == 1 ? "" : "s", phrase_of_bytes(json_number_at(model, "bytes")).text,
           json_is_true(json_object_get(model, "read_only")) ? ", read-only" : "");
    Grid grid = {.columns = 4, .indent = "  "};
    add_ports(&grid, "input", json_object_get(model, "inputs"));
    add_ports(&grid, "output", json_object_get(model, "outputs"));
    grid_print(&grid);
    const json_t *optional = json_object_get(model, "optional_inputs");
    if (json_array_size(optional) > 0)
        SAY("  inputs with defaults: %s\n", json_joined(optional));
}

ExitCode models_show(Words arguments) {
    describe(target_find_model(arguments.items[0]).described);
    return EXIT_OK;
}

ExitCode models_put(Words arguments) {
    const char *name = arguments.items[0], *source = arguments.items[1];
    tp_result *result;
    tp_status status;
    if (option_is_set(OPTION_WEIGHTS)) {
        const char *folder = option_text(OPTION_WEIGHTS, "");
        status = tp_put_tuned_model(session(), name, source, folder + (folder[0] == '@'), &result);
    } else {
        if (path_ends_with(name, ".onnx") && !file_exists(source))
            quit(EXIT_USAGE, "the name comes first: `tensorpost models put %s %s`", source, name);
        File file = file_read(source);
        file_check_model(file);
        session_keep_places();
        status = tp_put_model(session(), name, file.data, file.bytes, &result);
    }
    const json_t *model = json_of_result(session_take(status, &result));
    if (option_is_set(OPTION_JSON) || !option_is_set(OPTION_QUIET))
        describe(model);
    return EXIT_OK;
}

static void check_found(tp_status status, const char *name) {
    if (session_lacks(status))
        session_quit_lacking("model", name, session_names(tp_list_models));
    session_check(status);
}

ExitCode models_get(Words arguments) {
    const char *path = sink_name(option_text(OPTION_OUTPUT, "")), *name = arguments.items[0];
    bool takes_stdout = strcmp(path, "-") == 0;
    if (!*path || (takes_stdout && (isatty(STDOUT_FILENO) || option_is_set(OPTION_JSON))))
        quit(EXIT_USAGE, "say which file to write, as in -o model.onnx; `tensorpost models show` "
                         "describes a model");
    sink_check(path);
    tp_result *result;
    check_found(tp_export_model(session(), name, &result), name);
    size_t bytes;
    const void *file = tp_result_file(own_result(result), &bytes);
    Sink sink = sink_open(path, true);
    sink_write(&sink, file, bytes);
    sink_close(&sink);
    if (!takes_stdout && !json_answer(own_json(json_pack("{so sI}", "file", json_of_text(path),
                                                         "bytes", (json_int_t)bytes))))
        note("Wrote %s to %s.", phrase_of_bytes((double)bytes).text, path);
    return EXIT_OK;
}

ExitCode models_delete(Words arguments) {
    json_t *deleted = own_json(json_array());
    for (int i = 0; i < arguments.count; i++) {
        check_found(tp_delete_model(session(), arguments.items[i]), arguments.items[i]);
        json_array_append_new(deleted, json_of_text(arguments.items[i]));
    }
    if (!json_answer(own_json(json_pack("{sO}", "deleted", deleted))))
        note("Deleted %s.", json_joined(deleted));
    return EXIT_OK;
}

static const char *error_of(const json_t *errors, const char *key) {
    const json_t *value = json_object_get(errors, key);
    return json_is_number(value) ? printed("%.3g", json_number_value(value)) : "not finite";
}

static void show_calibration(const json_t *reply) {
    size_t ranges = json_array_size(json_object_get(reply, "activations"));
    SAY("Calibration %.0f of %s fixes %zu range%s, by %s.\n", json_number_at(reply, "calls"),
        json_text_at(reply, "name"), ranges, ranges == 1 ? "" : "s", json_text_at(reply, "method"));
    Grid grid = {.columns = 4, .flush_right = 3 << 2, .has_heading = true};
    GRID_ROW(&grid, "PRECISION", "OUTPUT", "RELATIVE ERROR", "LARGEST ERROR");
    const char *precision;
    json_t *outputs;
    json_object_foreach (json_object_get(reply, "errors"), precision, outputs) {
        for (size_t i = 0; i < json_array_size(outputs); i++) {
            const json_t *output = json_array_get(outputs, i);
            GRID_ROW(&grid, precision, json_text_at(output, "name"), error_of(output, "relative"),
                     error_of(output, "max_absolute"));
        }
    }
    grid_print(&grid);
}

ExitCode models_calibrate(Words arguments) {
    Target target = target_find_model(arguments.items[0]);
    const json_t *body = target_bind(&target, (Words){arguments.count - 1, arguments.items + 1});
    const char *method =
        option_text(OPTION_METHOD, json_string_value(json_object_get(body, "method")));
    tp_result *result;
    tp_status status = tp_calibrate(session(), target.request, method, &result);
    const json_t *reply = json_of_result(session_take(status, &result));
    if (!json_answer(reply))
        show_calibration(reply);
    return EXIT_OK;
}
