/* Checks a request's head, and gathers its body into one buffer. */
#include "server/request.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "api/tensor_binary.h"
#include "api/v2/compression.h"
#include "kernels/core/util.h"

#define FIRST_CHUNKED_BYTES (64 * KIB)

/* The headers that mean something here; NULL where absent. */
typedef struct Head {
    const char *authorization;
    const char *content_length;
    const char *content_encoding;
    const char *accept_encoding;
    const char *transfer_encoding;
    const char *header_length;
    bool prefers_job;
    const char *conflicting; /* the name of one that came twice, with two values */
} Head;

static const char **header_slot(Head *head, const char *name) {
    if (strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) == 0)
        return &head->content_length;
    if (strcasecmp(name, HEADER_JSON_LENGTH) == 0)
        return &head->header_length;
    if (strcasecmp(name, MHD_HTTP_HEADER_AUTHORIZATION) == 0)
        return &head->authorization;
    if (strcasecmp(name, MHD_HTTP_HEADER_CONTENT_ENCODING) == 0)
        return &head->content_encoding;
    if (strcasecmp(name, MHD_HTTP_HEADER_TRANSFER_ENCODING) == 0)
        return &head->transfer_encoding;
    return NULL;
}

/* `list` is like "wait=10, respond-async". */
static bool prefers_job(const char *list) {
    static const char WANTED[] = "respond-async";
    for (const char *at = list; at && *at; at += strcspn(at, ",")) {
        at += strspn(at, ", \t");
        if (strcspn(at, ",;= \t") == strlen(WANTED) && strncasecmp(at, WANTED, strlen(WANTED)) == 0)
            return true;
    }
    return false;
}

static enum MHD_Result note_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value) {
    (void)kind;
    Head *head = context;
    if (strcasecmp(name, MHD_HTTP_HEADER_ACCEPT_ENCODING) == 0) /* a list, so it may come twice */
        head->accept_encoding = value;
    if (strcasecmp(name, "Prefer") == 0)
        head->prefers_job |= prefers_job(value);
    const char **slot = header_slot(head, name);
    if (slot && value && *slot && strcmp(*slot, value) != 0)
        head->conflicting = name;
    else if (slot && value)
        *slot = value;
    return MHD_YES;
}

static Status check_framing(const Head *head, Error *error) {
    if (head->conflicting)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the header %s comes twice, with different values; send it once",
                    head->conflicting);
    if (head->transfer_encoding && head->content_length)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the request has both Content-Length and Transfer-Encoding; send one");
    if (head->transfer_encoding && strcasecmp(head->transfer_encoding, "chunked") != 0)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "Transfer-Encoding \"%.40s\" is not supported; use chunked, or Content-Length",
                    head->transfer_encoding);
    return STATUS_OK;
}

typedef struct QueryReader {
    Call *call;
    Error *error;
    Status status;
} QueryReader;

static enum MHD_Result note_query(void *context, enum MHD_ValueKind kind, const char *key,
                                  const char *value) {
    (void)kind;
    QueryReader *reader = context;
    reader->status = call_add_query(reader->call, key, value, reader->error);
    return reader->status == STATUS_OK ? MHD_YES : MHD_NO;
}

static Status check_size(const Upload *upload, size_t bytes, Error *error) {
    if (bytes <= upload->limit)
        return STATUS_OK;
    return FAIL(error, STATUS_TOO_LARGE,
                "the body has at least %zu bytes, and this server takes %zu; send less at once, or "
                "raise its --max-body",
                bytes, upload->limit);
}

static Status reserve(Upload *upload, Call *call, size_t capacity, Error *error) {
    Buffer *buffer;
    TRY(buffer_create(capacity + 1, &buffer, error));
    memcpy(buffer_data(buffer), call_body(call), call->body_bytes + 1);
    buffer_release(call->body);
    call->body = buffer;
    upload->capacity = capacity;
    return STATUS_OK;
}

Status request_read_head(struct MHD_Connection *connection, const char *method, const char *path,
                         const Keys *keys, Upload *upload, Call *call, Error *error) {
    Head head = {0};
    MHD_get_connection_values(connection, MHD_HEADER_KIND, note_header, &head);
    size_t length = head.content_length ? strtoull(head.content_length, NULL, 10) : 0;
    upload->announced = length > 0 || head.transfer_encoding || head.conflicting;
    call->header_length = head.header_length;
    call->prefers_job = head.prefers_job;

    /* Without a key, a request learns nothing of the routes, and is given no memory for a body. */
    Status routed = call_route(call, method, path, error);
    if (call_needs_key(call) || upload->announced)
        TRY(keys_authenticate(keys, head.authorization, &call->owner, error));
    TRY(routed);
    TRY(check_framing(&head, error));
    Compression compression;
    TRY(compression_of_request(head.content_encoding, &compression, error));
    if (compression)
        call_inflate_first(call, upload->limit);
    call->accepted = compression_of_reply(head.accept_encoding);
    QueryReader query = {call, error, STATUS_OK};
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, note_query, &query);
    TRY(query.status);
    TRY(check_size(upload, length, error));
    return length > 0 ? reserve(upload, call, length, error) : STATUS_OK;
}

Status request_add_body(Upload *upload, Call *call, const char *data, size_t bytes, Error *error) {
    size_t total = call->body_bytes + bytes;
    if (total > upload->capacity) {
        TRY(check_size(upload, total, error));
        size_t capacity = min_size(max_size(2 * total, FIRST_CHUNKED_BYTES), upload->limit);
        TRY(reserve(upload, call, capacity, error));
    }
    char *body = buffer_data(call->body);
    memcpy(body + call->body_bytes, data, bytes);
    body[total] = '\0';
    call->body_bytes = total;
    return STATUS_OK;
}
