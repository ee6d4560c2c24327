/* Connects the options to the client, and the client's errors to exit codes. */
#include "client/cli/session.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/files/read.h"
#include "client/cli/json.h"
#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/progress.h"
#include "kernels/core/util.h"

enum { RETRIES = 3, FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 2000 };
enum { HTTP_UNAUTHORIZED = 401, HTTP_NOT_FOUND = 404, HTTP_SERVER_ERROR = 500 };

static const char *environment(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

const char *session_url(void) {
    return option_text(OPTION_URL, environment("TENSORPOST_URL", "http://127.0.0.1:8000"));
}

bool session_has_key(void) {
    return option_is_set(OPTION_KEY_FILE) || environment("TENSORPOST_API_KEY", NULL);
}

static const char *api_key(void) {
    static const char *from_file;
    if (!option_is_set(OPTION_KEY_FILE))
        return environment("TENSORPOST_API_KEY", NULL);
    if (!from_file) {
        const char *path = option_text(OPTION_KEY_FILE, "");
        if (strcmp(path, "-") != 0 && !file_exists(path)) /* not shown, as it may be the key */
            quit(EXIT_USAGE, "--key-file names no file; a key itself goes in TENSORPOST_API_KEY");
        const char *text = file_text(file_read(path));
        text += strspn(text, " \t\r\n");
        from_file = printed("%.*s", (int)strcspn(text, " \t\r\n"), text);
    }
    return from_file;
}

static void release_client(void *client) {
    tp_client_destroy(client);
}

tp_client *session_create(const char *url) {
    tp_client *client = own(tp_client_create(url), release_client);
    long timeout_ms = (long)ceil(option_seconds(OPTION_TIMEOUT, 0) * 1000);
    int retries = (int)min_i64(option_integer(OPTION_RETRIES, 0, RETRIES), INT_MAX);
    const char *ca_file = option_text(OPTION_CA_FILE, environment("TENSORPOST_CA_FILE", NULL));
    if (tp_client_set_api_key(client, api_key()) || tp_client_set_ca_file(client, ca_file) ||
        tp_client_set_timeouts(client, 0, timeout_ms) ||
        tp_client_set_retries(client, retries, FIRST_PAUSE_MS, LONGEST_PAUSE_MS) ||
        tp_client_set_replica(client, option_text(OPTION_REPLICA, NULL)) ||
        tp_client_set_progress(client, progress_of_call, NULL))
        quit(EXIT_USAGE, "%s", tp_last_error(client)->message);
    return client;
}

tp_client *session(void) {
    static tp_client *client;
    if (!client)
        client = session_create(session_url());
    return client;
}

/* A proxy or another program. A load balancer may use the server's codes, but names no replica. */
static bool is_from_stranger(const tp_error *error) {
    return !*error->code || (error->http_status > HTTP_SERVER_ERROR && !*error->replica);
}

static ExitCode exit_code_of(const tp_error *error) {
    switch (error->status) {
    case TP_ERROR_ARGUMENT:
        return EXIT_USAGE;
    case TP_ERROR_CONNECTION:
    case TP_ERROR_TIMEOUT:
    case TP_ERROR_PROTOCOL:
        return EXIT_UNREACHABLE;
    case TP_ERROR_SERVER:
        return is_from_stranger(error) ? EXIT_UNREACHABLE : EXIT_REFUSED;
    default:
        return EXIT_REFUSED;
    }
}

static const char *hint_for(const tp_error *error) {
    if (error->may_have_run && error->status != TP_ERROR_PROTOCOL)
        return "The request was sent, so the server may have carried it out.";
    if (error->http_status == HTTP_UNAUTHORIZED)
        return "Set TENSORPOST_API_KEY, or use --key-file.";
    if (exit_code_of(error) == EXIT_UNREACHABLE)
        return "`tensorpost doctor` looks for the cause.";
    if (error->http_status >= HTTP_SERVER_ERROR && *error->request_id)
        return printed("The server's log has it as request %s.", error->request_id);
    return NULL;
}

static void add_text(json_t *object, const char *key, const char *text) {
    if (*text)
        json_object_set_new(object, key, json_of_text(text));
}

static json_t *details_of(const tp_error *error) {
    json_t *details = own_json(json_object());
    add_text(details, "code", error->code);
    add_text(details, "field", error->field);
    add_text(details, "request_id", error->request_id);
    add_text(details, "replica", error->replica);
    if (error->http_status)
        json_object_set_new(details, "http_status", json_integer(error->http_status));
    if (error->may_have_run)
        json_object_set_new(details, "may_have_run", json_true());
    return details;
}

static bool keeps_places;

void session_keep_places(void) {
    keeps_places = true;
}

/* A line and column in JSON that the command composed would be taken for the user's file's. */
static const char *without_place(const char *message) {
    int length = 0;
    sscanf(message, "line %*[0-9], column %*[0-9]: %n", &length);
    return message + length;
}

void session_check(tp_status status) {
    if (status == TP_OK)
        return;
    const tp_error *error = tp_last_error(session());
    const char *message = keeps_places ? error->message : without_place(error->message);
    if (*error->field && !option_is_set(OPTION_JSON))
        message = printed("%s (at %s)", message, error->field);
    quit_with(exit_code_of(error), message, details_of(error), hint_for(error));
}

tp_result *session_take(tp_status status, tp_result **result) {
    session_check(status);
    return own_result(*result);
}

bool session_lacks(tp_status status) {
    const tp_error *error = tp_last_error(session());
    return status == TP_ERROR_SERVER && error->http_status == HTTP_NOT_FOUND && *error->code;
}

void session_quit_lacking(const char *kind, const char *name, tp_strings names) {
    NameSearch search = {.typed = name};
    for (size_t i = 0; i < names.count; i++)
        names_offer(&search, names.items[i]);
    const char *message = printed("there is no %s \"%s\"%s", kind, name, suggestion(&search, ""));
    quit_with(EXIT_REFUSED, message, details_of(tp_last_error(session())), NULL);
}

tp_strings session_names(tp_status (*list)(tp_client *client, tp_result **result)) {
    tp_result *result;
    if (list(session(), &result) != TP_OK)
        return (tp_strings){0};
    size_t count = tp_result_count(own_result(result));
    if (count == 0)
        return tp_result_names(result);
    const char **names = allocate(count, sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = tp_result_tensor(result, i)->name;
    return (tp_strings){count, names};
}
