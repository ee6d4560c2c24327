/* The server's settings, from flags and TENSORPOST_<FLAG> variables. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "kernels/core/error.h"

/* Strings point into the arguments or the environment. A 0 or NULL means the default. */
typedef struct Settings {
    char *listen;
    char *devices;
    char *data_dir;
    char *models;
    char *api_key;
    char *api_keys;
    bool no_auth;
    size_t max_body;
    size_t memory_limit;
    int threads;
    int lanes;
    int queue_limit;
    int job_ttl;
    bool health_check;
    bool version;
    bool help;
} Settings;

/* A flag wins over its variable. Sets `listen`, `devices`, `max_body` and `threads` always. */
Status settings_read(int count, char **arguments, Settings *settings, Error *error);

/* The path of `folder` in the data directory. */
Status settings_data_path(const Settings *settings, const char *folder, char path[PATH_MAX],
                          Error *error);

void settings_print_help(FILE *file);
