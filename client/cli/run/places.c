/* Reads --output and its kin, before anything is run. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/json.h"
#include "client/cli/run/deliver.h"
#include "client/cli/run/ranking.h"

static bool is_folder(const char *path) {
    struct stat about;
    return path_ends_with(path, "/") || (stat(path, &about) == 0 && S_ISDIR(about.st_mode));
}

static const FileFormat *format_of(const char *path) {
    if (option_is_set(OPTION_FORMAT))
        return format_named(option_text(OPTION_FORMAT, ""));
    if (strcmp(path, "-") == 0 || path_ends_with(path, "/"))
        return format_named("npy");
    const char *dot = strrchr(path, '.');
    const FileFormat *format = dot ? format_named(dot + 1) : NULL;
    if (!format)
        quit(EXIT_USAGE,
             "cannot tell a format from the name %s; end it with .npy, .safetensors, .csv "
             "or .json, or give --format. To show one output, use --select",
             path);
    return format;
}

static Place read_place(const char *word, bool can_store) {
    /* In "runs/rate=0.1/y.npy" the sign is part of a folder that exists. */
    const char *slash = strrchr(word, '/');
    bool is_path = slash && strchr(word, '=') < slash &&
                   file_exists(printed("%.*s/", (int)(slash - word), word));
    Place place = {.path = word, .index = -1};
    place.output = is_path ? NULL : word_take_name(&place.path);
    if (!*place.path || strcmp(place.path, "@") == 0)
        quit(EXIT_USAGE, "--output needs a file, a folder/, @name or -");
    if (place.path[0] == '@') {
        if (!can_store)
            quit(EXIT_USAGE, "only a run can store its outputs as %s; for a file, write ./%s",
                 place.path, place.path);
        return place;
    }
    place.path = sink_name(place.path);
    if (is_folder(place.path) && !path_ends_with(place.path, "/"))
        place.path = printed("%s/", place.path);
    place.format = format_of(place.path);
    if (path_ends_with(place.path, "/") && mkdir(place.path, 0777) != 0 && errno != EEXIST)
        quit(EXIT_UNWRITTEN, "cannot make the folder %s: %s", place.path, strerror(errno));
    sink_check(place.path);
    return place;
}

static void check_place(Places *places, const Place *place) {
    for (const Place *other = places->items; other < place; other++) {
        if (strcmp(other->path, place->path) == 0 && !path_ends_with(place->path, "/"))
            quit(EXIT_USAGE,
                 "%s is given twice; for several outputs in one file, --select each, and use "
                 ".safetensors or .json",
                 place->path);
        if (!other->format && !other->output && !place->format && !place->output)
            quit(EXIT_USAGE, "%s and %s would both take the rest; name one, as in -o NAME=%s",
                 other->path, place->path, other->path);
    }
    if (!place->format || strcmp(place->path, "-") != 0)
        return;
    places->takes_stdout = true;
    if (option_is_set(OPTION_JSON) || option_is_set(OPTION_STREAM))
        quit(EXIT_USAGE,
             "standard output cannot take both a file and the lines of --json or --stream");
    if (!place->format->is_text && isatty(STDOUT_FILENO))
        quit(EXIT_USAGE, "a terminal cannot show %s; redirect it, or give --format csv",
             place->format->name);
}

/* Mistakes in these should also show before the run. */
static void check_top(const Places *places) {
    if (places->takes_stdout)
        quit(EXIT_USAGE, "standard output cannot take both a file and the list of %s; give --json",
             top_option());
    if (option_is_set(OPTION_DETACH))
        quit(EXIT_USAGE, "a detached job shows nothing; give %s to `tensorpost jobs wait`",
             top_option());
    option_integer(OPTION_TOP, 1, 1);
    if (option_is_set(OPTION_CLASSES))
        file_text(file_read(option_text(OPTION_CLASSES, "")));
}

Places places_read(bool can_store) {
    const char *standard_output = "-";
    Words words = option_values(OPTION_OUTPUT);
    if (words.count == 0 && option_is_set(OPTION_FORMAT))
        words = (Words){1, &standard_output};
    Places places = {words.count, allocate((size_t)words.count, sizeof(Place))};
    bool stores = false;
    for (int i = 0; i < places.count; i++) {
        places.items[i] = read_place(words.items[i], can_store);
        check_place(&places, &places.items[i]);
        stores |= !places.items[i].format;
    }
    if (!stores && (option_is_set(OPTION_PERSIST) || option_is_set(OPTION_TTL)))
        quit(EXIT_USAGE, "--persist and --ttl are for outputs that are stored, as with -o @name");
    if (top_option())
        check_top(&places);
    return places;
}

static void store(tp_request *request, const char *output, const char *stored) {
    tp_output_store(request, output, stored);
    if (option_is_set(OPTION_TTL))
        tp_output_ttl(request, option_seconds(OPTION_TTL, 0));
    if (option_is_set(OPTION_PERSIST))
        tp_output_persist(request);
}

static bool has_word(Words words, const char *word) {
    for (int i = 0; i < words.count; i++)
        if (strcmp(words.items[i], word) == 0)
            return true;
    return false;
}

static void ask(tp_request *request, const char *output) {
    (has_word(option_values(OPTION_LAST), output) ? tp_output_last : tp_output)(request, output);
}

static const char *name_of(const json_t *output) {
    return json_is_string(output) ? json_string_value(output) : json_text_at(output, "name");
}

static bool has_place(const Places *places, const Target *target, const json_t *output) {
    for (const Place *place = places->items; place < places->items + places->count; place++) {
        if (place->output &&
            (target->kind == TARGET_OP ? member_is_named(output, place->output)
                                       : strcmp(name_of(output), place->output) == 0))
            return true;
    }
    return false;
}

/* Those that the server would return, where its description tells, without those that have a place
 * of their own. */
static Words usual_outputs(const Places *places, const Target *target) {
    const json_t *outputs = json_object_get(target->described, "outputs"), *output;
    Words names = {0, allocate(json_array_size(outputs), sizeof(char *))};
    bool all_are_optional = true;
    size_t index;
    json_array_foreach (outputs, index, output) {
        all_are_optional &= json_is_true(json_object_get(output, "optional"));
    }
    json_array_foreach (outputs, index, output) {
        bool is_usual = all_are_optional || !json_is_true(json_object_get(output, "optional"));
        if (is_usual && !has_place(places, target, output))
            names.items[names.count++] = name_of(output);
    }
    if (names.count == 0 || (target->kind == TARGET_OP && strcmp(target->name, "Circuit") == 0))
        quit(EXIT_USAGE, "say which value of %s goes to each place, as in -o NAME=PLACE",
             target->name);
    return names;
}

/* The outputs that --select and --last name, and that have no place of their own. */
static Words selected_outputs(const Places *places) {
    Words lists[] = {option_values(OPTION_SELECT), option_values(OPTION_LAST)};
    Words names = {0, allocate((size_t)lists[0].count + (size_t)lists[1].count, sizeof(char *))};
    for (int list = 0; list < 2; list++) {
        for (int i = 0; i < lists[list].count; i++) {
            const char *name = lists[list].items[i];
            bool is_known = has_word(names, name);
            for (int j = 0; j < places->count; j++)
                is_known |= places->items[j].output && strcmp(places->items[j].output, name) == 0;
            if (!is_known)
                names.items[names.count++] = name;
        }
    }
    return names;
}

static bool has_any_file(const Places *places) {
    for (int i = 0; i < places->count; i++)
        if (places->items[i].format)
            return true;
    return false;
}

void places_ask(Places *places, const Target *target) {
    tp_request *request = target->request;
    Words rest = selected_outputs(places);
    const char *folder = NULL; /* in the store, for the rest */
    bool has_named = false, has_file = false;
    for (const Place *place = places->items; place < places->items + places->count; place++) {
        has_named |= place->output != NULL;
        has_file |= !place->output && place->format;
        folder = !place->output && !place->format ? place->path + 1 : folder;
    }
    if (top_option() && !has_any_file(places) && (folder || (has_named && rest.count == 0)))
        quit(EXIT_USAGE, "a stored output does not come back; give %s to `tensorpost tensors get`",
             top_option());
    if (rest.count == 0 && (folder || (has_named && has_file)))
        rest = usual_outputs(places, target);
    if (rest.count > 0 || has_named)
        tp_request_json(request, "{\"outputs\": []}"); /* in place of a graph's own */
    int index = 0;
    for (Place *place = places->items; place < places->items + places->count; place++) {
        if (!place->output)
            continue;
        place->index = index++;
        if (place->format)
            ask(request, place->output);
        else
            store(request, place->output, place->path + 1);
    }
    for (int i = 0; i < rest.count; i++) {
        if (folder)
            store(request, rest.items[i],
                  rest.count == 1 ? folder : printed("%s/%s", folder, rest.items[i]));
        if (!folder || has_file)
            ask(request, rest.items[i]);
    }
}
