/* Turns a Reply into libmicrohttpd's response. */
#include "server/response.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/tensor_binary.h"
#include "api/v2/compression.h"
#include "kernels/core/util.h"

/* A body in one piece leaves in the same send as the head. That is worth a copy of this much. */
#define JOINED_BYTES (32 * KIB)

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

static bool add_headers(struct MHD_Response *response, const Call *call, size_t text_bytes) {
    const Reply *reply = &call->reply;
    char text_size[24];
    snprintf(text_size, sizeof text_size, "%zu", text_bytes);
    const struct {
        bool wanted;
        const char *name;
        const char *value;
    } headers[] = {
        {true, MHD_HTTP_HEADER_CONTENT_TYPE, reply->content_type},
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
        {call->api->draining, MHD_HTTP_HEADER_CONNECTION, "close"},
    };
    for (int i = 0; i < COUNT_OF(headers); i++) {
        if (headers[i].wanted &&
            MHD_add_response_header(response, headers[i].name, headers[i].value) != MHD_YES)
            return false;
    }
    return true;
}

static enum MHD_Result queue(struct MHD_Connection *connection, struct MHD_Response *response,
                             const Call *call, size_t text_bytes) {
    if (!response)
        return MHD_NO;
    enum MHD_Result result = MHD_NO;
    if (add_headers(response, call, text_bytes))
        result = MHD_queue_response(connection, (unsigned)call->reply.http_status, response);
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result response_send(struct MHD_Connection *connection, Call *call) {
    size_t text_bytes = call->reply.text.length;
    return queue(connection, create_response(&call->reply), call, text_bytes);
}

enum MHD_Result response_stream(struct MHD_Connection *connection, const Call *call,
                                MHD_ContentReaderCallback read, void *context) {
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, JOINED_BYTES, read, context, NULL);
    return queue(connection, response, call, 0);
}
