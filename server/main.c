/* tensorpostd: reads its settings, opens the store and the devices, and serves until told to stop
 * or until a device fails. */
#include <math.h>
#include <stdlib.h>

#include "api/metrics/counters.h"
#include "kernels/core/host.h"
#include "kernels/core/log.h"
#include "kernels/core/version.h"
#include "scheduler/run/devices.h"
#include "server/health_check.h"
#include "server/http.h"
#include "server/settings.h"
#include "server/signals.h"
#include "server/supervisor.h"

enum { EXIT_USAGE = 2 };

/* With fewer, a thread that spins takes the core of one that has work. */
enum { CORES_TO_SPIN = 4, CORES_TO_POLL = 8 };

#define SECOND_NS 1000000000LL
#define TICK_NS (SECOND_NS / 10)
#define HOST_BUFFER_IDLE_NS (10 * SECOND_NS)

#define FAULT_SHOWN_S 2.0 /* at least so long, probes can see that a device has failed */
#define FAULT_DRAIN_S 2.0
#define CLOSING_S 3.0 /* after the drain, for cancelled work to end */

typedef struct Server {
    const Settings *settings;
    Keys *keys;
    Tls *tls;
    DeviceList devices;
    Api api;
    Http *http;
    int64_t tidied_ns;
} Server;

static int64_t nanoseconds(double seconds) {
    return (int64_t)(seconds * SECOND_NS);
}

static bool may_spin(const Settings *settings, bool has_cores) {
    return settings->spin == SPIN_AUTO ? has_cores : settings->spin == SPIN_ON;
}

static Status load_keys(Server *server, const Address *address, Error *error) {
    const Settings *settings = server->settings;
    KeySources sources = {settings->api_key[0] ? settings->api_key : NULL, settings->api_keys,
                          settings->quota};
    TRY(keys_create(&sources, &server->keys, error));
    if (keys_are_required(server->keys) || address_is_loopback(address))
        return STATUS_OK;
    if (!settings->no_auth)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "other machines can reach %s, so it needs --api-key KEY or --api-keys FILE; "
                    "or give --no-auth if the network is trusted",
                    settings->listen);
    log_warning("--no-auth: whoever can reach %s can use this server and read what it stores",
                settings->listen);
    return STATUS_OK;
}

static Status load_certificate(Server *server, Error *error) {
    const Settings *settings = server->settings;
    if (!settings->tls_cert)
        return STATUS_OK;
    TRY(tls_create(settings->tls_cert, settings->tls_key, &server->tls, error));
    server->api.state.certificate_expiry = tls_expiry(server->tls);
    return STATUS_OK;
}

static Status open_store(Server *server, Error *error) {
    char path[PATH_MAX];
    TRY(settings_data_path(server->settings, "tensors", path, error));
    TRY(store_open(path, &server->api.store, error));
    log_info("tensorpostd " TENSORPOST_VERSION " stores tensors in %s", path);
    store_set_disk_limit(server->api.store, server->settings->disk_limit);
    return keys_give_quotas(server->keys, server->api.store, error);
}

static Status open_engine(Server *server, bool spins, Error *error) {
    const Settings *settings = server->settings;
    char path[PATH_MAX];
    TRY(settings_data_path(settings, "cache", path, error));
    DeviceSettings device_settings = {.cache_dir = path, .memory_limit = settings->memory_limit};
    DeviceList devices;
    TRY(devices_open(settings->devices, &device_settings, &devices, error));
    server->devices = devices;

    /* A file of one key may have several after a reload. */
    RegistrySettings registry_settings = {server->api.store, settings->models, devices.count,
                                          .has_several_owners = settings->api_keys != NULL};
    TRY(registry_open(&registry_settings, &server->api.registry, error));

    SchedulerSettings scheduler_settings = {
        .devices = server->devices.devices,
        .device_count = server->devices.count,
        .store = server->api.store,
        .lanes = settings->lanes,
        .queue_limit = settings->queue_limit,
        .spins = spins,
    };
    Scheduler *scheduler;
    TRY(scheduler_create(&scheduler_settings, &scheduler, error));
    server->api.scheduler = scheduler;
    server->api.jobs = jobs_create(settings->job_ttl);
    return server->api.jobs ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static Origins origins_of(const Settings *settings, const Address *address) {
    return (Origins){settings->allow_origin, settings->allow_host, settings->listen,
                     settings->api_key[0] || settings->api_keys, address_is_loopback(address)};
}

static Status start(Server *server, const Address *address, Error *error) {
    const Settings *settings = server->settings;
    TRY(signals_catch(settings->drain_delay + settings->drain_timeout + CLOSING_S, error));
    TRY(load_keys(server, address, error));
    TRY(load_certificate(server, error));
    TRY(open_store(server, error));
    int cores = host_steady_cores();
    bool spins = may_spin(settings, cores >= CORES_TO_SPIN);
    TRY(open_engine(server, spins, error));
    size_t least_bytes = min_size(settings->min_rate, GIB) * (size_t)settings->client_timeout;
    bool is_gpu = server->devices.devices[0]->kind == DEVICE_CUDA;
    HttpSettings http = {
        .address = *address,
        .api = &server->api,
        .keys = server->keys,
        .tls = server->tls,
        .rules = {origins_of(settings, address), settings->max_body},
        .pace = {settings->client_timeout * SECOND_NS, least_bytes,
                 settings->idle_timeout * SECOND_NS},
        .max_connections = settings->max_connections,
        .threads = settings->threads,
        .spins = spins,
        .polls = may_spin(settings, is_gpu && cores >= CORES_TO_POLL),
        .access_log = (AccessLogMode)settings->access_log,
    };
    return http_start(&http, &server->http, error);
}

static bool reload_keys(Server *server) {
    Error error;
    if (keys_reload(server->keys, &error) != STATUS_OK) {
        log_error("keeping the old keys: %s", error.message);
        return false;
    }
    if (keys_give_quotas(server->keys, server->api.store, &error) != STATUS_OK) {
        log_error("the new keys may have old quotas: %s", error.message);
        return false;
    }
    if (keys_count(server->keys) == 0)
        log_warning("no key is left, so every request that needs one is refused");
    return true;
}

static bool reload_certificate(Server *server) {
    Error error;
    if (tls_reload(server->tls, &error) != STATUS_OK) {
        log_error("keeping the old certificate: %s", error.message);
        return false;
    }
    server->api.state.certificate_expiry = tls_expiry(server->tls);
    return true;
}

static void reload(Server *server) {
    bool is_serving = !server->api.draining;
    if (is_serving)
        supervisor_tell_reloading();
    bool has_keys = reload_keys(server);
    bool has_certificate = !server->tls || reload_certificate(server);
    server->api.state.reload_failed = !has_keys || !has_certificate;
    log_info("reloaded%s: %d keys are in force", server->api.state.reload_failed ? " in part" : "",
             keys_count(server->keys));
    if (is_serving)
        supervisor_tell("READY=1");
}

static void tick(Server *server) {
    signals_wait(TICK_NS);
    if (signals_take_reload())
        reload(server);
    bool is_second = clock_ns() - server->tidied_ns >= SECOND_NS;
    http_tend(server->http, is_second);
    if (!is_second)
        return;
    server->tidied_ns = clock_ns();
    supervisor_show_life();
    jobs_expire(server->api.jobs);
    buffer_trim_host(HOST_BUFFER_IDLE_NS);
}

/* Load balancers need a while to notice that readiness fails. */
static void serve_unready(Server *server, double seconds) {
    supervisor_tell("STOPPING=1");
    for (int64_t end_ns = clock_ns() + nanoseconds(seconds); clock_ns() < end_ns;)
        tick(server);
}

/* False if a device has failed. */
static bool run_until_stopped(Server *server) {
    const Settings *settings = server->settings;
    supervisor_tell("READY=1");
    while (scheduler_ready(server->api.scheduler) && !signals_ask_to_stop())
        tick(server);
    server->api.draining = true;
    if (scheduler_ready(server->api.scheduler)) {
        log_info("stopping: finishing the requests in flight");
        serve_unready(server, settings->drain_delay);
        return true;
    }
    log_error("a device has failed, and only a new process can use it again; exiting so that a "
              "supervisor restarts the server");
    double shown_s = fmax(settings->drain_delay, FAULT_SHOWN_S);
    signals_end_within(shown_s + FAULT_DRAIN_S + CLOSING_S);
    serve_unready(server, shown_s);
    return false;
}

static int serve(const Settings *settings, const Address *address) {
    log_configure((LogFormat)settings->log_format, (LogLevel)settings->log_level);
    if (settings->no_metrics)
        counters_switch_off();
    Server server = {settings, .api = {.replica = settings->replica,
                                       .queue_limit = settings->queue_limit,
                                       .uploads = {settings->upload_memory}}};
    Error error;
    bool started = start(&server, address, &error) == STATUS_OK;
    if (!started) {
        log_error("%s", error.message);
        signals_end_within(FAULT_DRAIN_S + CLOSING_S);
    }
    bool clean = started && run_until_stopped(&server);
    http_stop(server.http, nanoseconds(clean ? settings->drain_timeout : FAULT_DRAIN_S));
    scheduler_destroy(server.api.scheduler);
    jobs_destroy(server.api.jobs);
    registry_close(server.api.registry);
    store_close(server.api.store);
    devices_close(&server.devices);
    tls_destroy(server.tls);
    keys_destroy(server.keys);
    return signals_note_exit(clean ? EXIT_SUCCESS : EXIT_FAILURE);
}

static int complain(const Error *error, int exit_code) {
    fprintf(stderr, "tensorpostd: %s\n", error->message);
    return exit_code;
}

int main(int count, char **arguments) {
    Settings settings;
    Error error;
    if (settings_read(count, arguments, &settings, &error) != STATUS_OK)
        return complain(&error, EXIT_USAGE);
    if (settings.help) {
        settings_print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (settings.version) {
        puts("tensorpostd " TENSORPOST_VERSION);
        return EXIT_SUCCESS;
    }
    Address address;
    if (address_resolve(settings.listen, &address, &error) != STATUS_OK)
        return complain(&error, settings.health_check ? EXIT_FAILURE : EXIT_USAGE);
    if (settings.health_check)
        return health_check(&address, &error) == STATUS_OK ? EXIT_SUCCESS
                                                           : complain(&error, EXIT_FAILURE);
    Origins origins = origins_of(&settings, &address);
    if (origins_validate(&origins, &error) != STATUS_OK)
        return complain(&error, EXIT_USAGE);
    return serve(&settings, &address);
}
