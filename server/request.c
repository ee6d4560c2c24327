/* Lets a request in or refuses it, from its head alone, and gathers its body into one buffer. */
#include "server/request.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/admission.h"
#include "api/bounded_count.h"
#include "api/metrics/counters.h"
#include "api/routes.h"
#include "api/v2/compression.h"
#include "server/cold_copy.h"
#include "server/values.h"

#define ID_MARKS "._-:/+=@"

/* A larger body would not stay in a core's cache until it is read. */
#define COLD_BODY_BYTES (4 * MIB)

/* The longest text of a stranger that is searched for keys. In more, it could try many at once. */
enum { STRANGERS_BYTES = 256 };

const char *request_route(const Request *request) {
    return request->call.route ? request->call.route->path : "other";
}

bool request_is_probe(const Request *request) {
    const Route *route = request->call.route;
    return route && (route->step == route_live || route->step == route_ready);
}

/* What an operator needs most when the server is overloaded. */
static bool is_vital(const Request *request) {
    const Route *route = request->call.route;
    return route && !request->head.announces_body &&
           (request_is_probe(request) || route->step == route_metrics);
}

static bool may_repeat(const char *value, size_t longest, const char *marks, Gate *gate) {
    return value && value_is_word(value, longest, marks) &&
           !secrets_find(key_view_secrets(&gate->keys), value);
}

static void make_up_id(Gate *gate, char id[REQUEST_ID_BYTES]) {
    uint64_t count = ++gate->id_bits[0];
    const uint64_t halves[] = {draw_mix(count), draw_mix(count ^ gate->id_bits[1])};
    for (int i = 0; i < 32; i++)
        id[i] = "0123456789abcdef"[halves[i / 16] >> (i % 16 * 4) & 15];
    id[32] = '\0';
}

static void identify(Request *request, Gate *gate) {
    const Head *head = &request->head;
    Call *call = &request->call;
    if (may_repeat(head->request_id, REQUEST_ID_BYTES - 1, ID_MARKS, gate))
        memcpy(call->request_id, head->request_id, strlen(head->request_id) + 1);
    else
        make_up_id(gate, call->request_id);
    if (may_repeat(head->replica, STRANGERS_BYTES, NAME_MARKS, gate) &&
        strcmp(head->replica, call->api->replica) != 0)
        call->other_replica = head->replica;
    request->is_shared = origins_share_with(&gate->rules->origins, head) &&
                         may_repeat(head->origin, STRANGERS_BYTES, ORIGIN_MARKS "/", gate);
}

static Status fail_for_key(Error *error) {
    return FAIL(error, STATUS_INVALID_ARGUMENT,
                "a key is in the URL, or in a header that is not for it, where proxies and logs "
                "would keep it; send it only as \"Authorization: Bearer KEY\"");
}

/* These are all that a reply or the log may quote. */
static Status check_for_keys(Request *request, const Secrets *secrets, Error *error) {
    const Head *head = &request->head;
    const char *texts[] = {head->path, head->method, head->content_encoding,
                           head->transfer_encoding, head->header_length};
    bool is_stranger = !request->caller.account && secrets->count > 0;
    for (int i = 0; i < COUNT_OF(texts); i++) {
        if (is_stranger && texts[i] && strlen(texts[i]) > STRANGERS_BYTES)
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "a route that needs no key takes no path, or encoding, of over %d bytes",
                        STRANGERS_BYTES);
        if (secrets_find(secrets, texts[i]))
            return fail_for_key(error);
    }
    request->is_clean = request->caller.account != NULL;
    return STATUS_OK;
}

typedef struct QueryReader {
    Request *request;
    const Secrets *secrets;
    Error *error;
    Status status;
} QueryReader;

static bool pair_holds_key(const Secrets *secrets, const char *key, const char *value) {
    char pair[4 * KIB]; /* joined again, since a key may have an = */
    snprintf(pair, sizeof pair, "%s=%s", key, value ? value : "");
    return secrets_find(secrets, pair);
}

static enum MHD_Result note_query(void *context, enum MHD_ValueKind kind, const char *key,
                                  const char *value) {
    (void)kind;
    QueryReader *reader = context;
    Request *request = reader->request;
    if (request->caller.account && pair_holds_key(reader->secrets, key, value))
        reader->status = fail_for_key(reader->error);
    else
        reader->status = call_add_query(&request->call, key, value, reader->error);
    return reader->status == STATUS_OK ? MHD_YES : MHD_NO;
}

static Status read_options(Request *request, Gate *gate, Connection *connection, Error *error) {
    const Head *head = &request->head;
    Call *call = &request->call;
    call->header_length = head->header_length;
    call->prefers_job = head->prefers_job;
    call->accepted = compression_of_reply(head->accept_encoding);
    QueryReader query = {request, key_view_secrets(&gate->keys), error, STATUS_OK};
    MHD_get_connection_values(connection_handle(connection), MHD_GET_ARGUMENT_KIND, note_query,
                              &query);
    return query.status;
}

static Status authenticate(Request *request, Gate *gate, Error *error) {
    const Caller *caller = &request->caller;
    TRY(key_view_authenticate(&gate->keys, request->head.authorization, &request->caller, error));
    request->call.owner = caller->account->owner;
    request->call.job_quota = (JobQuota){caller->quota.jobs, caller->quota.results};
    request->call.share.key_held = &caller->account->upload_bytes;
    request->call.share.key_limit = caller->quota.uploads;
    return STATUS_OK;
}

static Status count_against_key(Request *request, Error *error) {
    const Caller *caller = &request->caller;
    if (!caller->account || caller->quota.requests == QUOTA_UNLIMITED)
        return STATUS_OK;
    if (!add_within(&caller->account->requests, 1, caller->quota.requests))
        return REFUSE(REFUSAL_KEY_REQUESTS, error, STATUS_BUSY,
                      "this key has its quota of %zu requests in flight; wait for one to end",
                      caller->quota.requests);
    request->is_counted = true;
    return STATUS_OK;
}

void request_dismiss(Request *request) {
    if (request->is_counted)
        request->caller.account->requests--;
    request->is_counted = false;
}

static Status check_load(Request *request, const Gate *gate, Error *error) {
    const Head *head = &request->head;
    const Call *call = &request->call;
    bool is_large = head->body_bytes > UPLOAD_COUNTED_BYTES || head->transfer_encoding;
    bool needs_worker = is_large || head->content_encoding || call->step_need == CALL_NEEDS_WORKER;
    if (needs_worker && workers_backlog(gate->workers) >= call->api->queue_limit)
        return REFUSE(REFUSAL_QUEUE, error, STATUS_BUSY,
                      "%d requests wait to be decoded or stored; try again shortly",
                      call->api->queue_limit);
    TRY(admission_check(call, is_large, error));
    return count_against_key(request, error);
}

static Status check_size(const Rules *rules, size_t bytes, Error *error) {
    if (bytes <= rules->max_body)
        return STATUS_OK;
    return REFUSE(REFUSAL_BODY_SIZE, error, STATUS_TOO_LARGE,
                  "the body has at least %zu bytes, and this server takes %zu; send less at once, "
                  "or raise its --max-body",
                  bytes, rules->max_body);
}

/* Only raw inputs go to the device from where they lie, and a job could hold its body for hours. */
static Buffer *take_pinned(const Request *request, size_t bytes) {
    const Call *call = &request->call;
    bool is_direct = call_is_run(call) && call->header_length && !call->prefers_job &&
                     !request->head.transfer_encoding;
    return is_direct ? scheduler_take_pinned(call->api->scheduler, bytes) : NULL;
}

static Status reserve(Request *request, size_t capacity, Error *error) {
    Call *call = &request->call;
    TRY(uploads_take(&call->share, capacity, error));
    Buffer *buffer = take_pinned(request, capacity + 1);
    if (!buffer)
        TRY(buffer_create(capacity + 1, &buffer, error));
    memcpy(buffer_data(buffer), call_body(call), call->body_bytes + 1);
    buffer_release(call->body);
    call->body = buffer;
    request->capacity = capacity;
    return STATUS_OK;
}

static Status prepare_for_body(Request *request, const Gate *gate, Error *error) {
    const Head *head = &request->head;
    const Rules *rules = gate->rules;
    Compression compression;
    TRY(compression_of_request(head->content_encoding, &compression, error));
    TRY(check_size(rules, head->body_bytes, error));
    if (!is_vital(request))
        TRY(check_load(request, gate, error));
    if (compression)
        call_inflate_first(&request->call, rules->max_body);
    return head->body_bytes > 0 ? reserve(request, head->body_bytes, error) : STATUS_OK;
}

static Status answer_preflight(Call *call, Error *error) {
    (void)error;
    call->reply.http_status = MHD_HTTP_NO_CONTENT;
    return STATUS_OK;
}

Status request_admit(Request *request, Gate *gate, Connection *connection, Error *error) {
    const Head *head = &request->head;
    Call *call = &request->call;
    call->share.uploads = &call->api->uploads;
    identify(request, gate);
    Error route_error;
    Status routed = call_route(call, head->method, head->path, &route_error);
    request->is_last = !connection_admit(connection);
    if (request->is_last && !is_vital(request))
        return REFUSE(REFUSAL_CONNECTIONS, error, STATUS_BUSY,
                      "the server has its --max-connections of %d open; try again shortly",
                      call->api->state.connection_limit);
    if (!request_is_probe(request) || head->announces_body)
        TRY(origins_check(&gate->rules->origins, head, !call_needs_key(call), error));
    if (request->is_shared && origins_is_preflight(head) && !head->announces_body)
        return call_continue(call, CALL_NEEDS_NOTHING, answer_preflight);

    /* Without a key, a request learns nothing of the routes, and is given no memory for a body. */
    if (call_needs_key(call) || head->announces_body)
        TRY(authenticate(request, gate, error));
    TRY(check_for_keys(request, key_view_secrets(&gate->keys), error));
    TRY(head_check(head, error));
    if (routed != STATUS_OK) {
        *error = route_error;
        return routed;
    }
    TRY(read_options(request, gate, connection, error));
    return prepare_for_body(request, gate, error);
}

Status request_add_body(Request *request, const Rules *rules, const char *data, size_t bytes,
                        Error *error) {
    Call *call = &request->call;
    size_t total = call->body_bytes + bytes;
    if (total > request->capacity) {
        TRY(check_size(rules, total, error));
        size_t most = max_size(total, min_size(rules->max_body, uploads_most(&call->share)));
        size_t wanted = total <= UPLOAD_COUNTED_BYTES ? UPLOAD_COUNTED_BYTES : 2 * total;
        TRY(reserve(request, min_size(wanted, most), error));
    }
    char *body = buffer_data(call->body);
    if (request->capacity > COLD_BODY_BYTES)
        cold_copy(body + call->body_bytes, data, bytes);
    else
        memcpy(body + call->body_bytes, data, bytes);
    body[total] = '\0';
    call->body_bytes = total;
    return STATUS_OK;
}
