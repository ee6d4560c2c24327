/* tensorpost devices. */
#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/session.h"
#include "client/cli/terminal.h"

static const char *versions_of(const json_t *device) {
    Text text = {0};
    const char *name;
    json_t *version;
    json_object_foreach (json_object_get(device, "versions"), name, version) {
        text_printf(&text, "%s%s %s", text.length ? ", " : "", name, json_shown(version));
    }
    return own_text(&text);
}

ExitCode command_devices(Words arguments) {
    (void)arguments;
    tp_result *result;
    const json_t *reply =
        json_of_result(session_take(tp_list_devices(session(), &result), &result));
    if (json_answer(reply))
        return EXIT_OK;
    const json_t *devices = json_object_get(reply, "devices");
    Grid grid = {.columns = 8, .flush_right = 0xf << 3, .has_heading = true};
    GRID_ROW(&grid, "#", "NAME", "MODEL", "IN USE", "LIMIT", "JOBS", "QUEUED", "VERSIONS");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i),
                     *memory = json_object_get(device, "memory");
        GRID_ROW(&grid, printed("%zu", i), json_text_at(device, "name"),
                 json_text_at(device, "model"),
                 phrase_of_bytes(json_number_at(memory, "in_use")).text,
                 phrase_of_bytes(json_number_at(memory, "limit")).text,
                 json_shown(json_object_get(device, "jobs_in_flight")),
                 json_shown(json_object_get(device, "jobs_queued")), versions_of(device));
    }
    grid_print(&grid);
    return EXIT_OK;
}
