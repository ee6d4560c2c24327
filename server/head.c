#include "server/head.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "api/metrics/counters.h"
#include "api/tensor_binary.h"
#include "kernels/core/util.h"

/* Half of a connection's memory, which must also hold the reply's head and pieces of the body. */
#define LARGEST_HEAD (32 * KIB)

#define KNOWN(name, member, ...) \
    { name, sizeof(name) - 1, offsetof(Head, member), __VA_ARGS__ }

static const struct Known {
    const char *name;
    size_t length;
    size_t offset;
    bool may_differ; /* it can come twice, and the last counts */
} KNOWN_HEADERS[] = {
    KNOWN(MHD_HTTP_HEADER_ACCEPT_ENCODING, accept_encoding, true),
    KNOWN(MHD_HTTP_HEADER_AUTHORIZATION, authorization, false),
    KNOWN(MHD_HTTP_HEADER_CONTENT_ENCODING, content_encoding, false),
    KNOWN(MHD_HTTP_HEADER_CONTENT_LENGTH, content_length, false),
    KNOWN("Sec-Fetch-Mode", fetch_mode, false),
    KNOWN("Sec-Fetch-Site", fetch_site, false),
    KNOWN(HEADER_JSON_LENGTH, header_length, false),
    KNOWN(MHD_HTTP_HEADER_HOST, host, false),
    KNOWN("Origin", origin, false),
    KNOWN("Access-Control-Request-Method", preflight_method, false),
    KNOWN(HEADER_REPLICA, replica, true),
    KNOWN(HEADER_REQUEST_ID, request_id, true),
    KNOWN(MHD_HTTP_HEADER_TRANSFER_ENCODING, transfer_encoding, false),
};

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
    size_t length = strcspn(name, " \t");
    head->has_spaced_name |= name[length] != '\0';
    if (strcasecmp(name, "Prefer") == 0)
        head->prefers_job |= prefers_job(value);
    for (int i = 0; value && i < COUNT_OF(KNOWN_HEADERS); i++) {
        const struct Known *known = &KNOWN_HEADERS[i];
        if (length != known->length || strcasecmp(name, known->name) != 0)
            continue;
        const char **slot = (const char **)((char *)head + known->offset);
        if (*slot && !known->may_differ && strcmp(*slot, value) != 0)
            head->conflicting = known->name;
        else
            *slot = value;
    }
    return MHD_YES;
}

Head head_read(struct MHD_Connection *connection, const char *method, const char *path,
               const char *version) {
    Head head = {method, path, strcmp(version, MHD_HTTP_VERSION_1_1) == 0};
    MHD_get_connection_values(connection, MHD_HEADER_KIND, note_header, &head);
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);
    head.bytes = info ? info->header_size : 0;
    head.body_bytes = head.content_length ? strtoull(head.content_length, NULL, 10) : 0;
    head.announces_body =
        head.body_bytes > 0 || head.transfer_encoding || head.conflicting || head.has_spaced_name;
    return head;
}

bool head_is_too_large(const Head *head) {
    return head->bytes > LARGEST_HEAD;
}

Status head_check(const Head *head, Error *error) {
    if (head_is_too_large(head))
        return REFUSE(REFUSAL_HEAD_SIZE, error, STATUS_TOO_LARGE,
                      "the URL and headers have %zu bytes, and this server takes %zu", head->bytes,
                      LARGEST_HEAD);
    if (head->has_spaced_name)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "a header has a space before its colon; write \"Name: value\"");
    if (head->conflicting)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the header %s comes twice, with different values; send it once",
                    head->conflicting);
    if (head->transfer_encoding && head->content_length)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the request has both Content-Length and Transfer-Encoding; send one");
    if (head->transfer_encoding && !head->is_http_1_1)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "HTTP/1.0 has no Transfer-Encoding; send Content-Length");
    if (head->transfer_encoding && strcasecmp(head->transfer_encoding, "chunked") != 0)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "Transfer-Encoding \"%.40s\" is not supported; use chunked, or Content-Length",
                    head->transfer_encoding);
    return STATUS_OK;
}
