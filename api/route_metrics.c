/* GET /metrics: what has been counted, and the state of things at this moment. */
#include "api/metrics/counters.h"
#include "api/metrics/exposition.h"
#include "api/metrics/process.h"
#include "api/routes.h"
#include "kernels/core/version.h"
#include "scheduler/run/devices.h"

static void write_identity(Text *text, const Api *api) {
    exposition_describe(text, "tensorpost_build_info", "Always 1.");
    text_add(text, "tensorpost_build_info{version=\"" TENSORPOST_VERSION "\",replica=");
    exposition_quote(text, api->replica);
    text_add(text, "} 1\n");
    exposition_describe(text, "tensorpost_device_info", "Always 1.");
    for (int i = 0; i < scheduler_device_count(api->scheduler); i++) {
        const Device *device = scheduler_device(api->scheduler, i);
        text_printf(text, "tensorpost_device_info{device=\"%d\",name=", i);
        exposition_quote(text, device->name);
        text_add(text, ",model=");
        exposition_quote(text, device->model);
        text_add(text, "} 1\n");
    }
}

static void write_device_loads(Text *text, Scheduler *scheduler) {
    static const char *const GAUGES[][2] = {
        {"tensorpost_queue_depth", "Jobs that wait for a plan or a lane."},
        {"tensorpost_jobs_in_flight", "Jobs that are queued or running."},
        {"tensorpost_plans", "Plans in the cache."},
        {"tensorpost_plan_bytes", "Their estimated size."},
    };
    DeviceStatistics statistics[DEVICES_MAX];
    int count = scheduler_device_count(scheduler);
    for (int i = 0; i < count; i++)
        statistics[i] = scheduler_statistics(scheduler, i);
    for (int gauge = 0; gauge < COUNT_OF(GAUGES); gauge++) {
        exposition_describe(text, GAUGES[gauge][0], GAUGES[gauge][1]);
        for (int i = 0; i < count; i++) {
            const DeviceStatistics *each = &statistics[i];
            const long long values[] = {each->jobs_queued, each->jobs_in_flight, each->plans,
                                        (long long)each->plan_bytes};
            text_printf(text, "%s{device=\"%d\"} %lld\n", GAUGES[gauge][0], i, values[gauge]);
        }
    }
}

static void write_device_state(Text *text, const char *name, int device, const char *state,
                               size_t bytes) {
    text_printf(text, "%s{device=\"%d\",state=\"%s\"} %zu\n", name, device, state, bytes);
}

/* `pool` may be NULL. */
static void write_pool(Text *text, const char *name, int device, BufferPool *pool) {
    BufferPoolUse use = pool ? buffer_pool_use(pool) : (BufferPoolUse){0};
    write_device_state(text, name, device, "in_use", use.in_use);
    write_device_state(text, name, device, "cached", use.kept);
}

static void write_device_memory(Text *text, const Scheduler *scheduler) {
    const char *name = "tensorpost_device_memory_bytes";
    exposition_describe(text, name, "What a device holds, keeps idle for reuse, and may hold.");
    for (int i = 0; i < scheduler_device_count(scheduler); i++) {
        const Device *device = scheduler_device(scheduler, i);
        write_pool(text, name, i, device->pool);
        write_device_state(text, name, i, "limit", device->memory_limit);
    }
}

static void write_pinned_memory(Text *text, const Scheduler *scheduler) {
    const char *name = "tensorpost_pinned_bytes";
    exposition_describe(text, name, "Pinned host memory for large bodies and results.");
    for (int i = 0; i < scheduler_device_count(scheduler); i++)
        write_pool(text, name, i, scheduler_device(scheduler, i)->direct_pool);
}

typedef struct State {
    const char *name;
    size_t value;
} State;

static void write_pair(Text *text, const char *name, const char *help, State first, State second) {
    exposition_describe(text, name, help);
    text_printf(text, "%s{state=\"%s\"} %zu\n", name, first.name, first.value);
    text_printf(text, "%s{state=\"%s\"} %zu\n", name, second.name, second.value);
}

static void write_holdings(Text *text, Api *api) {
    StoreStatistics store = store_statistics(api->store);
    write_pair(text, "tensorpost_disk_bytes", "Stored tensors and models, and the room for more.",
               (State){"used", store.disk_used}, (State){"free", store.disk_free});
    exposition_write(text, "tensorpost_damaged_files_total", "Stored files that were set aside.",
                     (double)store.damaged_files);
    JobHoldings jobs = jobs_holdings(api->jobs);
    write_pair(text, "tensorpost_async_jobs", "Jobs without a connection.",
               (State){"unfinished", (size_t)jobs.unfinished},
               (State){"finished", (size_t)(jobs.kept - jobs.unfinished)});
    exposition_write(text, "tensorpost_async_result_bytes", "The results that they keep.",
                     (double)jobs.result_bytes);
    write_pair(text, "tensorpost_upload_bytes", "Host memory for the bodies of requests.",
               (State){"in_use", api->uploads.held}, (State){"limit", api->uploads.limit});
}

static void write_server(Text *text, const Api *api) {
    const ServerState *state = &api->state;
    exposition_write(text, "tensorpost_ready", "1 while the readiness probe succeeds, else 0.",
                     scheduler_ready(api->scheduler) && !api->draining);
    write_pair(text, "tensorpost_connections", "Clients' connections.",
               (State){"open", (size_t)state->connections},
               (State){"limit", (size_t)state->connection_limit});
    exposition_write(text, "tensorpost_queue_limit", "Jobs in flight that a device takes.",
                     api->queue_limit);
    exposition_write(text, "tensorpost_last_reload_successful",
                     "0 if the last SIGHUP found a bad file of keys or certificate, else 1.",
                     !state->reload_failed);
    if (state->certificate_expiry != 0)
        exposition_write(text, "tensorpost_certificate_expiry_time_seconds",
                         "When the TLS certificate expires, in Unix time.",
                         (double)state->certificate_expiry);
}

Status route_metrics(Call *call, Error *error) {
    if (!counters_are_on())
        return FAIL(error, STATUS_NOT_FOUND, "this server was started with --no-metrics");
    Text *text = &call->reply.text;
    write_identity(text, call->api);
    write_server(text, call->api);
    counters_write(text);
    write_device_loads(text, call->api->scheduler);
    write_device_memory(text, call->api->scheduler);
    write_pinned_memory(text, call->api->scheduler);
    write_holdings(text, call->api);
    process_write_metrics(text);
    return call_reply(call, EXPOSITION_CONTENT_TYPE, error);
}
