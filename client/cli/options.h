/* The command line. One table of options feeds parsing, --help and completion. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/names.h"

typedef enum OptionId {
    OPTION_OUTPUT,
    OPTION_FORMAT,
    OPTION_TOP,
    OPTION_CLASSES,
    OPTION_ALL,
    OPTION_SELECT,
    OPTION_LAST,
    OPTION_PERSIST,
    OPTION_TTL,
    OPTION_MODEL,
    OPTION_PRECISION,
    OPTION_REPORT,
    OPTION_PARAMETER,
    OPTION_REPEAT,
    OPTION_FEED,
    OPTION_UNTIL,
    OPTION_STREAM,
    OPTION_DETACH,
    OPTION_DATATYPE,
    OPTION_LABEL,
    OPTION_CSV,
    OPTION_PICTURE,
    OPTION_SIZE,
    OPTION_NORMALIZE,
    OPTION_CONCURRENCY,
    OPTION_DURATION,
    OPTION_REQUESTS,
    OPTION_WARMUP,
    OPTION_METHOD,
    OPTION_WEIGHTS,
    OPTION_RECURSIVE,
    OPTION_SERVER_PROGRAM,
    OPTION_URL,
    OPTION_KEY_FILE,
    OPTION_CA_FILE,
    OPTION_REPLICA,
    OPTION_TIMEOUT,
    OPTION_RETRIES,
    OPTION_JSON,
    OPTION_QUIET,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT,
} OptionId;

/* A command takes the options of some of these sets. */
typedef enum OptionSet {
    SET_ALWAYS = 1 << 0,
    SET_RESULTS = 1 << 1,
    SET_RUN = 1 << 2,
    SET_REQUEST = 1 << 3,
    SET_TABLES = 1 << 4,
    SET_PICTURES = 1 << 5,
    SET_BENCH = 1 << 6,
    SET_CALIBRATE = 1 << 7,
    SET_MODEL_PUT = 1 << 8,
    SET_DELETE = 1 << 9,
    SET_DOCTOR = 1 << 10,
    SET_EXPORT = 1 << 11,
} OptionSet;

typedef struct Option {
    const char *name; /* without its dashes */
    char letter;      /* or 0 */
    unsigned sets;
    const char *value; /* what help calls it; NULL for a switch */
    const char *help;
    const char *choices; /* with spaces between them, or NULL */
} Option;

extern const Option options[OPTION_COUNT];

typedef struct Words {
    int count;
    const char **items;
} Words;

/* The option that a word like "-o" or "--output=y.npy" names, or NULL. */
const Option *option_named(const char *word);

/* A word that starts with a dash is one, unless it is a negative number or the dash alone. */
bool is_option(const char *word);

/* Keeps the options, and returns the other words. */
Words options_parse(Words line);

/* Quits if an option was given that is unknown, or in none of `sets`. */
void options_check(unsigned sets, const char *command);

/* Once the inputs are read: quits if none of them asked for an option of tables or pictures. */
void options_check_heeded(void);

bool option_is_set(OptionId id);
Words option_values(OptionId id);

/* The last value. These quit if it is no such number. */
const char *option_text(OptionId id, const char *otherwise);
int64_t option_integer(OptionId id, int64_t least, int64_t otherwise);
double option_seconds(OptionId id, double otherwise);

/* Of "NAME=VALUE", returns NAME and leaves VALUE in `word`. NULL if it has no such form. */
const char *word_take_name(const char **word);

/* "; did you mean NAME?" if the search has found one that is close, else "". */
const char *suggestion(const NameSearch *search, const char *prefix);
