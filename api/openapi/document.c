/* GET /openapi.json. The table of routes gives the paths, with their keys and errors, and the ops'
 * declarations give a path for each op. The JSON files beside this one hold the rest. */
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "api/embed.h"
#include "api/formats/json_tree.h"
#include "api/json_write.h"
#include "api/openapi/op_paths.h"
#include "api/routes.h"
#include "kernels/core/util.h"
#include "kernels/core/version.h"

EMBED(openapi_files, "api/openapi",
      "operations.json components.json requests.json results.json resources.json");

static const char HEAD[] =
    "{\"openapi\":\"3.1.0\",\"info\":{\"title\":\"tensorpost\",\"version\":\"" TENSORPOST_VERSION
    "\",\"description\":\"Runs ops, graphs, models, fits and quantum circuits on a GPU. This "
    "gives one spelling of each name; the server also takes any case, with or without "
    "underscores, and aliases. HEAD works wherever GET does.\"},"
    "\"servers\":[{\"url\":\".\"}],\"security\":[{\"key\":[]},{}],";

#define HEADERS "#/components/headers/"

/* Any route can answer with these. */
static const char *const ERRORS[] = {"400", "403", "413", "429", "500", "503", "507"};

static int append_piece(const char *bytes, size_t length, void *text) {
    text_append(text, bytes, length);
    return 0;
}

/* Of an object or an array, this writes the contents without the brackets. */
static void write_contents(Text *text, const json_t *value) {
    if (json_dump_callback(value, append_piece, text, JSON_COMPACT | JSON_EMBED) != 0)
        text->failed = true;
}

static json_t *load(const char *name) {
    const char *text = embed_find(openapi_files, name);
    return json_tree_parse(text, strlen(text), 0, NULL);
}

/* Gives each response the headers that every reply has. */
static void add_headers(Text *text, json_t *responses) {
    const char *status;
    json_t *response;
    json_object_foreach (responses, status, response) {
        if (json_object_get(response, "$ref"))
            continue;
        json_t *headers = json_pack("{s{ss}s{ss}}", "X-Request-Id", "$ref", HEADERS "request_id",
                                    "Tensorpost-Replica", "$ref", HEADERS "replica");
        json_t *own = json_object_get(response, "headers");
        text->failed |= own && json_object_update(headers, own) != 0;
        text->failed |= json_object_set_new(response, "headers", headers) != 0;
    }
}

static void write_error(Text *text, const json_t *responses, const char *status) {
    if (!json_object_get(responses, status))
        text_printf(text, ",\"%s\":{\"$ref\":\"#/components/responses/%s\"}", status, status);
}

static void write_responses(Text *text, const Route *route, json_t *responses) {
    add_headers(text, responses);
    text_add(text, "\"responses\":{");
    write_contents(text, responses);
    for (int i = 0; i < COUNT_OF(ERRORS); i++)
        write_error(text, responses, ERRORS[i]);
    if (!(route->flags & ROUTE_OPEN))
        write_error(text, responses, "401");
    if (strchr(route->path, '{'))
        write_error(text, responses, "404");
    text_add(text, "}");
}

static void write_parameter(Text *text, const char *kind, const char *name, size_t length) {
    text_printf(text, ",{\"$ref\":\"#/components/parameters/%s%.*s\"}", kind, (int)length, name);
}

static void write_parameters(Text *text, const Route *route, bool versioned, const json_t *own) {
    text_add(text, "\"parameters\":[{\"$ref\":\"#/components/parameters/request_id\"}");
    const char *word = strchr(route->path, '{');
    if (word)
        write_parameter(text, "path.", word + 1, strcspn(word + 1, "}"));
    if (versioned)
        write_parameter(text, "path.", "version", strlen("version"));
    if (own) {
        text_add(text, ",");
        write_contents(text, own);
    }
    for (int i = 0; route->flags & ROUTE_CSV && i < CSV_KEY_COUNT; i++)
        write_parameter(text, "csv.", csv_key_names[i], strlen(csv_key_names[i]));
    text_add(text, "]");
}

static void write_operation(Text *text, const Route *route, bool versioned, json_t *described) {
    const char *id = json_string_value(json_object_get(described, "operationId"));
    text_printf(text, "{\"operationId\":\"%s%s\",", id, versioned ? "Version" : "");
    const char *key;
    json_t *value;
    json_object_foreach (described, key, value) {
        if (!strcmp(key, "operationId") || !strcmp(key, "parameters") || !strcmp(key, "responses"))
            continue;
        text_printf(text, "\"%s\":", key);
        if (json_dump_callback(value, append_piece, text, JSON_COMPACT | JSON_ENCODE_ANY) != 0)
            text->failed = true;
        text_add(text, ",");
    }
    if (route->flags & ROUTE_OPEN)
        text_add(text, "\"security\":[],");
    write_parameters(text, route, versioned, json_object_get(described, "parameters"));
    text_add(text, ",");
    write_responses(text, route, json_object_get(described, "responses"));
    text_add(text, "}");
}

static json_t *find_operation(const json_t *operations, const Route *route) {
    char key[96];
    snprintf(key, sizeof key, "%s %s", route->method, route->path);
    return json_object_get(operations, key);
}

static void write_path(Text *text, const char *path, bool versioned, const json_t *operations) {
    int head = versioned ? (int)strcspn(path, "}") + 1 : 0;
    text_printf(text, "\"%.*s%s%s\":{", head, path, versioned ? "/versions/{version}" : "",
                path + head);
    for (int i = 0, written = 0; i < route_count(); i++) {
        const Route *route = route_at(i);
        if (strcmp(route->path, path) != 0)
            continue;
        text_add(text, written++ ? ",\"" : "\"");
        for (const char *letter = route->method; *letter; letter++)
            text_printf(text, "%c", *letter - 'A' + 'a');
        text_add(text, "\":");
        write_operation(text, route, versioned, find_operation(operations, route));
    }
    text_add(text, "},");
}

static bool is_first_with_path(int index) {
    for (int i = 0; i < index; i++)
        if (strcmp(route_at(i)->path, route_at(index)->path) == 0)
            return false;
    return true;
}

static Status write_paths(Text *text, const json_t *operations, Error *error) {
    if (!operations)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < route_count(); i++)
        if (!find_operation(operations, route_at(i)))
            return FAIL(error, STATUS_INTERNAL, "api/openapi/operations.json lacks %s %s",
                        route_at(i)->method, route_at(i)->path);
    text_add(text, "\"paths\":{");
    for (int i = 0; i < route_count(); i++) {
        if (!is_first_with_path(i))
            continue;
        write_path(text, route_at(i)->path, false, operations);
        if (route_at(i)->flags & ROUTE_VERSION)
            write_path(text, route_at(i)->path, true, operations);
    }
    op_paths_write(text);
    text_add(text, "}");
    return STATUS_OK;
}

static void write_datatypes(Text *text) {
    text_add(text, "\"Datatype\":{\"type\":\"string\",\"enum\":[");
    int written = 0;
    for (DType dtype = DTYPE_NONE; dtype < DTYPE_END; dtype++) {
        if (!dtype_in(dtype, TYPES_ALL))
            continue;
        json_write_separator(text, written++);
        json_write_string(text, dtype_name(dtype));
    }
    text_add(text, "]}");
}

static void write_components(Text *text) {
    static const char *const SCHEMAS[] = {"requests.json", "results.json", "resources.json"};
    json_t *components = load("components.json");
    add_headers(text, json_object_get(components, "responses"));
    text_add(text, ",\"components\":{");
    write_contents(text, components);
    json_decref(components);
    text_add(text, ",\"schemas\":{");
    write_datatypes(text);
    text_add(text, ",");
    op_paths_write_names(text);
    for (int i = 0; i < COUNT_OF(SCHEMAS); i++) {
        json_t *schemas = load(SCHEMAS[i]);
        text_add(text, ",");
        write_contents(text, schemas);
        json_decref(schemas);
    }
    text_add(text, "}}");
}

Status route_openapi(Call *call, Error *error) {
    Text *text = &call->reply.text;
    text_add(text, HEAD);
    json_t *operations = load("operations.json");
    Status status = write_paths(text, operations, error);
    json_decref(operations);
    TRY(status);
    write_components(text);
    text_add(text, "}\n");
    return call_reply(call, CONTENT_JSON, error);
}
