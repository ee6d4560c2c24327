/* The table of flags, which gives the parser, the variables' names and the help. */
#include "server/settings.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/names.h"
#include "kernels/core/util.h"
#include "scheduler/run/variant.h"

typedef enum FlagKind {
    FLAG_TEXT,
    FLAG_SIZE,
    FLAG_COUNT,
    FLAG_SWITCH,
    FLAG_ACTION, /* a switch that has no variable */
} FlagKind;

typedef struct Flag {
    const char *name;
    const char *operand;
    FlagKind kind;
    size_t offset;
    const char *help;
    int most; /* of a FLAG_COUNT */
} Flag;

#define AT(member) offsetof(Settings, member)

static const Flag flags[] = {
    {"--listen", "HOST:PORT", FLAG_TEXT, AT(listen), "where to listen (127.0.0.1:8000)"},
    {"--devices", "LIST", FLAG_TEXT, AT(devices), "like cuda:0,cuda:1 or cpu (auto)"},
    {"--data-dir", "DIR", FLAG_TEXT, AT(data_dir),
     "tensors, models and caches ($XDG_DATA_HOME/tensorpost)"},
    {"--models", "DIR", FLAG_TEXT, AT(models), "read-only ONNX models, for every key"},
    {"--api-key", "KEY", FLAG_TEXT, AT(api_key), "require \"Authorization: Bearer KEY\""},
    {"--api-keys", "FILE", FLAG_TEXT, AT(api_keys), "the same for a file of keys, one a line"},
    {"--no-auth", "", FLAG_SWITCH, AT(no_auth), "allow an address beyond loopback with no key"},
    {"--max-body", "SIZE", FLAG_SIZE, AT(max_body), "the largest request body (4GiB)"},
    {"--memory-limit", "SIZE", FLAG_SIZE, AT(memory_limit),
     "memory to use on each device (most of it)"},
    {"--threads", "N", FLAG_COUNT, AT(threads), "threads that serve HTTP (3 for every 8 cores)",
     256},
    {"--lanes", "N", FLAG_COUNT, AT(lanes), "jobs that overlap on each device (GPU 3, CPU 2)",
     LANES_MAX},
    {"--queue-limit", "N", FLAG_COUNT, AT(queue_limit),
     "jobs on a device before the answer is 429 (4096)", 1000000},
    {"--job-ttl", "SECONDS", FLAG_COUNT, AT(job_ttl),
     "how long a finished job's result is kept (3600)", 10000000},
    {"--health-check", "", FLAG_ACTION, AT(health_check),
     "exit with 0 if the server at --listen is ready, else 1"},
    {"--version", "", FLAG_ACTION, AT(version), "print the version"},
    {"--help", "", FLAG_ACTION, AT(help), "print this"},
};

enum { MOST_DEFAULT_THREADS = 16 };

static bool parse_size(const char *text, size_t *size) {
    static const struct {
        const char *names;
        double bytes;
    } units[] = {
        {"B", 1},          {"KB", 1e3},       {"MB", 1e6},
        {"GB", 1e9},       {"TB", 1e12},      {"K Ki KiB", KIB},
        {"M Mi MiB", MIB}, {"G Gi GiB", GIB}, {"T Ti TiB", 1024.0 * GIB},
    };
    char *unit;
    double number = strtod(text, &unit);
    unit += strspn(unit, " ");
    double scale = *unit == '\0' ? 1 : 0;
    for (int i = 0; i < COUNT_OF(units); i++) {
        if (names_match_any(units[i].names, unit))
            scale = units[i].bytes;
    }
    double bytes = number * scale;
    if (!(bytes >= 1 && bytes < 0x1p62))
        return false;
    *size = (size_t)bytes;
    return true;
}

/* `source` is the flag or its variable, for messages. A text is never shown: it may be a key. */
static Status set_value(Settings *settings, const Flag *flag, const char *source, char *value,
                        Error *error) {
    void *target = (char *)settings + flag->offset;
    if (flag->kind == FLAG_TEXT) {
        if (value[0] == '\0')
            return FAIL(error, STATUS_INVALID_ARGUMENT, "%s is empty; give it %s", source,
                        flag->operand);
        *(char **)target = value;
    } else if (flag->kind == FLAG_SIZE) {
        if (!parse_size(value, target))
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "%s is \"%s\"; give a size above zero, like 512MiB or 4GiB", source, value);
    } else if (flag->kind == FLAG_COUNT) {
        char *end;
        long count = strtol(value, &end, 10);
        if (*end != '\0' || count < 1 || count > flag->most)
            return FAIL(error, STATUS_INVALID_ARGUMENT, "%s is \"%s\"; give a number from 1 to %d",
                        source, value, flag->most);
        *(int *)target = (int)count;
    } else {
        *(bool *)target = names_match_any("1 true yes", value);
        if (!*(bool *)target && !names_match_any("0 false no", value))
            return FAIL(error, STATUS_INVALID_ARGUMENT, "%s is \"%s\"; give 1 or 0", source, value);
    }
    return STATUS_OK;
}

static Status read_variable(Settings *settings, const Flag *flag, Error *error) {
    char name[64];
    snprintf(name, sizeof name, "TENSORPOST_%s", flag->name + strlen("--"));
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper(*at));
    char *value = getenv(name);
    return value && value[0] ? set_value(settings, flag, name, value, error) : STATUS_OK;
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
    for (*flag = flags; *flag < flags + COUNT_OF(flags); ++*flag) {
        if (strcmp(typed, (*flag)->name) == 0)
            return STATUS_OK;
        names_offer(&search, (*flag)->name);
    }
    return FAIL(error, STATUS_INVALID_ARGUMENT,
                "there is no flag %s; the nearest is %s, and --help lists them all", typed,
                search.nearest);
}

static Status read_arguments(int count, char **arguments, Settings *settings, Error *error) {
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
    }
    return STATUS_OK;
}

/* The other cores are left to the scheduler and the kernel's network work. */
static int default_threads(void) {
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return (int)min_i64(divide_up(count * 3, 8), MOST_DEFAULT_THREADS);
}

Status settings_read(int count, char **arguments, Settings *settings, Error *error) {
    *settings = (Settings){
        .listen = "127.0.0.1:8000",
        .devices = "auto",
        .max_body = 4 * GIB,
        .threads = default_threads(),
    };
    for (int i = 0; i < COUNT_OF(flags); i++) {
        if (flags[i].kind != FLAG_ACTION)
            TRY(read_variable(settings, &flags[i], error));
    }
    TRY(read_arguments(count, arguments, settings, error));
    if (settings->no_auth && (settings->api_key || settings->api_keys))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "--no-auth contradicts --api-key and --api-keys; give one or the other");
    return STATUS_OK;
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
    fputs("Usage: tensorpostd [FLAG]...\nServes tensor ops and graphs over HTTP.\n\n", file);
    for (int i = 0; i < COUNT_OF(flags); i++)
        fprintf(file, "  %-14s %-10s %s\n", flags[i].name, flags[i].operand, flags[i].help);
    fputs("\nA variable like TENSORPOST_MAX_BODY stands for its flag, unless the flag is given.\n",
          file);
}
