/* Reads the flags and their variables, and prints the help. */
#include "server/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "api/jobs.h"
#include "kernels/core/host.h"
#include "kernels/core/log.h"
#include "kernels/core/names.h"
#include "server/access_log.h"
#include "server/flags.h"
#include "server/values.h"

enum { MOST_DEFAULT_THREADS = 16, LONGEST_REPLICA = 253 };

/* Here and below, `source` is the flag or its variable. A text is never shown: it may be a key. */
static Status set_text(void *target, const Flag *flag, const char *source, char *value,
                       Error *error) {
    if (value[0] == '\0')
        return FAIL(error, STATUS_INVALID_ARGUMENT, "%s is empty; give it %s", source,
                    flag->operand);
    if (flag->kind == FLAG_TEXT) {
        *(char **)target = value;
        return STATUS_OK;
    }
    size_t used = flag->kind == FLAG_LIST ? strlen(target) : 0;
    size_t room = SETTINGS_TEXT_BYTES - used;
    int length = (int)strlen(value);
    while (length > 1 && isspace((unsigned char)value[length - 1])) /* as from a file's last line */
        length--;
    if ((size_t)snprintf((char *)target + used, room, "%s%.*s", used ? "," : "", length, value) >=
        room)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "%s has more than %d characters", source,
                    SETTINGS_TEXT_BYTES - 1);
    return STATUS_OK;
}

static Status set_choice(int *target, const Flag *flag, const char *source, const char *value,
                         Error *error) {
    const char *word = flag->operand;
    for (*target = 0; *word; ++*target) {
        size_t length = strcspn(word, "|");
        if (strlen(value) == length && strncasecmp(word, value, length) == 0)
            return STATUS_OK;
        word += length + (word[length] == '|');
    }
    return FAIL(error, STATUS_INVALID_ARGUMENT, "%s is \"%s\"; give one of %s", source, value,
                flag->operand);
}

static Status set_count(void *target, const Flag *flag, const char *source, const char *value,
                        Error *error) {
    size_t count;
    if (!value_read_count(value, (size_t)flag->most, &count))
        return FAIL(error, STATUS_INVALID_ARGUMENT, "%s is \"%s\"; give a number from 1 to %d",
                    source, value, flag->most);
    if (flag->kind == FLAG_COUNT)
        *(int *)target = (int)count;
    else
        *(size_t *)target = count;
    return STATUS_OK;
}

static Status set_seconds(double *target, const Flag *flag, const char *source, const char *value,
                          Error *error) {
    char *end;
    *target = strtod(value, &end);
    if (end > value && *end == '\0' && *target >= 0 && *target <= flag->most)
        return STATUS_OK;
    return FAIL(error, STATUS_INVALID_ARGUMENT, "%s is \"%s\"; give seconds, from 0 to %d", source,
                value, flag->most);
}

static Status set_value(Settings *settings, const Flag *flag, const char *source, char *value,
                        Error *error) {
    void *target = (char *)settings + flag->offset;
    switch (flag->kind) {
    case FLAG_TEXT:
    case FLAG_SECRET:
    case FLAG_LIST:
        return set_text(target, flag, source, value, error);
    case FLAG_CHOICE:
        return set_choice(target, flag, source, value, error);
    case FLAG_COUNT:
    case FLAG_WIDE_COUNT:
        return set_count(target, flag, source, value, error);
    case FLAG_SECONDS:
        return set_seconds(target, flag, source, value, error);
    case FLAG_SIZE:
        if (!value_read_size(value, target))
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "%s is \"%s\"; give a size above zero, like 512MiB or 4GiB", source, value);
        return STATUS_OK;
    default:
        *(bool *)target = names_match_any("1 true yes", value);
        if (!*(bool *)target && !names_match_any("0 false no", value))
            return FAIL(error, STATUS_INVALID_ARGUMENT, "%s is \"%s\"; give 1 or 0", source, value);
        return STATUS_OK;
    }
}

static void hide_if_secret(const Flag *flag, char *value) {
    if (flag->kind == FLAG_SECRET)
        memset(value, '*', strlen(value));
}

static Status read_variable(Settings *settings, const Flag *flag, bool overridden, Error *error) {
    char name[64];
    snprintf(name, sizeof name, "TENSORPOST_%s", flag->name + strlen("--"));
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper(*at));
    char *value = getenv(name);
    if (!value || value[0] == '\0')
        return STATUS_OK;
    if (!overridden)
        TRY(set_value(settings, flag, name, value, error));
    hide_if_secret(flag, value);
    return STATUS_OK;
}

static Status find_flag(const char *argument, int position, const Flag **flag, Error *error) {
    if (argument[0] != '-')
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "argument %d is not a flag, and follows none that takes a value; see --help",
                    position);
    if (strcmp(argument, "-h") == 0)
        argument = "--help";
    char typed[64];
    snprintf(typed, sizeof typed, "%.*s", (int)strcspn(argument, "="), argument);
    NameSearch search = {.typed = typed};
    for (*flag = flags; *flag < flags + flag_count; ++*flag) {
        if (strcmp(typed, (*flag)->name) == 0)
            return STATUS_OK;
        names_offer(&search, (*flag)->name);
    }
    return FAIL(error, STATUS_INVALID_ARGUMENT,
                "there is no flag %s; the nearest is %s, and --help lists them all", typed,
                search.nearest);
}

static Status read_arguments(int count, char **arguments, Settings *settings, bool *given,
                             Error *error) {
    for (int i = 1; i < count; i++) {
        const Flag *flag;
        TRY(find_flag(arguments[i], i, &flag, error));
        char *value = strchr(arguments[i], '=');
        if (value)
            value++;
        else if (flag->kind == FLAG_SWITCH || flag->kind == FLAG_ACTION)
            value = "1";
        else if (i + 1 < count && strncmp(arguments[i + 1], "--", 2) != 0)
            value = arguments[++i];
        else
            return FAIL(error, STATUS_INVALID_ARGUMENT, "%s needs a value: %s %s", flag->name,
                        flag->name, flag->operand);
        TRY(set_value(settings, flag, flag->name, value, error));
        hide_if_secret(flag, value);
        given[flag - flags] = true;
    }
    return STATUS_OK;
}

static char *host_name(void) {
    static char name[HOST_NAME_MAX + 1];
    bool usable = gethostname(name, HOST_NAME_MAX) == 0;
    return usable && value_is_word(name, HOST_NAME_MAX, NAME_MARKS) ? name : "tensorpost";
}

static void set_defaults(Settings *settings) {
    *settings = (Settings){
        .listen = "127.0.0.1:8000",
        .devices = "auto",
        .replica = host_name(),
        /* The other cores are left to the scheduler and the kernel's network work. */
        .threads = (int)min_i64(divide_up(host_core_count(), 2), MOST_DEFAULT_THREADS),
        .drain_timeout = 25, /* Kubernetes kills after 30 seconds */
        .quota = {QUOTA_UNLIMITED, QUOTA_UNLIMITED, QUOTA_UNLIMITED, JOBS_UNFINISHED,
                  JOBS_RESULT_BYTES},
        .max_body = 4 * GIB,
        .upload_memory = host_memory_bytes() / 3,
        .queue_limit = SCHEDULER_QUEUE_LIMIT,
        .max_connections = 16384,
        .client_timeout = 30,
        .min_rate = KIB,
        .idle_timeout = 300,
        .log_level = LOG_LEVEL_INFO,
        .access_log = ACCESS_LOG_FAILURES,
    };
}

static Status check_together(const Settings *settings, Error *error) {
    if (settings->no_auth && (settings->api_key[0] || settings->api_keys))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "--no-auth contradicts --api-key and --api-keys; give one or the other");
    if (!settings->tls_cert != !settings->tls_key && !settings->health_check)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "--tls-cert and --tls-key go together; give both, or neither");
    if (!value_is_word(settings->replica, LONGEST_REPLICA, NAME_MARKS))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "--replica takes up to %d letters, digits and marks of " NAME_MARKS,
                    LONGEST_REPLICA);
    return STATUS_OK;
}

Status settings_read(int count, char **arguments, Settings *settings, Error *error) {
    set_defaults(settings);
    bool given[FLAGS_MAX] = {0};
    TRY(read_arguments(count, arguments, settings, given, error));
    for (int i = 0; i < flag_count; i++) {
        if (flags[i].kind != FLAG_ACTION)
            TRY(read_variable(settings, &flags[i], given[i], error));
    }
    /* Else one key's slow uploads could keep all others out. */
    if (settings->quota.uploads == 0)
        settings->quota.uploads =
            settings->api_keys ? (settings->upload_memory + 1) / 2 : QUOTA_UNLIMITED;
    return check_together(settings, error);
}

Status settings_data_path(const Settings *settings, const char *folder, char path[PATH_MAX],
                          Error *error) {
    const char *data_home = getenv("XDG_DATA_HOME");
    const char *home = getenv("HOME");
    int length;
    if (settings->data_dir)
        length = snprintf(path, PATH_MAX, "%s/%s", settings->data_dir, folder);
    else if (data_home && data_home[0] == '/')
        length = snprintf(path, PATH_MAX, "%s/tensorpost/%s", data_home, folder);
    else if (home && home[0])
        length = snprintf(path, PATH_MAX, "%s/.local/share/tensorpost/%s", home, folder);
    else
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "neither XDG_DATA_HOME nor HOME is set; give --data-dir");
    if (length >= PATH_MAX)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "the path of --data-dir is too long");
    return STATUS_OK;
}

void settings_print_help(FILE *file) {
    enum { COLUMN = 28 };
    fputs("Usage: tensorpostd [FLAG]...\nServes tensor ops and graphs over HTTP.\n", file);
    for (const Flag *flag = flags; flag < flags + flag_count; flag++) {
        if (flag->heading)
            fprintf(file, "\n%s:\n", flag->heading);
        int width = fprintf(file, "  %s %s", flag->name, flag->operand);
        bool fits = width < COLUMN;
        fprintf(file, "%s%*s%s\n", fits ? "" : "\n", COLUMN - (fits ? width : 0), "", flag->help);
    }
    fputs("\nA variable like TENSORPOST_MAX_BODY stands for its flag, unless the flag is given.\n"
          "SIGHUP reloads the keys and the certificate.\n",
          file);
}
