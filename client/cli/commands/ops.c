/* tensorpost ops: the server's own descriptions, laid out for people. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/session.h"
#include "client/cli/terminal.h"
#include "kernels/core/dtype.h"
#include "kernels/core/util.h"

static bool is_flagged(const json_t *member, const char *flag) {
    return json_is_true(json_object_get(member, flag));
}

/* Whole families go by one word. */
static const char *types_of(const json_t *port) {
    static const struct {
        DTypeSet set;
        const char *name;
    } families[] = {{TYPES_ALL, "any type"},
                    {TYPES_FLOAT, "floats"},
                    {TYPES_INTEGER, "integers"},
                    {TYPES_FP8, "FP8"},
                    {TYPES_COMPLEX, "complex"}};
    const json_t *types = json_object_get(port, "types");
    DTypeSet left = 0;
    for (size_t i = 0; i < json_array_size(types); i++)
        left |= 1U << dtype_from_name(json_shown(json_array_get(types, i)));
    json_t *words = own_json(json_array());
    for (int i = 0; i < COUNT_OF(families); i++) {
        if ((left & families[i].set) == families[i].set) {
            json_array_append_new(words, json_string(families[i].name));
            left &= ~families[i].set;
        }
    }
    for (int dtype = DTYPE_NONE + 1; dtype < DTYPE_END; dtype++)
        if (dtype_in((DType)dtype, left))
            json_array_append_new(words, json_string(dtype_name((DType)dtype)));
    return json_joined(words);
}

static const char *title_of(const json_t *member) {
    const json_t *aliases = json_object_get(member, "aliases");
    const char *name = json_text_at(member, "name");
    return json_array_size(aliases) ? printed("%s (%s)", name, json_joined(aliases)) : name;
}

static void add_port(Grid *grid, const json_t *port) {
    GRID_ROW(grid, title_of(port), types_of(port),
             is_flagged(port, "variadic")   ? "any number"
             : is_flagged(port, "optional") ? "optional"
                                            : "");
}

static void add_attribute(Grid *grid, const json_t *attribute) {
    const char *type = json_text_at(attribute, "type"),
               *choices = json_joined(json_object_get(attribute, "choices"));
    const json_t *preset = json_object_get(attribute, "default");
    bool is_empty =
        !preset || (json_is_array(preset) && json_array_size(preset) == 0) || !*json_shown(preset);
    if (*choices)
        type = strcmp(type, "choice") == 0 ? choices : printed("%s, or %s", type, choices);
    GRID_ROW(grid, title_of(attribute), type,
             is_flagged(attribute, "required") ? "required"
             : is_empty                        ? ""
                                               : printed("default %s", json_shown(preset)));
}

static void print_section(const char *heading, const json_t *members,
                          void (*add)(Grid *, const json_t *)) {
    Grid grid = {.columns = 3, .indent = "  "};
    for (size_t i = 0; i < json_array_size(members); i++)
        add(&grid, json_array_get(members, i));
    if (grid.count == 0)
        return;
    SAY("\n");
    say_to(stdout, STYLE_STRONG, "%s\n", heading);
    grid_print(&grid);
}

/* As one word of a shell's line. */
static void add_word(Text *line, const char *name, const char *value) {
    const char *word = name ? printed("%s=%s", name, value) : value;
    bool is_plain = *word != '\0';
    for (const char *at = word; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("_=.,-+@/", *at);
    text_add(line, is_plain ? " " : " '");
    for (; *word; word++)
        text_append(line, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    text_add(line, is_plain ? "" : "'");
}

static const char *compact(const json_t *value) {
    if (json_is_string(value))
        return json_string_value(value);
    return own(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)), free);
}

static void add_members(Text *line, json_t *members, const json_t *ports) {
    const char *name;
    size_t index;
    json_t *value;
    json_object_foreach (members, name, value) {
        add_word(line, name, compact(value));
    }
    bool has_gap = false;
    json_array_foreach (members, index, value) {
        bool is_gap = json_is_null(value) || !*compact(value);
        has_gap |= is_gap;
        if (!is_gap)
            add_word(line, has_gap ? json_text_at(json_array_get(ports, index), "name") : NULL,
                     compact(value));
    }
}

static void print_example(const json_t *op) {
    const json_t *example = json_object_get(op, "example"),
                 *outputs = json_object_get(example, "outputs");
    Text line = {0};
    add_word(&line, NULL, json_text_at(op, "name"));
    add_members(&line, json_object_get(example, "inputs"), json_object_get(op, "inputs"));
    add_members(&line, json_object_get(example, "attributes"), NULL);
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        text_add(&line, " -s");
        add_word(&line, NULL, json_shown(json_array_get(outputs, i)));
    }
    SAY("\n");
    say_to(stdout, STYLE_STRONG, "Example\n");
    SAY("  tensorpost run%s\n", own_text(&line));
}

static void describe(const json_t *op) {
    say_to(stdout, STYLE_STRONG, "%s\n", title_of(op));
    SAY("%s\n", json_text_at(op, "summary"));
    print_section("Inputs", json_object_get(op, "inputs"), add_port);
    print_section("Attributes", json_object_get(op, "attributes"), add_attribute);
    print_section("Outputs", json_object_get(op, "outputs"), add_port);
    const json_t *algorithms = json_object_get(op, "algorithms");
    if (json_array_size(algorithms) > 0 || is_flagged(op, "precision"))
        SAY("\n");
    if (json_array_size(algorithms) > 0)
        SAY("Algorithms, for -p algorithm=NAME: %s\n", json_joined(algorithms));
    if (is_flagged(op, "precision"))
        SAY("--precision applies to it.\n");
    print_example(op);
}

/* Those whose names or summary hold the word. */
static json_t *search(const char *word) {
    tp_result *result;
    const json_t *ops = json_object_get(
        json_of_result(session_take(tp_list_ops(session(), &result), &result)), "ops");
    json_t *found = own_json(json_array());
    for (size_t i = 0; i < json_array_size(ops); i++) {
        json_t *op = json_array_get(ops, i);
        if (strcasestr(title_of(op), word) || strcasestr(json_text_at(op, "summary"), word))
            json_array_append(found, op);
    }
    if (json_array_size(found) == 0)
        session_quit_lacking("op", word, tp_result_names(result));
    return found;
}

/* On a terminal, a summary that would wrap is cut at a space. */
static const char *fitted(const char *summary, size_t taken) {
    size_t width = (size_t)terminal_width(stdout), more = strlen(" ...");
    if (!terminal_is_live(stdout) || taken + strlen(summary) <= width || taken + more >= width)
        return summary;
    const char *space = memrchr(summary, ' ', width - taken - more + 1);
    return space ? printed("%.*s ...", (int)(space - summary), summary) : "...";
}

static void print_list(const json_t *ops) {
    size_t index, widest = 0;
    const json_t *op;
    json_array_foreach (ops, index, op) {
        widest = max_size(widest, strlen(json_text_at(op, "name")));
    }
    Grid grid = {.columns = 2};
    json_array_foreach (ops, index, op) {
        const char *summary = fitted(json_text_at(op, "summary"), widest + strlen("  "));
        GRID_ROW(&grid, json_text_at(op, "name"), summary);
    }
    grid_print(&grid);
}

ExitCode command_ops(Words arguments) {
    if (arguments.count > 0) {
        tp_result *result;
        tp_status status = tp_get_op(session(), arguments.items[0], &result);
        if (!session_lacks(status)) {
            const json_t *reply = json_of_result(session_take(status, &result));
            if (!json_answer(reply))
                describe(json_array_get(json_object_get(reply, "ops"), 0));
            return EXIT_OK;
        }
    }
    json_t *ops = search(arguments.count ? arguments.items[0] : "");
    if (!json_answer(own_json(json_pack("{sO}", "ops", ops))))
        print_list(ops);
    return EXIT_OK;
}
