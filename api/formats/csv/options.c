#include "api/formats/csv/options.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/names.h"
#include "kernels/core/text.h"

const char *const csv_key_names[CSV_KEY_COUNT] = {
    [CSV_LABEL] = "label",       [CSV_DATATYPE] = "datatype",     [CSV_COLUMNS] = "columns",
    [CSV_DROP] = "drop",         [CSV_DELIMITER] = "delimiter",   [CSV_DECIMAL] = "decimal",
    [CSV_ENCODING] = "encoding", [CSV_HEADER] = "header",         [CSV_FOOTER] = "footer",
    [CSV_SKIP] = "skip",         [CSV_RAGGED] = "ragged",         [CSV_MISSING] = "missing",
    [CSV_CLASSES] = "classes",   [CSV_UNLABELLED] = "unlabelled",
};

typedef struct Word {
    const char *name; /* NULL ends a list */
    int value;
    const char *alias;
} Word;

static const Word delimiters[] = {{"comma", ',', ","}, {"semicolon", ';', ";"}, {"tab", '\t', "\t"},
                                  {"pipe", '|', "|"},  {"space", ' ', " "},     {0}};
static const Word decimals[] = {{"point", CELL_POINT, "."}, {"comma", CELL_COMMA, ","}, {0}};
static const Word encodings[] = {
    {"utf-8", ENCODING_UTF8, "utf8"}, {"windows-1252", ENCODING_WINDOWS, "cp1252"}, {0}};
static const Word answers[] = {{"true", ANSWER_YES, "yes"}, {"false", ANSWER_NO, "no"}, {0}};
static const Word raggeds[] = {{"refuse", false}, {"pad", true}, {0}};
static const Word unlabelleds[] = {
    {"refuse", UNLABELLED_REFUSE}, {"skip", UNLABELLED_SKIP}, {"class", UNLABELLED_CLASS}, {0}};

static const Word *const words_of[CSV_KEY_COUNT] = {
    [CSV_DELIMITER] = delimiters, [CSV_DECIMAL] = decimals,       [CSV_ENCODING] = encodings,
    [CSV_HEADER] = answers,       [CSV_FOOTER] = answers,         [CSV_CLASSES] = answers,
    [CSV_RAGGED] = raggeds,       [CSV_UNLABELLED] = unlabelleds,
};

const char *options_delimiter_name(char delimiter) {
    const Word *word = delimiters;
    while (word->name && word->value != delimiter)
        word++;
    return word->name;
}

static Status read_word(CsvKey key, const char *text, int *value, Error *error) {
    Text choices = {0};
    for (const Word *word = words_of[key]; word->name; word++) {
        if (names_match(word->name, text) || (word->alias && names_match(word->alias, text))) {
            *value = word->value;
            text_destroy(&choices);
            return STATUS_OK;
        }
        text_printf(&choices, "%s%s",
                    word == words_of[key] ? ""
                    : word[1].name        ? ", "
                                          : " or ",
                    word->name);
    }
    Status status = INVALID(error, csv_key_names[key], "%s is \"%.40s\", but must be %s",
                            csv_key_names[key], text, text_string(&choices));
    text_destroy(&choices);
    return status;
}

static int64_t read_line_number(const char **at) {
    if (**at < '0' || **at > '9')
        return 0;
    char *end;
    int64_t line = strtoll(*at, &end, 10);
    *at = end;
    return line;
}

static Status read_skips(const char *text, CsvOptions *options, Error *error) {
    for (const char *at = text; options->skip_count < OPTIONS_MOST_RANGES; at++) {
        LineRange *range = &options->skips[options->skip_count++];
        range->first = range->last = read_line_number(&at);
        if (*at == '-') {
            at++;
            range->last = *at && *at != ',' ? read_line_number(&at) : INT64_MAX;
        }
        if (range->first < 1 || range->last < range->first || (*at && *at != ','))
            break;
        if (!*at)
            return STATUS_OK;
    }
    return INVALID(error, "skip",
                   "skip is \"%.60s\", but must list up to %d lines or ranges of lines, counted "
                   "from 1, like 1-3,7,90-",
                   text, OPTIONS_MOST_RANGES);
}

bool options_skip_line(const CsvOptions *options, int64_t line) {
    for (int i = 0; i < options->skip_count; i++)
        if (line >= options->skips[i].first && line <= options->skips[i].last)
            return true;
    return false;
}

enum { MOST_MISSING_BYTES = 256 }; /* every cell is compared with all of them */

Status options_read(const CsvQuery *query, CsvOptions *options, Error *error) {
    const char *const *values = query->values;
    int chosen[CSV_KEY_COUNT] = {0};
    for (CsvKey key = 0; key < CSV_KEY_COUNT; key++)
        if (values[key] && words_of[key])
            TRY(read_word(key, values[key], &chosen[key], error));
    *options = (CsvOptions){
        .label = values[CSV_LABEL],
        .columns = values[CSV_COLUMNS],
        .drop = values[CSV_DROP],
        .missing = values[CSV_MISSING],
        .dtype = values[CSV_DATATYPE] ? dtype_from_name(values[CSV_DATATYPE]) : DTYPE_FP32,
        .delimiter = (char)chosen[CSV_DELIMITER],
        .decimal = (unsigned)chosen[CSV_DECIMAL],
        .encoding = chosen[CSV_ENCODING],
        .header = chosen[CSV_HEADER],
        .footer = chosen[CSV_FOOTER],
        .classes = chosen[CSV_CLASSES],
        .pads = chosen[CSV_RAGGED],
        .unlabelled = chosen[CSV_UNLABELLED],
    };
    DTypeSet types = TYPES_NUMBER | TYPE(BOOL);
    if (!dtype_in(options->dtype, types))
        return INVALID(error, "datatype", "datatype is \"%.40s\", but a table's must be %s",
                       values[CSV_DATATYPE], dtype_set_text(types).text);
    if (options->missing && strlen(options->missing) > MOST_MISSING_BYTES)
        return INVALID(error, "missing", "the list in `missing` may take at most %d bytes",
                       MOST_MISSING_BYTES);
    for (CsvKey key = CSV_CLASSES; key <= CSV_UNLABELLED; key++)
        if (values[key] && !options->label)
            return INVALID(error, csv_key_names[key],
                           "%s is about the label; give label=COLUMN too", csv_key_names[key]);
    return values[CSV_SKIP] ? read_skips(values[CSV_SKIP], options, error) : STATUS_OK;
}
