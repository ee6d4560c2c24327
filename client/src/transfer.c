/* One message and its reply: the URL, the headers, and the bytes as they come. */
#include "client/src/transfer.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/src/result.h"

#if !CURL_AT_LEAST_VERSION(7, 80, 0)
#error "libcurl 7.80 or later is needed, to keep it from resending what must be sent once"
#endif

#define HEAD_LENGTH "Inference-Header-Content-Length:"
#define REPLICA "Tensorpost-Replica:"
#define EVENTS_TYPE "Content-Type: text/event-stream"

enum { RECEIVE_BUFFER_BYTES = 64 << 10, EXPECT_BYTES = 64 << 10 };

int transfer_http_status(const Transfer *transfer) {
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

/* In any case. The first letter, which is quick to compare, rules out most lines. */
static bool starts_with(Piece line, const char *start) {
    return line.bytes > 0 && (*(const char *)line.data | ' ') == (*start | ' ') &&
           line.bytes >= strlen(start) && strncasecmp(line.data, start, strlen(start)) == 0;
}

/* Copies the line's value if it is that header. Only printable ASCII is taken, as it may be sent
 * back. The line need not end with NUL. */
static bool read_header(Piece line, const char *name, char *value, size_t size) {
    if (!starts_with(line, name))
        return false;
    const char *next = (const char *)line.data + strlen(name);
    const char *end = (const char *)line.data + line.bytes;
    while (next < end && (*next == ' ' || *next == '\t'))
        next++;
    size_t length = 0;
    while (next < end && length + 1 < size && *next >= ' ' && *next <= '~')
        value[length++] = *next++;
    value[length] = '\0';
    return true;
}

static size_t receive_header(char *data, size_t size, size_t count, void *context) {
    Transfer *transfer = context;
    Origin *origin = &transfer->origin;
    Piece line = {data, size * count};
    char length[32];
    if (read_header(line, HEAD_LENGTH, length, sizeof length) &&
        transfer_http_status(transfer) == HTTP_OK)
        transfer->text_left = strtoull(length, NULL, 10);
    read_header(line, REPLICA, origin->replica, sizeof origin->replica);
    read_header(line, "X-Request-Id:", origin->request_id, sizeof origin->request_id);
    transfer->has_events |= starts_with(line, EVENTS_TYPE);
    return line.bytes;
}

/* When a kept connection breaks, libcurl sends the request again unasked. */
static int begin_sending(void *context, char *peer, char *local, int peer_port, int local_port) {
    (void)peer, (void)local, (void)peer_port, (void)local_port;
    Transfer *transfer = context;
    bool is_allowed = transfer->sends++ == 0 || transfer->repetition == REPEAT_SAFELY;
    return is_allowed ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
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

static bool ask_for_replica(Transfer *transfer, const char *replica) {
    char line[sizeof REPLICA + sizeof transfer->origin.replica];
    snprintf(line, sizeof line, REPLICA " %s", replica);
    return add_header(transfer, line);
}

static bool set_headers(Transfer *transfer, const Endpoint *endpoint, const Message *message,
                        const char *replica) {
    char head_length[64];
    snprintf(head_length, sizeof head_length, HEAD_LENGTH " %zu", message->head.bytes);
    /* libcurl adds Expect to a large body, at the cost of a round trip. An empty one removes it. */
    return (transfer->body.bytes < EXPECT_BYTES || add_header(transfer, "Expect:")) &&
           add_header(transfer, "Content-Type: application/octet-stream") &&
           (message->head.bytes == 0 || add_header(transfer, head_length)) &&
           (!message->prefers_job || add_header(transfer, "Prefer: respond-async")) &&
           (!replica || ask_for_replica(transfer, replica)) &&
           (!endpoint->authorization || add_header(transfer, endpoint->authorization));
}

static CURLcode set_url(CURL *curl, const Endpoint *endpoint, const Message *message) {
    char *name = curl_easy_escape(curl, message->name ? message->name : "", 0);
    const char *query = message->query ? message->query : "";
    char *url = name ? malloc(strlen(endpoint->url) + strlen(message->path) + strlen(name) +
                              strlen(query) + 1)
                     : NULL;
    CURLcode code = CURLE_OUT_OF_MEMORY;
    if (url) {
        stpcpy(stpcpy(stpcpy(stpcpy(url, endpoint->url), message->path), name), query);
        code = curl_easy_setopt(curl, CURLOPT_URL, url);
    }
    free(url);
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
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->curl_message);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, begin_sending);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    if (endpoint->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
        CURLcode code = curl_easy_setopt(curl, CURLOPT_CAINFO, endpoint->ca_file);
        if (code != CURLE_OK)
            return code;
    }
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    return curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    return curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
}

static void expect_reply(Transfer *transfer) {
    transfer->text_left = SIZE_MAX;
    transfer->has_events = false;
    transfer->sends = 0;
    transfer->origin.replica[0] = transfer->origin.request_id[0] = '\0';
    transfer->failure.status = TP_OK;
    transfer->curl_message[0] = '\0';
}

/* Setting options is a good part of a small call's cost, so the handle keeps those that it has. */
static CURLcode set_up(Transfer *transfer, const Endpoint *endpoint) {
    if (transfer->edition == endpoint->edition)
        return CURLE_OK;
    curl_easy_reset(transfer->curl);
    CURLcode code = set_options(transfer, endpoint);
    transfer->edition = code == CURLE_OK ? endpoint->edition : 0;
    return code;
}

static CURLcode set_message(Transfer *transfer, const Endpoint *endpoint, const Message *message) {
    CURL *curl = transfer->curl;
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, endpoint->total_ms);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    CURLcode code = set_url(curl, endpoint, message);
    if (code == CURLE_OK)
        code = body_attach(&transfer->body, curl);
    return code == CURLE_OK ? curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, message->method) : code;
}

tp_status transfer_prepare(Transfer *transfer, const Endpoint *endpoint, const Message *message,
                           const char *replica, Failure *failure) {
    if (!transfer->curl)
        transfer->curl = curl_easy_init();
    transfer->result = result_create(message->reply);
    transfer->events = (EventReader){message->on_step, message->context};
    transfer->repetition = message->repetition;
    expect_reply(transfer);
    bool has_body = message->head.bytes > 0 || message->piece_count > 0;
    if (!transfer->curl || !transfer->result ||
        (has_body && !body_create(&transfer->body, message)) ||
        !set_headers(transfer, endpoint, message, replica))
        return failure_no_memory(failure);

    CURLcode code = set_up(transfer, endpoint);
    if (code == CURLE_OK)
        code = set_message(transfer, endpoint, message);
    if (code == CURLE_OUT_OF_MEMORY)
        return failure_no_memory(failure);
    if (code != CURLE_OK)
        return failure_set(failure, TP_ERROR_ARGUMENT, "libcurl refuses the request: %s",
                           curl_easy_strerror(code));
    return TP_OK;
}

void transfer_rewind(Transfer *transfer, long limit_ms) {
    result_clear(transfer->result);
    body_rewind(&transfer->body);
    expect_reply(transfer);
    curl_easy_setopt(transfer->curl, CURLOPT_TIMEOUT_MS, limit_ms);
}

int64_t transfer_retry_after_ms(const Transfer *transfer) {
    curl_off_t seconds = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &seconds);
    return seconds < 0 ? 0 : (seconds < INT32_MAX ? seconds : INT32_MAX) * 1000;
}

static uint64_t count_of(const Transfer *transfer, CURLINFO which) {
    curl_off_t count = 0;
    curl_easy_getinfo(transfer->curl, which, &count);
    return count > 0 ? (uint64_t)count : 0;
}

void transfer_measure(const Transfer *transfer, tp_progress *progress) {
    progress->sent = count_of(transfer, CURLINFO_SIZE_UPLOAD_T);
    progress->to_send = transfer->body.bytes;
    progress->received = count_of(transfer, CURLINFO_SIZE_DOWNLOAD_T);
    progress->to_receive = count_of(transfer, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T);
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
