#include "api/admission.h"

#include "api/metrics/counters.h"
#include "api/routes.h"

static bool is_every_queue_full(const Api *api) {
    for (int i = 0; i < scheduler_device_count(api->scheduler); i++) {
        if (scheduler_statistics(api->scheduler, i).jobs_in_flight < api->queue_limit)
            return false;
    }
    return true;
}

/* A small request is left to the scheduler, which spares it the locks. A job is not: its client
 * would get a 202, and find the 429 only in the result. */
Status admission_check(const Call *call, bool has_large_body, Error *error) {
    if (!call_is_run(call) || !(has_large_body || call->prefers_job))
        return STATUS_OK;
    if (is_every_queue_full(call->api))
        return REFUSE(REFUSAL_QUEUE, error, STATUS_BUSY,
                      "every device has %d jobs in flight already; try again shortly",
                      call->api->queue_limit);
    if (call->prefers_job && has_large_body)
        return jobs_make_room(call->api->jobs, call->owner, call->job_quota, error);
    return STATUS_OK;
}
