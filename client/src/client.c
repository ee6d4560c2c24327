/* A client and its calls. Every call, waited for at once or not, goes through one multi handle,
 * which keeps the connections. */
#include "client/src/client.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>

#include "client/src/request.h"
#include "client/src/transfer.h"

enum { CONNECT_MS = 10000, KEPT_CONNECTIONS = 256, POLL_MS = 1000 };

typedef TAILQ_HEAD(CallList, tp_call) CallList;

struct tp_call {
    tp_client *client;
    CallList *list; /* the one of the client's lists that it is in */
    TAILQ_ENTRY(tp_call) link;
    void *context;
    Transfer transfer;
    CURLcode outcome;
};

struct tp_client {
    Endpoint endpoint;
    CURLM *multi;
    CallList running;
    CallList ended;
    CallList spare;
    bool bad_environment_key; /* every call fails until a key is set */
    Failure failure;
    tp_error error; /* a view of `failure` */
};

static void start_libraries(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

Failure *client_failure(tp_client *client) {
    return &client->failure;
}

const tp_error *tp_last_error(const tp_client *client) {
    static const tp_error no_client = {TP_ERROR_MEMORY, 0, "", "", "the client is out of memory"};
    if (!client)
        return &no_client;
    const Failure *failure = &client->failure;
    tp_error *error = (tp_error *)&client->error;
    *error = (tp_error){failure->status, failure->http_status, failure->code, failure->field,
                        failure->message};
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
    TAILQ_INIT(&client->ended);
    TAILQ_INIT(&client->spare);
    const char *key = url ? NULL : environment("TENSORPOST_API_KEY", NULL);
    if (!url)
        url = environment("TENSORPOST_URL", "http://127.0.0.1:8000");
    client->endpoint = (Endpoint){.url = without_trailing_slashes(url), .connect_ms = CONNECT_MS};
    client->multi = curl_multi_init();
    tp_status keyed = tp_client_set_api_key(client, key);
    client->bad_environment_key = keyed != TP_OK;
    if (!client->endpoint.url || !client->multi || keyed == TP_ERROR_MEMORY) {
        tp_client_destroy(client);
        return NULL;
    }
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
    return client;
}

static void destroy_calls(tp_client *client, CallList *list) {
    for (tp_call *call = TAILQ_FIRST(list), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (list == &client->running)
            curl_multi_remove_handle(client->multi, call->transfer.curl);
        transfer_destroy(&call->transfer);
        free(call);
    }
}

void tp_client_destroy(tp_client *client) {
    if (!client)
        return;
    destroy_calls(client, &client->running);
    destroy_calls(client, &client->ended);
    destroy_calls(client, &client->spare);
    curl_multi_cleanup(client->multi);
    free(client->endpoint.url);
    free(client->endpoint.authorization);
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
    return TP_OK;
}

static void move_call(tp_call *call, CallList *list) {
    tp_client *client = call->client;
    if (call->list == &client->running)
        curl_multi_remove_handle(client->multi, call->transfer.curl);
    if (call->list)
        TAILQ_REMOVE(call->list, call, link);
    TAILQ_INSERT_TAIL(list, call, link);
    call->list = list;
}

void tp_cancel(tp_call *call) {
    if (!call)
        return;
    move_call(call, &call->client->spare);
    transfer_clear(&call->transfer);
}

static tp_call *spare_call(tp_client *client) {
    if (!TAILQ_EMPTY(&client->spare))
        return TAILQ_LAST(&client->spare, CallList);
    tp_call *call = calloc(1, sizeof *call);
    if (call) {
        call->client = client;
        move_call(call, &client->spare);
    }
    return call;
}

static tp_status check_multi(tp_client *client, CURLMcode code) {
    if (code == CURLM_OK)
        return TP_OK;
    tp_status status = code == CURLM_OUT_OF_MEMORY ? TP_ERROR_MEMORY : TP_ERROR_CONNECTION;
    return failure_set(&client->failure, status, "libcurl failed: %s", curl_multi_strerror(code));
}

static tp_status start_call(tp_client *client, const Message *message, tp_call **started) {
    *started = NULL;
    if (client->bad_environment_key)
        return failure_set(&client->failure, TP_ERROR_ARGUMENT,
                           "TENSORPOST_API_KEY must be printable ASCII without spaces");
    tp_call *call = spare_call(client);
    if (!call)
        return failure_no_memory(&client->failure);
    Transfer *transfer = &call->transfer;
    tp_status status = transfer_prepare(transfer, &client->endpoint, message, &client->failure);
    if (status == TP_OK) {
        curl_easy_setopt(transfer->curl, CURLOPT_PRIVATE, call);
        status = check_multi(client, curl_multi_add_handle(client->multi, transfer->curl));
    }
    if (status != TP_OK) {
        transfer_clear(transfer);
        return status;
    }
    move_call(call, &client->running);
    *started = call;
    return TP_OK;
}

/* Moves every transfer on, after waiting up to `wait_ms` for one to be ready. */
static tp_status advance(tp_client *client, int wait_ms) {
    CURLMcode code = CURLM_OK;
    int count;
    if (wait_ms > 0)
        code = curl_multi_wait(client->multi, NULL, 0, wait_ms, NULL);
    if (code == CURLM_OK)
        code = curl_multi_perform(client->multi, &count);
    for (CURLMsg *news; (news = curl_multi_info_read(client->multi, &count));) {
        char *owner;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &owner);
        tp_call *call = (tp_call *)owner;
        call->outcome = news->data.result;
        move_call(call, &client->ended);
    }
    return check_multi(client, code);
}

tp_status tp_wait(tp_call *call, tp_result **result) {
    if (result)
        *result = NULL;
    if (!call)
        return TP_ERROR_ARGUMENT;
    tp_client *client = call->client;
    tp_status status = TP_OK;
    while (status == TP_OK && call->list == &client->running)
        status = advance(client, POLL_MS);
    if (status == TP_OK)
        status = transfer_finish(&call->transfer, &client->endpoint, call->outcome, result,
                                 &client->failure);
    tp_cancel(call);
    return status;
}

int64_t client_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

tp_status tp_wait_any(tp_client *client, long timeout_ms, tp_call **call) {
    *call = NULL;
    if (!client)
        return TP_ERROR_MEMORY;
    if (TAILQ_EMPTY(&client->running) && TAILQ_EMPTY(&client->ended))
        return failure_set(&client->failure, TP_ERROR_ARGUMENT, "there is no call to wait for");
    int64_t started = client_now_ms();
    while (TAILQ_EMPTY(&client->ended)) {
        int64_t left = timeout_ms < 0 ? POLL_MS : timeout_ms - (client_now_ms() - started);
        tp_status status = advance(client, left < POLL_MS ? (int)left : POLL_MS);
        if (status != TP_OK)
            return status;
        if (left <= 0 && TAILQ_EMPTY(&client->ended))
            return failure_set(&client->failure, TP_ERROR_TIMEOUT, "no call ended within %ld ms",
                               timeout_ms);
    }
    *call = TAILQ_FIRST(&client->ended);
    return TP_OK;
}

void *tp_call_context(const tp_call *call) {
    return call ? call->context : NULL;
}

tp_status tp_submit(tp_client *client, tp_request *request, void *context, tp_call **call) {
    if (call)
        *call = NULL;
    if (!client)
        return TP_ERROR_MEMORY;
    Message message;
    tp_call *started = NULL;
    tp_status status = request_message(request, &message, &client->failure);
    if (status == TP_OK)
        status = start_call(client, &message, &started);
    if (!started)
        return status;
    started->context = context;
    /* Send now, so that the server works while the caller does. */
    status = advance(client, 0);
    if (status != TP_OK)
        tp_cancel(started);
    else if (call)
        *call = started;
    return status;
}

tp_status tp_run(tp_client *client, tp_request *request, tp_result **result) {
    if (result)
        *result = NULL;
    tp_call *call;
    tp_status status = tp_submit(client, request, NULL, &call);
    return status == TP_OK ? tp_wait(call, result) : status;
}

tp_status client_exchange(tp_client *client, const Message *message, tp_result **result) {
    tp_call *call;
    tp_status status = start_call(client, message, &call);
    return status == TP_OK ? tp_wait(call, result) : status;
}

tp_status tp_stream(tp_client *client, tp_request *request, tp_step_handler on_step, void *context,
                    tp_result **result) {
    if (result)
        *result = NULL;
    if (!client)
        return TP_ERROR_MEMORY;
    if (!on_step)
        return failure_set(&client->failure, TP_ERROR_ARGUMENT, "tp_stream needs a handler");
    request_set_streaming(request, true);
    Message message;
    tp_status status = request_message(request, &message, &client->failure);
    message.on_step = on_step;
    message.context = context;
    if (status == TP_OK)
        status = client_exchange(client, &message, result);
    request_set_streaming(request, false);
    return status;
}
