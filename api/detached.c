#include "api/detached.h"

#include "api/metrics/counters.h"
#include "kernels/core/log.h"

/* The access log sees only the 202, or the 200 that began a stream. The error's words are left to
 * the client, since they may quote its body. */
void detached_encode(const Detached *detached, Reply *reply) {
    const Job *job = run_job(detached->request);
    run_encode(detached->request, reply);
    count_run(detached->request);
    if (reply->http_status < 500 || job->cancelled)
        return;
    const LogField fields[] = {
        {"request_id", detached->request_id},
        LOG_NUMBER("status", reply->http_status),
    };
    log_event(LOG_LEVEL_ERROR, "a job or stream failed", fields, COUNT_OF(fields));
}

void detached_destroy(Detached *detached) {
    run_destroy(detached->request);
    buffer_release(detached->body);
    uploads_give_back(&detached->share);
}
