#include "server/flags.h"

#include "kernels/core/util.h"
#include "scheduler/run/variant.h"
#include "server/settings.h"

#define AT(member) offsetof(Settings, member)

enum { MILLION = 1000000, DAY_S = 86400 };

const Flag flags[] = {
    {"--listen", "HOST:PORT", FLAG_TEXT, AT(listen), "where to listen (127.0.0.1:8000)",
     .heading = "Serving"},
    {"--devices", "LIST", FLAG_TEXT, AT(devices), "like cuda:0,cuda:1 or cpu (auto)"},
    {"--data-dir", "DIR", FLAG_TEXT, AT(data_dir),
     "tensors, models and caches ($XDG_DATA_HOME/tensorpost)"},
    {"--models", "DIR", FLAG_TEXT, AT(models), "read-only ONNX models, for every key"},
    {"--replica", "NAME", FLAG_TEXT, AT(replica), "this server's name in replies (the host's)"},
    {"--threads", "N", FLAG_COUNT, AT(threads), "threads that serve HTTP (half the cores)", 256},
    {"--lanes", "N", FLAG_COUNT, AT(lanes), "jobs that overlap on each device (GPU 3, CPU 2)",
     LANES_MAX},
    {"--spin", "auto|on|off", FLAG_CHOICE, AT(spin),
     "spend idle cores on answering small requests sooner (auto)"},
    {"--job-ttl", "SECONDS", FLAG_COUNT, AT(job_ttl),
     "how long a finished job's result is kept (3600)", 10 * MILLION},
    {"--drain-delay", "SECONDS", FLAG_SECONDS, AT(drain_delay),
     "on SIGTERM, fail readiness but accept this long (0)", DAY_S},
    {"--drain-timeout", "SECONDS", FLAG_SECONDS, AT(drain_timeout),
     "then give requests this long to end (25)", DAY_S},

    {"--api-key", "KEY", FLAG_SECRET, AT(api_key), "require \"Authorization: Bearer KEY\"",
     .heading = "Access"},
    {"--api-keys", "FILE", FLAG_TEXT, AT(api_keys), "the same for a file of keys, one a line"},
    {"--no-auth", "", FLAG_SWITCH, AT(no_auth), "allow an address beyond loopback with no key"},
    {"--tls-cert", "FILE", FLAG_TEXT, AT(tls_cert), "speak HTTPS, with this chain in PEM"},
    {"--tls-key", "FILE", FLAG_TEXT, AT(tls_key), "its private key"},
    {"--allow-origin", "LIST", FLAG_LIST, AT(allow_origin),
     "web pages that may call, like https://app.example.com"},
    {"--allow-host", "LIST", FLAG_LIST, AT(allow_host),
     "more names that a server with no key answers to"},

    {"--key-disk", "SIZE", FLAG_SIZE, AT(quota.disk), "stored tensors and models (no limit)",
     .heading = "Each key's quota, unless the file of keys gives another"},
    {"--key-device-memory", "SIZE", FLAG_SIZE, AT(quota.device_memory),
     "results stored on devices (no limit)"},
    {"--key-requests", "N", FLAG_WIDE_COUNT, AT(quota.requests), "requests in flight (no limit)",
     MILLION},
    {"--key-jobs", "N", FLAG_WIDE_COUNT, AT(quota.jobs),
     "unfinished jobs without a connection (128)", MILLION},
    {"--key-results", "SIZE", FLAG_SIZE, AT(quota.results), "results that such jobs keep (1GiB)"},
    {"--key-uploads", "SIZE", FLAG_SIZE, AT(quota.uploads),
     "bodies (with --api-keys, half of --upload-memory)"},

    {"--max-body", "SIZE", FLAG_SIZE, AT(max_body), "the largest body, also when inflated (4GiB)",
     .heading = "Limits"},
    {"--upload-memory", "SIZE", FLAG_SIZE, AT(upload_memory),
     "host memory for all bodies (a third of the machine's)"},
    {"--memory-limit", "SIZE", FLAG_SIZE, AT(memory_limit),
     "memory to use on each device (most of it)"},
    {"--disk-limit", "SIZE", FLAG_SIZE, AT(disk_limit),
     "stored tensors and models of all keys (no limit)"},
    {"--queue-limit", "N", FLAG_COUNT, AT(queue_limit),
     "jobs on a device before the answer is 429 (4096)", MILLION},
    {"--max-connections", "N", FLAG_COUNT, AT(max_connections),
     "connections before the answer is 429 (16384)", MILLION},
    {"--client-timeout", "SECONDS", FLAG_COUNT, AT(client_timeout),
     "how long a slow or stalled client is waited for (30)", DAY_S},
    {"--min-rate", "SIZE", FLAG_SIZE, AT(min_rate), "a client below this a second is slow (1KiB)"},
    {"--idle-timeout", "SECONDS", FLAG_COUNT, AT(idle_timeout),
     "how long an unused connection stays open (300)", DAY_S},

    {"--log-format", "text|json", FLAG_CHOICE, AT(log_format), "of the log's lines (text)",
     .heading = "Monitoring"},
    {"--log-level", "debug|info|warning|error", FLAG_CHOICE, AT(log_level),
     "the least that is logged (info)"},
    {"--access-log", "none|failures|errors|all", FLAG_CHOICE, AT(access_log),
     "log no request, 5xx, 4xx too, or all (failures)"},
    {"--no-metrics", "", FLAG_SWITCH, AT(no_metrics), "count nothing, and serve no /metrics"},

    {"--health-check", "", FLAG_ACTION, AT(health_check),
     "exit with 0 if the server at --listen is ready, else 1", .heading = "Instead of serving"},
    {"--version", "", FLAG_ACTION, AT(version), "print the version"},
    {"--help", "", FLAG_ACTION, AT(help), "print this"},
};

const int flag_count = COUNT_OF(flags);

_Static_assert(COUNT_OF(flags) <= FLAGS_MAX, "FLAGS_MAX is too small");
