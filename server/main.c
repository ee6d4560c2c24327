/* tensorpostd: reads its settings, opens the store and the devices, and serves until told to stop
 * or until a device fails. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "kernels/core/log.h"
#include "kernels/core/version.h"
#include "scheduler/run/devices.h"
#include "server/health_check.h"
#include "server/http.h"
#include "server/settings.h"

enum { EXIT_USAGE = 2, TICK_MS = 100, TICKS_A_SECOND = 10, LONGEST_FAILING_S = 10 };

#define SECOND_NS 1000000000LL
#define DRAIN_NS (25 * SECOND_NS) /* Kubernetes kills after 30 seconds */
#define DRAIN_AFTER_FAULT_NS (2 * SECOND_NS)
#define HOST_BUFFER_IDLE_NS (10 * SECOND_NS)

typedef struct Server {
    Keys keys;
    DeviceList devices;
    Api api;
    Http *http;
} Server;

/* An eventfd. Libraries start threads before main, so a signal cannot be blocked on all of them
 * and awaited; whichever thread gets it writes here. */
static int stop_event = -1;

static void note_stop(int number) {
    (void)number;
    const uint64_t one = 1;
    if (write(stop_event, &one, sizeof one) < 0)
        _exit(EXIT_FAILURE);
}

static Status catch_signals(Error *error) {
    stop_event = eventfd(0, EFD_CLOEXEC);
    if (stop_event < 0)
        return FAIL(error, STATUS_UNAVAILABLE, "cannot make an eventfd");
    struct sigaction action = {.sa_handler = note_stop, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    /* A closed connection and a limit on file size are errors of one request. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return STATUS_OK;
}

static Status load_keys(Keys *keys, const Settings *settings, const Address *address,
                        Error *error) {
    TRY(keys_load(keys, settings->api_key, settings->api_keys, error));
    if (keys->count > 0 || address_is_loopback(address))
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

static Status open_engine(Server *server, const Settings *settings, Error *error) {
    char path[PATH_MAX];
    TRY(settings_data_path(settings, "tensors", path, error));
    TRY(store_open(path, &server->api.store, error));
    log_info("tensorpostd " TENSORPOST_VERSION " stores tensors in %s", path);

    TRY(settings_data_path(settings, "cache", path, error));
    DeviceSettings device_settings = {.cache_dir = path, .memory_limit = settings->memory_limit};
    DeviceList devices;
    TRY(devices_open(settings->devices, &device_settings, &devices, error));
    server->devices = devices;

    RegistrySettings registry_settings = {server->api.store, settings->models, devices.count,
                                          server->keys.count > 1};
    TRY(registry_open(&registry_settings, &server->api.registry, error));

    SchedulerSettings scheduler_settings = {
        .devices = server->devices.devices,
        .device_count = server->devices.count,
        .store = server->api.store,
        .lanes = settings->lanes,
        .queue_limit = settings->queue_limit,
    };
    Scheduler *scheduler;
    TRY(scheduler_create(&scheduler_settings, &scheduler, error));
    server->api.scheduler = scheduler;
    server->api.jobs = jobs_create(settings->job_ttl);
    return server->api.jobs ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static Status run_until_stopped(Server *server, Error *error) {
    struct pollfd stop = {stop_event, POLLIN};
    for (unsigned tick = 1; scheduler_ready(server->api.scheduler); tick++) {
        if (poll(&stop, 1, TICK_MS) > 0) {
            log_info("stopping: finishing the requests in flight");
            return STATUS_OK;
        }
        bool is_second = tick % TICKS_A_SECOND == 0;
        http_tend(server->http, is_second);
        if (!is_second)
            continue;
        jobs_expire(server->api.jobs);
        store_sweep(server->api.store);
        buffer_trim_host(HOST_BUFFER_IDLE_NS);
    }
    return FAIL(error, STATUS_UNAVAILABLE,
                "a device has failed, and only a new process can use it again; exiting so that a "
                "supervisor restarts the server");
}

static Status start_and_run(Server *server, const Settings *settings, const Address *address,
                            Error *error) {
    TRY(catch_signals(error));
    TRY(load_keys(&server->keys, settings, address, error));
    TRY(open_engine(server, settings, error));
    HttpSettings http = {*address, &server->api, &server->keys, settings->max_body,
                         settings->threads};
    TRY(http_start(&http, &server->http, error));
    return run_until_stopped(server, error);
}

static int serve(const Settings *settings, const Address *address) {
    Server server = {0};
    Error error;
    bool clean = start_and_run(&server, settings, address, &error) == STATUS_OK;
    if (!clean) {
        log_error("%s", error.message);
        alarm(LONGEST_FAILING_S); /* a broken device may never finish its jobs */
    }
    http_stop(server.http, clean ? DRAIN_NS : DRAIN_AFTER_FAULT_NS);
    if (server.api.scheduler)
        scheduler_destroy(server.api.scheduler);
    jobs_destroy(server.api.jobs);
    registry_close(server.api.registry);
    store_close(server.api.store);
    devices_close(&server.devices);
    keys_destroy(&server.keys);
    return clean ? EXIT_SUCCESS : EXIT_FAILURE;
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
    if (!settings.health_check)
        return serve(&settings, &address);
    if (health_check(&address, &error) != STATUS_OK)
        return complain(&error, EXIT_FAILURE);
    return EXIT_SUCCESS;
}
