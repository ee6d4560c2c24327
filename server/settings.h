/* The server's settings, from flags and TENSORPOST_<FLAG> variables. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "kernels/core/error.h"
#include "server/quota.h"

enum { SETTINGS_TEXT_BYTES = 4096 };

typedef enum Spin { SPIN_AUTO, SPIN_ON, SPIN_OFF } Spin;

/* Pointers lead into the arguments or the environment. A 0 or NULL means the default. */
typedef struct Settings {
    char *listen;
    char *devices;
    char *data_dir;
    char *models;
    char *replica;
    int threads;
    int lanes;
    int spin; /* a Spin */
    int job_ttl;
    double drain_delay;
    double drain_timeout;

    char api_key[SETTINGS_TEXT_BYTES];
    char *api_keys;
    bool no_auth;
    char *tls_cert;
    char *tls_key;
    char allow_origin[SETTINGS_TEXT_BYTES]; /* with commas between them */
    char allow_host[SETTINGS_TEXT_BYTES];
    Quota quota;

    size_t max_body;
    size_t upload_memory;
    size_t memory_limit;
    size_t disk_limit;
    int queue_limit;
    int max_connections;
    int client_timeout;
    size_t min_rate;
    int idle_timeout;

    int log_format; /* a LogFormat */
    int log_level;  /* a LogLevel */
    int access_log; /* an AccessLogMode */
    bool no_metrics;

    bool health_check;
    bool version;
    bool help;
} Settings;

/* A flag wins over its variable. Overwrites a key in both, so that no list of processes shows it.
 * Fills in the defaults that the server's own code needs. */
Status settings_read(int count, char **arguments, Settings *settings, Error *error);

/* The path of `folder` in the data directory. */
Status settings_data_path(const Settings *settings, const char *folder, char path[PATH_MAX],
                          Error *error);

void settings_print_help(FILE *file);
