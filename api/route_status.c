/* The routes that say how the server is: its devices, and the health probes. */
#include "api/json_write.h"
#include "api/metrics/process.h"
#include "api/routes.h"
#include "kernels/core/util.h"

static void write_versions(Text *text, const Device *device) {
    Version versions[DEVICE_MAX_VERSIONS];
    int count = device->backend->versions(device, versions);
    text_add(text, "{");
    for (int i = 0; i < count; i++) {
        text_printf(text, "%s\"%s\":", i ? "," : "", versions[i].name);
        json_write_string(text, versions[i].text);
    }
    text_add(text, "}");
}

static void write_device(Text *text, Scheduler *scheduler, int index) {
    const Device *device = scheduler_device(scheduler, index);
    BufferPoolUse use = buffer_pool_use(device->pool);
    DeviceStatistics statistics = scheduler_statistics(scheduler, index);
    text_add(text, "{\"name\":");
    json_write_string(text, device->name);
    text_add(text, ",\"model\":");
    json_write_string(text, device->model);
    text_printf(text, ",\"memory\":{\"total\":%zu,\"limit\":%zu,\"in_use\":%zu,\"cached\":%zu}",
                device->memory_total, device->memory_limit, use.in_use, use.kept);
    text_add(text, ",\"versions\":");
    write_versions(text, device);
    text_printf(text, ",\"jobs_in_flight\":%d,\"jobs_queued\":%d", statistics.jobs_in_flight,
                statistics.jobs_queued);
    text_printf(text, ",\"plans\":%d,\"plan_bytes\":%zu}", statistics.plans, statistics.plan_bytes);
}

Status route_devices(Call *call, Error *error) {
    Text *text = &call->reply.text;
    text_add(text, "{\"devices\":[");
    for (int i = 0; i < scheduler_device_count(call->api->scheduler); i++) {
        json_write_separator(text, i);
        write_device(text, call->api->scheduler, i);
    }
    size_t resident = process_memory("VmRSS:");
    text_printf(text, "],\"host_memory\":{\"resident\":%zu,\"peak\":%zu}}\n", resident,
                max_size(resident, process_memory("VmHWM:")));
    return call_reply(call, CONTENT_JSON, error);
}

Status route_live(Call *call, Error *error) {
    text_add(&call->reply.text, "{\"live\":true}\n");
    return call_reply(call, CONTENT_JSON, error);
}

Status route_ready(Call *call, Error *error) {
    const char *obstacle = !scheduler_ready(call->api->scheduler) ? "a device has failed"
                           : call->api->draining                  ? "the server is stopping"
                                                                  : NULL;
    Text *text = &call->reply.text;
    if (obstacle)
        text_printf(text, "{\"ready\":false,\"error\":\"%s\",\"code\":\"%s\"}\n", obstacle,
                    status_name(STATUS_UNAVAILABLE));
    else
        text_add(text, "{\"ready\":true}\n");
    TRY(call_reply(call, CONTENT_JSON, error));
    if (obstacle)
        call->reply.http_status = 503;
    return STATUS_OK;
}
