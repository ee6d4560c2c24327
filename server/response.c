/* Turns a Reply into libmicrohttpd's response. */
#include "server/response.h"

#include <stdlib.h>
#include <string.h>

#include "api/formats/chars.h"
#include "api/tensor_binary.h"
#include "api/v2/compression.h"
#include "kernels/core/util.h"

/* A body in one piece leaves in the same send as the head. That is worth a copy of this much. */
#define JOINED_BYTES (32 * KIB)

#define PAGE_POLICY                                                                        \
    "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; " \
    "form-action 'self'; frame-ancestors 'none'"

/* The headers that a page of another origin may send, and read. */
#define BOTH_WAYS HEADER_JSON_LENGTH ", " HEADER_REPLICA ", " HEADER_REQUEST_ID
#define TAKEN_FROM_PAGES "Authorization, Content-Type, Content-Encoding, Prefer, " BOTH_WAYS
#define SHOWN_TO_PAGES "Location, Retry-After, Preference-Applied, " BOTH_WAYS

static bool join_if_small(Reply *reply) {
    size_t bytes = 0;
    for (int i = 0; i < reply->tensor_count; i++)
        bytes += reply->tensors[i].bytes;
    if (bytes > JOINED_BYTES)
        return false;
    for (int i = 0; i < reply->tensor_count; i++) {
        if (reply->tensors[i].bytes > 0)
            text_append(&reply->text, reply->tensors[i].data, reply->tensors[i].bytes);
    }
    return true;
}

static struct MHD_Response *create_response(Reply *reply) {
    if (reply->compressed) {
        struct MHD_IoVec whole = {buffer_data(reply->compressed), reply->compressed_bytes};
        return MHD_create_response_from_iovec(&whole, 1, NULL, NULL);
    }
    bool joined = join_if_small(reply);
    if (reply->text.failed)
        return NULL;
    struct MHD_IoVec text = {text_string(&reply->text), reply->text.length};
    if (joined)
        return MHD_create_response_from_iovec(&text, 1, NULL, NULL);
    unsigned count = 1 + (unsigned)reply->tensor_count;
    struct MHD_IoVec *parts = malloc(count * sizeof *parts);
    if (!parts)
        return NULL;
    parts[0] = text;
    for (int i = 0; i < reply->tensor_count; i++)
        parts[i + 1] = (struct MHD_IoVec){reply->tensors[i].data, reply->tensors[i].bytes};
    struct MHD_Response *response = MHD_create_response_from_iovec(parts, count, NULL, NULL);
    free(parts);
    return response;
}

/* Gives a header to libmicrohttpd, or writes it out. */
typedef bool (*HeaderSink)(void *target, const char *name, const char *value);

static bool give_headers(const Request *request, size_t text_bytes, HeaderSink sink, void *target) {
    const Call *call = &request->call;
    const Reply *reply = &call->reply;
    const char *type = reply->content_type;
    bool is_page = type && strncmp(type, "text/html", strlen("text/html")) == 0;
    bool is_preflight = request->is_shared && origins_is_preflight(&request->head);
    char text_size[CHARS_MAX + 1];
    *chars_print_signed(text_size, (int64_t)text_bytes) = '\0';
    const struct {
        bool wanted;
        const char *name;
        const char *value;
    } headers[] = {
        {type != NULL, MHD_HTTP_HEADER_CONTENT_TYPE, type},
        {true, HEADER_REPLICA, call->api->replica},
        {true, HEADER_REQUEST_ID, call->request_id},
        {true, "X-Content-Type-Options", "nosniff"},
        {is_page, "Content-Security-Policy", PAGE_POLICY},
        {reply->compressed != NULL, MHD_HTTP_HEADER_CONTENT_ENCODING,
         compression_name(reply->compression)},
        {reply->names_text_size, HEADER_JSON_LENGTH, text_size},
        {reply->http_status == MHD_HTTP_UNAUTHORIZED, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer"},
        {reply->http_status == MHD_HTTP_METHOD_NOT_ALLOWED, MHD_HTTP_HEADER_ALLOW, call->allow},
        {reply->http_status == MHD_HTTP_TOO_MANY_REQUESTS, MHD_HTTP_HEADER_RETRY_AFTER, "1"},
        {reply->location[0] != '\0', MHD_HTTP_HEADER_LOCATION, reply->location},
        {reply->location[0] != '\0', "Preference-Applied", "respond-async"},
        {call->events != NULL, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache"},
        {call->events != NULL, "X-Accel-Buffering", "no"}, /* or nginx holds them back */
        {request->is_shared, "Access-Control-Allow-Origin", request->head.origin},
        {request->is_shared, "Access-Control-Expose-Headers", SHOWN_TO_PAGES},
        {request->is_shared, MHD_HTTP_HEADER_VARY, "Origin"},
        {is_preflight, "Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, DELETE"},
        {is_preflight, "Access-Control-Allow-Headers", TAKEN_FROM_PAGES},
        {is_preflight, "Access-Control-Allow-Private-Network", "true"},
        {is_preflight, "Access-Control-Max-Age", "600"},
        {request->is_last || call->api->draining, MHD_HTTP_HEADER_CONNECTION, "close"},
    };
    for (int i = 0; i < COUNT_OF(headers); i++) {
        if (headers[i].wanted && !sink(target, headers[i].name, headers[i].value))
            return false;
    }
    return true;
}

static bool add_header(void *response, const char *name, const char *value) {
    return MHD_add_response_header(response, name, value) == MHD_YES;
}

static enum MHD_Result queue(Connection *connection, struct MHD_Response *response,
                             const Request *request, size_t text_bytes) {
    if (!response)
        return MHD_NO;
    enum MHD_Result result = MHD_NO;
    unsigned http_status = (unsigned)request->call.reply.http_status;
    if (give_headers(request, text_bytes, add_header, response))
        result = MHD_queue_response(connection_handle(connection), http_status, response);
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result response_send(Connection *connection, Request *request) {
    Reply *reply = &request->call.reply;
    size_t text_bytes = reply->text.length;
    return queue(connection, create_response(reply), request, text_bytes);
}

enum MHD_Result response_stream(Connection *connection, const Request *request,
                                MHD_ContentReaderCallback read, void *context) {
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, JOINED_BYTES, read, context, NULL);
    return queue(connection, response, request, 0);
}

static bool write_header(void *text, const char *name, const char *value) {
    text_printf(text, "%s: %s\r\n", name, value);
    return true;
}

void response_interject(Connection *connection, const Request *request) {
    const Reply *reply = &request->call.reply;
    Text text = {0};
    text_printf(&text, "HTTP/1.1 %d %s\r\nContent-Length: %zu\r\n", reply->http_status,
                MHD_get_reason_phrase_for((unsigned)reply->http_status), reply->text.length);
    give_headers(request, 0, write_header, &text);
    text_printf(&text, "\r\n%s", text_string(&reply->text));
    if (!text.failed && !reply->text.failed)
        connection_interject(connection, &text);
    text_destroy(&text);
}
