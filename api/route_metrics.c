/* GET /metrics, in Prometheus's text format. */
#include "api/routes.h"

Status route_metrics(Call *call, Error *error) {
    Text *text = &call->reply.text;
    Scheduler *scheduler = call->api->scheduler;
    text_add(text, "# HELP tensorpost_queue_depth Jobs that wait for a plan or a lane.\n"
                   "# TYPE tensorpost_queue_depth gauge\n");
    for (int i = 0; i < scheduler_device_count(scheduler); i++)
        text_printf(text, "tensorpost_queue_depth{device=\"%d\"} %d\n", i,
                    scheduler_statistics(scheduler, i).jobs_queued);
    return call_reply(call, "text/plain; version=0.0.4; charset=utf-8", error);
}
