/* The routes of jobs that run without a connection. */
#include "api/routes.h"

Status route_job_get(Call *call, Error *error) {
    return jobs_show(call->api->jobs, call->owner, call->name, &call->reply, error);
}

Status route_job_delete(Call *call, Error *error) {
    return jobs_delete(call->api->jobs, call->owner, call->name, &call->reply, error);
}

Status route_job_list(Call *call, Error *error) {
    jobs_list(call->api->jobs, call->owner, &call->reply);
    return call_reply(call, CONTENT_JSON, error);
}
