/* A client: where its server is, how it is to be called, and why the latest call failed. */
#include "client/src/client.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

enum { CONNECT_MS = 10000, KEPT_CONNECTIONS = 256 };

const char *tp_version(void) {
    return VERSION_TEXT(TP_VERSION_MAJOR, TP_VERSION_MINOR, TP_VERSION_PATCH);
}

static void start_libraries(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

Failure *client_failure(tp_client *client) {
    return &client->failure;
}

const tp_error *tp_last_error(const tp_client *client) {
    static const tp_error no_client = {
        TP_ERROR_MEMORY, 0, "", "", "the client is out of memory", "", ""};
    if (!client)
        return &no_client;
    const Failure *failure = &client->failure;
    tp_error *error = (tp_error *)&client->error;
    *error = (tp_error){failure->status,         failure->http_status, failure->code,
                        failure->field,          failure->message,     failure->origin.request_id,
                        failure->origin.replica, failure->attempts,    failure->may_have_run};
    return error;
}

static const char *environment(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

static char *without_trailing_slashes(const char *url) {
    size_t length = strlen(url);
    while (length > 0 && url[length - 1] == '/')
        length--;
    return strndup(url, length);
}

tp_client *tp_client_create(const char *url) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libraries);
    tp_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    TAILQ_INIT(&client->running);
    TAILQ_INIT(&client->paused);
    TAILQ_INIT(&client->ended);
    TAILQ_INIT(&client->spare);
    const char *key = url ? NULL : environment("TENSORPOST_API_KEY", NULL);
    if (!url)
        url = environment("TENSORPOST_URL", "http://127.0.0.1:8000");
    client->endpoint =
        (Endpoint){.url = without_trailing_slashes(url), .connect_ms = CONNECT_MS, .edition = 1};
    const char *ca_file = environment("TENSORPOST_CA_FILE", NULL);
    client->endpoint.ca_file = ca_file ? strdup(ca_file) : NULL;
    client->backoff = backoff_default();
    client->multi = curl_multi_init();
    tp_status keyed = tp_client_set_api_key(client, key);
    client->bad_environment_key = keyed != TP_OK;
    if (!client->endpoint.url || !client->multi || keyed == TP_ERROR_MEMORY ||
        (ca_file && !client->endpoint.ca_file)) {
        tp_client_destroy(client);
        return NULL;
    }
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
    return client;
}

void tp_client_destroy(tp_client *client) {
    if (!client)
        return;
    calls_destroy(client);
    replicas_destroy(&client->replicas);
    curl_multi_cleanup(client->multi);
    free(client->endpoint.url);
    free(client->endpoint.authorization);
    free(client->endpoint.ca_file);
    free(client);
}

tp_status tp_client_set_api_key(tp_client *client, const char *key) {
    if (!client)
        return TP_ERROR_MEMORY;
    /* A line break would start a header of the key's choosing. The message never shows the key. */
    for (size_t i = 0; key && key[i]; i++)
        if (key[i] <= ' ' || key[i] > '~')
            return failure_set(&client->failure, TP_ERROR_ARGUMENT,
                               "an API key is printable ASCII without spaces, but its byte %zu is "
                               "0x%02x",
                               i, (unsigned char)key[i]);
    char *line = NULL;
    if (key && asprintf(&line, "Authorization: Bearer %s", key) < 0)
        return failure_no_memory(&client->failure);
    free(client->endpoint.authorization);
    client->endpoint.authorization = line;
    client->bad_environment_key = false;
    return TP_OK;
}

tp_status tp_client_set_timeouts(tp_client *client, long connect_ms, long total_ms) {
    if (!client)
        return TP_ERROR_MEMORY;
    if (connect_ms < 0 || total_ms < 0)
        return failure_set(&client->failure, TP_ERROR_ARGUMENT,
                           "timeouts are 0 or more milliseconds, not %ld and %ld", connect_ms,
                           total_ms);
    client->endpoint.connect_ms = connect_ms > 0 ? connect_ms : CONNECT_MS;
    client->endpoint.total_ms = total_ms;
    client->endpoint.edition++;
    return TP_OK;
}

tp_status tp_client_set_ca_file(tp_client *client, const char *path) {
    if (!client)
        return TP_ERROR_MEMORY;
    if (path && access(path, R_OK) != 0)
        return failure_set(&client->failure, TP_ERROR_ARGUMENT, "cannot read the CA file %s: %s",
                           path, strerror(errno));
    char *copy = path ? strdup(path) : NULL;
    if (path && !copy)
        return failure_no_memory(&client->failure);
    free(client->endpoint.ca_file);
    client->endpoint.ca_file = copy;
    client->endpoint.edition++;
    return TP_OK;
}

tp_status tp_client_set_retries(tp_client *client, int retries, long first_pause_ms,
                                long longest_pause_ms) {
    if (!client)
        return TP_ERROR_MEMORY;
    if (retries < 0 || first_pause_ms < 0 || longest_pause_ms < first_pause_ms)
        return failure_set(&client->failure, TP_ERROR_ARGUMENT,
                           "retries and pauses are 0 or more, and the first pause is at most the "
                           "longest; these are %d, %ld and %ld",
                           retries, first_pause_ms, longest_pause_ms);
    client->backoff.retries = retries;
    client->backoff.first_ms = first_pause_ms;
    client->backoff.longest_ms = longest_pause_ms;
    return TP_OK;
}

tp_status tp_client_set_replica(tp_client *client, const char *replica) {
    if (!client)
        return TP_ERROR_MEMORY;
    if (replicas_pin(&client->replicas, replica ? replica : ""))
        return TP_OK;
    return failure_set(&client->failure, TP_ERROR_ARGUMENT,
                       "a replica's name is up to %zu characters of printable ASCII",
                       sizeof client->replicas.pinned - 1);
}

const char *tp_last_replica(const tp_client *client) {
    return client ? client->last_origin.replica : "";
}

tp_status tp_client_set_progress(tp_client *client, tp_progress_handler handler, void *context) {
    if (!client)
        return TP_ERROR_MEMORY;
    client->on_progress = handler;
    client->progress_context = context;
    return TP_OK;
}
