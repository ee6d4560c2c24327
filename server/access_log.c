#include "server/access_log.h"

#include "api/routes.h"
#include "kernels/core/log.h"

enum { MOST_LINES_A_SECOND = 100, SECOND_NS = 1000000000 };

/* A probe's 503 is its answer, whose cause is in the log already. */
static bool is_failure(const Request *request, int http_status) {
    return http_status >= 500 && !request_is_probe(request);
}

static bool is_wanted(const AccessLog *log, const Request *request, int http_status) {
    if (log->mode == ACCESS_LOG_FAILURES)
        return is_failure(request, http_status);
    return log->mode == ACCESS_LOG_ALL || (log->mode == ACCESS_LOG_ERRORS && http_status >= 400);
}

/* A flood of failures must not make the log the server's main work. */
static bool has_room(AccessLog *log, int64_t now_ns) {
    if (log->mode == ACCESS_LOG_ALL)
        return true;
    if (now_ns - log->second_ns >= SECOND_NS) {
        if (log->left_out > 0)
            log_warning("the access log left out %d requests that came too fast", log->left_out);
        *log = (AccessLog){log->mode, now_ns};
    }
    bool fits = log->lines++ < MOST_LINES_A_SECOND;
    log->left_out += !fits;
    return fits;
}

void access_log_write(AccessLog *log, const Request *request, const Outcome *outcome,
                      const Connection *connection, KeyView *keys) {
    if (!is_wanted(log, request, outcome->http_status) || !has_room(log, clock_ns()))
        return;
    const Call *call = &request->call;
    /* A stranger's URL may hold a key that is not known here, such as one just revoked. */
    bool may_quote = request->is_clean || outcome->http_status == MHD_HTTP_UNAUTHORIZED ||
                     !keys_are_required(keys->keys);
    const char *problem = may_quote ? call->reply.problem : NULL;
    AddressText peer = connection_peer(connection);
    const LogField fields[] = {
        {"request_id", call->request_id},
        {"method", call->route ? call->route->method : NULL},
        {"route", request_route(request)},
        LOG_NUMBER("status", outcome->http_status),
        LOG_NUMBER("duration_us", (clock_ns() - call->arrived_ns) / 1000),
        LOG_NUMBER("received_bytes", outcome->received_bytes),
        LOG_NUMBER("sent_bytes", outcome->sent_bytes),
        {"client", peer.text},
        {"key", request->caller.name[0] ? request->caller.name : NULL},
        {"name", request->is_clean ? call->name : NULL},
        {"error", secrets_find(key_view_secrets(keys), problem) ? NULL : problem},
    };
    LogLevel level = is_failure(request, outcome->http_status) ? LOG_LEVEL_ERROR : LOG_LEVEL_INFO;
    log_event(level, "request", fields, COUNT_OF(fields));
}
