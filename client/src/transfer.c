/* One message and its reply: the URL, the headers, and what libcurl's outcome means. */
#include "client/src/transfer.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/src/result.h"

#define HEAD_LENGTH "Inference-Header-Content-Length:"
#define EVENTS_TYPE "Content-Type: text/event-stream"

enum { RECEIVE_BUFFER_BYTES = 64 << 10, HTTP_OK = 200, HTTP_ACCEPTED = 202 };

static int http_status(const Transfer *transfer) {
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static size_t receive_header(char *line, size_t size, size_t count, void *context) {
    Transfer *transfer = context;
    size_t bytes = size * count, name_bytes = strlen(HEAD_LENGTH);
    if (bytes > name_bytes && strncasecmp(line, HEAD_LENGTH, name_bytes) == 0 &&
        http_status(transfer) == HTTP_OK) {
        char value[32] = ""; /* the line need not end with NUL */
        size_t value_bytes = bytes - name_bytes;
        memcpy(value, line + name_bytes,
               value_bytes < sizeof value ? value_bytes : sizeof value - 1);
        transfer->text_left = strtoull(value, NULL, 10);
    }
    if (bytes >= strlen(EVENTS_TYPE) && strncasecmp(line, EVENTS_TYPE, strlen(EVENTS_TYPE)) == 0)
        transfer->has_events = true;
    return bytes;
}

static size_t receive_body(char *data, size_t size, size_t count, void *context) {
    Transfer *transfer = context;
    size_t bytes = size * count;
    if (transfer->has_events)
        return events_receive(&transfer->events, data, bytes, transfer->result,
                              &transfer->failure) == TP_OK
                   ? bytes
                   : 0;
    size_t text = bytes < transfer->text_left ? bytes : transfer->text_left;
    transfer->text_left -= text;
    tp_status status = TP_OK;
    if (text > 0)
        status = result_append_text(transfer->result, data, text, &transfer->failure);
    if (status == TP_OK && bytes > text)
        status = result_append_raw(transfer->result, data + text, bytes - text, &transfer->failure);
    return status == TP_OK ? bytes : 0;
}

static bool add_header(Transfer *transfer, const char *line) {
    struct curl_slist *headers = curl_slist_append(transfer->headers, line);
    if (headers)
        transfer->headers = headers;
    return headers != NULL;
}

static bool set_headers(Transfer *transfer, const Endpoint *endpoint, const Message *message) {
    char head_length[64];
    snprintf(head_length, sizeof head_length, HEAD_LENGTH " %zu", message->head.bytes);
    /* A header without a value removes libcurl's own; Expect would cost a round trip. */
    return add_header(transfer, "Expect:") &&
           add_header(transfer, "Content-Type: application/octet-stream") &&
           (message->head.bytes == 0 || add_header(transfer, head_length)) &&
           (!message->prefers_job || add_header(transfer, "Prefer: respond-async")) &&
           (!endpoint->authorization || add_header(transfer, endpoint->authorization)) &&
           curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, transfer->headers) == CURLE_OK;
}

static CURLcode set_url(CURL *curl, const Endpoint *endpoint, const Message *message) {
    char *name = curl_easy_escape(curl, message->name ? message->name : "", 0);
    const char *query = message->query ? message->query : "";
    char *url;
    CURLcode code = CURLE_OUT_OF_MEMORY;
    if (name && asprintf(&url, "%s%s%s%s", endpoint->url, message->path, name, query) >= 0) {
        code = curl_easy_setopt(curl, CURLOPT_URL, url);
        free(url);
    }
    curl_free(name);
    return code;
}

static CURLcode set_options(Transfer *transfer, const Endpoint *endpoint) {
    CURL *curl = transfer->curl;
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_NODELAY, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L); /* ".." is a name like any other */
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, endpoint->connect_ms);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, endpoint->total_ms);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->curl_message);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    return curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    return curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
}

tp_status transfer_prepare(Transfer *transfer, const Endpoint *endpoint, const Message *message,
                           Failure *failure) {
    if (transfer->curl)
        curl_easy_reset(transfer->curl);
    else
        transfer->curl = curl_easy_init();
    transfer->result = result_create(message->reply);
    transfer->text_left = SIZE_MAX;
    transfer->has_events = false;
    transfer->events = (EventReader){message->on_step, message->context};
    transfer->failure.status = TP_OK;
    transfer->curl_message[0] = '\0';
    bool has_body = message->head.bytes > 0 || message->piece_count > 0;
    if (!transfer->curl || !transfer->result || !set_headers(transfer, endpoint, message) ||
        (has_body && !body_create(&transfer->body, message)))
        return failure_no_memory(failure);

    CURLcode code = set_options(transfer, endpoint);
    if (code == CURLE_OK)
        code = set_url(transfer->curl, endpoint, message);
    if (code == CURLE_OK && has_body)
        code = body_attach(&transfer->body, transfer->curl);
    if (code == CURLE_OK)
        code = curl_easy_setopt(transfer->curl, CURLOPT_CUSTOMREQUEST, message->method);
    if (code == CURLE_OUT_OF_MEMORY)
        return failure_no_memory(failure);
    if (code != CURLE_OK)
        return failure_set(failure, TP_ERROR_ARGUMENT, "libcurl refuses the request: %s",
                           curl_easy_strerror(code));
    return TP_OK;
}

static tp_status explain(const Transfer *transfer, const char *url, CURLcode code,
                         Failure *failure) {
    const char *why = *transfer->curl_message ? transfer->curl_message : curl_easy_strerror(code);
    switch (code) {
    case CURLE_OUT_OF_MEMORY:
        return failure_no_memory(failure);
    case CURLE_OPERATION_TIMEDOUT:
        return failure_set(failure, TP_ERROR_TIMEOUT, "%s took too long: %s", url, why);
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
        return failure_set(failure, TP_ERROR_ARGUMENT,
                           "cannot use the URL '%s' (%s); one looks like http://127.0.0.1:8000",
                           url, why);
    case CURLE_COULDNT_CONNECT:
        return failure_set(failure, TP_ERROR_CONNECTION,
                           "cannot reach %s (%s); is tensorpostd running there?", url, why);
    default:
        return failure_set(failure, TP_ERROR_CONNECTION, "the connection to %s failed: %s", url,
                           why);
    }
}

tp_status transfer_finish(Transfer *transfer, const Endpoint *endpoint, CURLcode code,
                          tp_result **result, Failure *failure) {
    if (transfer->failure.status != TP_OK) {
        *failure = transfer->failure;
        return failure->status;
    }
    /* A server that refuses early may hang up in mid-upload; its answer says more than that. */
    int answer = http_status(transfer);
    if (answer > HTTP_OK && answer != HTTP_ACCEPTED)
        return failure_from_reply(failure, answer, tp_result_json(transfer->result));
    if (code != CURLE_OK)
        return explain(transfer, endpoint->url, code, failure);
    if (transfer->has_events && !transfer->events.is_done)
        return failure_set(failure, TP_ERROR_PROTOCOL, "the events ended before the loop did");

    tp_status status = result_finish(transfer->result, failure);
    if (status == TP_OK && result) {
        *result = transfer->result;
        transfer->result = NULL;
    }
    return status;
}

void transfer_clear(Transfer *transfer) {
    curl_slist_free_all(transfer->headers);
    transfer->headers = NULL;
    tp_result_destroy(transfer->result);
    transfer->result = NULL;
    body_destroy(&transfer->body);
    events_destroy(&transfer->events);
}

void transfer_destroy(Transfer *transfer) {
    curl_easy_cleanup(transfer->curl);
    transfer_clear(transfer);
}
