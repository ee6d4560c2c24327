/* Options may stand anywhere on the line. getopt is not used, as it takes -1 for an option. */
#include "client/cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/process.h"

const Option options[OPTION_COUNT] = {
    [OPTION_OUTPUT] = {"output", 'o', SET_RESULTS | SET_EXPORT, "[NAME=]PLACE",
                       "write to a file, a folder/, @stored, or -"},
    [OPTION_FORMAT] = {"format", 0, SET_RESULTS, "FORMAT", "of what is written",
                       "npy safetensors csv json"},
    [OPTION_TOP] = {"top", 0, SET_RESULTS, "K", "show the K largest values of each row"},
    [OPTION_CLASSES] = {"classes", 0, SET_RESULTS, "FILE", "their names, one a line"},
    [OPTION_ALL] = {"all", 0, SET_RESULTS, NULL, "show every element"},
    [OPTION_SELECT] = {"select", 's', SET_RUN, "NAME",
                       "ask for this output, or value inside a graph"},
    [OPTION_LAST] = {"last", 0, SET_RUN, "NAME", "the same, from a loop's last step alone"},
    [OPTION_PERSIST] = {"persist", 0, SET_RUN, NULL, "write @stored outputs to the server's disk"},
    [OPTION_TTL] = {"ttl", 0, SET_RUN, "SECONDS", "delete @stored outputs after this long"},
    [OPTION_MODEL] = {"model", 'm', SET_REQUEST, NULL,
                      "the target is a model, though an op has its name"},
    [OPTION_PRECISION] = {"precision", 0, SET_REQUEST, "TYPE", "of products",
                          "native tf32 fp16 bf16 fp8 int8"},
    [OPTION_REPORT] = {"report", 0, SET_REQUEST, "LEVEL", "of detail",
                       "summary steps profile none"},
    [OPTION_PARAMETER] = {"parameter", 'p', SET_REQUEST | SET_CALIBRATE, "NAME=VALUE",
                          "any other, like deterministic=true"},
    [OPTION_REPEAT] = {"repeat", 0, SET_REQUEST, "COUNT", "run as a loop of up to COUNT steps"},
    [OPTION_FEED] = {"feed", 0, SET_REQUEST, "INPUT=VALUE", "after each step, INPUT takes VALUE"},
    [OPTION_UNTIL] = {"until", 0, SET_REQUEST, "VALUE", "end the loop once VALUE is true"},
    [OPTION_STREAM] = {"stream", 0, SET_RUN, NULL, "print each step of a loop as it ends"},
    [OPTION_DETACH] = {"detach", 'd', SET_RUN, NULL, "start a job, print its id, and return"},
    [OPTION_DATATYPE] = {"datatype", 0, SET_TABLES, "TYPE", "of tables and JSON arrays, like FP64"},
    [OPTION_LABEL] = {"label", 0, SET_TABLES, "COLUMN", "the column of a table that is y"},
    [OPTION_CSV] = {"csv", 0, SET_TABLES, "KEY=VALUE", "how to read a table, like decimal=comma"},
    [OPTION_PICTURE] = {"picture", 0, SET_PICTURES, "FORM", "of a JPEG or PNG",
                        "nchw nhwc pixels bytes"},
    [OPTION_SIZE] = {"size", 0, SET_PICTURES, "HEIGHTxWIDTH", "resize pictures"},
    [OPTION_NORMALIZE] = {"normalize", 0, SET_PICTURES, "HOW",
                          "imagenet, or MEAN/STD like 0.5/0.5"},
    [OPTION_CONCURRENCY] = {"concurrency", 'c', SET_BENCH, "LIST", "requests in flight (1,8,64)"},
    [OPTION_DURATION] = {"duration", 0, SET_BENCH, "SECONDS", "of each measurement (3)"},
    [OPTION_REQUESTS] = {"requests", 'n', SET_BENCH, "COUNT", "measure this many instead"},
    [OPTION_WARMUP] = {"warmup", 0, SET_BENCH, "SECONDS", "of load before each measurement (0.5)"},
    [OPTION_METHOD] = {"method", 0, SET_CALIBRATE, "METHOD", "of choosing ranges",
                       "minmax percentile entropy"},
    [OPTION_WEIGHTS] = {"weights", 0, SET_MODEL_PUT, "@FOLDER",
                        "copy the model named by FILE, with these"},
    [OPTION_RECURSIVE] = {"recursive", 'r', SET_DELETE, NULL,
                          "also delete all that is under NAME/"},
    [OPTION_SERVER_PROGRAM] = {"server-program", 0, SET_DOCTOR, "FILE",
                               "the tensorpostd to examine"},
    [OPTION_URL] = {"url", 'u', SET_ALWAYS, "URL",
                    "the server ($TENSORPOST_URL, or 127.0.0.1:8000)"},
    [OPTION_KEY_FILE] = {"key-file", 0, SET_ALWAYS, "FILE",
                         "holds the API key ($TENSORPOST_API_KEY is one)"},
    [OPTION_CA_FILE] = {"ca-file", 0, SET_ALWAYS, "FILE",
                        "certificates to trust ($TENSORPOST_CA_FILE)"},
    [OPTION_REPLICA] = {"replica", 0, SET_ALWAYS, "NAME", "ask a load balancer for this server"},
    [OPTION_TIMEOUT] = {"timeout", 0, SET_ALWAYS, "SECONDS", "give up after this long"},
    [OPTION_RETRIES] = {"retries", 0, SET_ALWAYS, "COUNT", "of a call that is safe to repeat (3)"},
    [OPTION_JSON] = {"json", 0, SET_ALWAYS, NULL, "print JSON"},
    [OPTION_QUIET] = {"quiet", 'q', SET_ALWAYS, NULL, "print no progress, notes or report"},
    [OPTION_HELP] = {"help", 'h', SET_ALWAYS, NULL, "explain a command"},
    [OPTION_VERSION] = {"version", 0, SET_ALWAYS, NULL, "print the release"},
};

static Words given[OPTION_COUNT];
static bool was_read[OPTION_COUNT];
static const char *unknown; /* the first such word; judged once the command is known */

bool is_option(const char *word) {
    return word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]) && word[1] != '.' &&
           word[1] != ':' && strcmp(word, "-Infinity") != 0;
}

const Option *option_named(const char *word) {
    size_t length = strcspn(word + 2, "=");
    for (const Option *option = options; option < options + OPTION_COUNT; option++) {
        bool matches = word[1] == '-' ? strlen(option->name) == length &&
                                            strncmp(option->name, word + 2, length) == 0
                                      : option->letter == word[1] && (option->value || !word[2]);
        if (matches)
            return option;
    }
    return NULL;
}

/* The value in "--name=VALUE" or "-nVALUE", or NULL. */
static const char *attached_value(const char *word) {
    if (word[1] != '-')
        return word[2] ? word + 2 : NULL;
    const char *sign = strchr(word, '=');
    return sign ? sign + 1 : NULL;
}

/* Returns the index of the last word that it took. */
static int take_option(Words line, int at) {
    const Option *option = option_named(line.items[at]);
    if (!option) {
        unknown = unknown ? unknown : line.items[at];
        return at;
    }
    const char *value = attached_value(line.items[at]);
    if (value && !option->value)
        quit(EXIT_USAGE, "--%s takes no value", option->name);
    if (!value && option->value) {
        if (at + 1 == line.count || strncmp(line.items[at + 1], "--", 2) == 0)
            quit(EXIT_USAGE, "--%s needs a value: --%s %s", option->name, option->name,
                 option->value);
        value = line.items[++at];
    }
    Words *values = &given[option - options];
    if (!values->items)
        values->items = allocate((size_t)line.count, sizeof *values->items);
    values->items[values->count++] = value;
    return at;
}

Words options_parse(Words line) {
    Words rest = {0, allocate((size_t)line.count, sizeof *rest.items)};
    bool has_ended = false;
    for (int at = 0; at < line.count; at++) {
        if (has_ended || !is_option(line.items[at]))
            rest.items[rest.count++] = line.items[at];
        else if (strcmp(line.items[at], "--") == 0)
            has_ended = true;
        else
            at = take_option(line, at);
    }
    return rest;
}

const char *suggestion(const NameSearch *search, const char *prefix) {
    if (!search->nearest || search->distance > 1 + (int)strlen(search->typed) / 4)
        return "";
    return printed("; did you mean %s%s?", prefix, search->nearest);
}

static _Noreturn void refuse_unknown(unsigned sets) {
    /* Only the name is shown, as the value might be a key. */
    int length = unknown[1] == '-' ? (int)strcspn(unknown, "=: ") : 2;
    const char *word = printed("%.*s", length, unknown);
    const char *typed = unknown + strspn(unknown, "-");
    NameSearch search = {.typed = printed("%.*s", (int)strcspn(typed, "=: "), typed)};
    for (int i = 0; i < OPTION_COUNT; i++)
        if (options[i].sets & sets)
            names_offer(&search, options[i].name);
    const char *advice = suggestion(&search, "--");
    if (names_match_any("api-key key token", search.typed))
        advice =
            "; other users could read a key there, so set TENSORPOST_API_KEY or use --key-file";
    else if (!*advice && sets & SET_REQUEST)
        advice = printed("; an attribute or an input is given as %s=VALUE",
                         unknown[1] == '-' ? search.typed : "NAME");
    quit(EXIT_USAGE, "there is no option %s%s", word, *advice ? advice : "; --help lists them");
}

static void check_choice(const Option *option, const char *value) {
    if (!option->choices)
        return;
    const char *padded = printed(" %s ", option->choices);
    if (strchr(value, ' ') || !strstr(padded, printed(" %s ", value)))
        quit(EXIT_USAGE, "--%s cannot be \"%s\"; it is one of: %s", option->name, value,
             option->choices);
}

void options_check(unsigned sets, const char *command) {
    sets |= SET_ALWAYS;
    if (unknown)
        refuse_unknown(sets);
    for (int i = 0; i < OPTION_COUNT; i++) {
        if (given[i].count > 0 && !(options[i].sets & sets))
            quit(EXIT_USAGE, "--%s means nothing to `tensorpost %s`", options[i].name, command);
        for (int j = 0; j < given[i].count; j++)
            check_choice(&options[i], given[i].items[j]);
    }
}

void options_check_heeded(void) {
    for (int i = 0; i < OPTION_COUNT; i++)
        if (given[i].count > 0 && !was_read[i] && options[i].sets & (SET_TABLES | SET_PICTURES))
            quit(EXIT_USAGE, "--%s applies to none of the inputs; it is for %s", options[i].name,
                 i == OPTION_DATATYPE             ? "tables and JSON arrays"
                 : i == OPTION_NORMALIZE          ? "pictures that become floats"
                 : options[i].sets & SET_PICTURES ? "pictures that are decoded"
                                                  : "tables");
}

bool option_is_set(OptionId id) {
    return given[id].count > 0;
}

Words option_values(OptionId id) {
    was_read[id] = true;
    return given[id];
}

const char *option_text(OptionId id, const char *otherwise) {
    was_read[id] = true;
    return option_is_set(id) ? given[id].items[given[id].count - 1] : otherwise;
}

int64_t option_integer(OptionId id, int64_t least, int64_t otherwise) {
    if (!option_is_set(id))
        return otherwise;
    const char *text = option_text(id, "");
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || errno || value < least)
        quit(EXIT_USAGE, "--%s is a whole number from %lld, not \"%s\"", options[id].name,
             (long long)least, text);
    return value;
}

double option_seconds(OptionId id, double otherwise) {
    if (!option_is_set(id))
        return otherwise;
    const char *text = option_text(id, "");
    char *end;
    double value = strtod(text, &end);
    if (end == text || (*end && strcmp(end, "s") != 0) || !(value >= 0 && value < 1e9))
        quit(EXIT_USAGE, "--%s is a number of seconds, like 2.5, not \"%s\"", options[id].name,
             text);
    return value;
}

const char *word_take_name(const char **word) {
    const char *text = *word, *sign = strchr(text, '=');
    if (!sign || sign == text || strchr("[{\"@", text[0]))
        return NULL;
    *word = sign + 1;
    return printed("%.*s", (int)(sign - text), text);
}
