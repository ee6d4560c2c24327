/* From the tallies: the decimal mark, and what each column is for. */
#include <ctype.h>
#include <string.h>

#include "api/formats/csv/reader.h"

enum { FP32_DIGITS = 7 };

/* For messages that name a cell: its column, and a Sighting. */
#define PLACE "\"%.*s\" in column \"%.60s\" on line %" PRId64
#define PLACE_OF(reader, column, sighting) \
    CELL_SHOWN((sighting)->cell), (reader)->table->columns[column].name, (sighting)->line

static int64_t count_of(const Tally *tally, Kind first, Kind last) {
    int64_t count = 0;
    for (Kind kind = first; kind <= last; kind++)
        count += tally->kinds[kind].count;
    return count;
}

static const Sighting *earlier(const Sighting *a, const Sighting *b) {
    return a->count > 0 && (b->count == 0 || a->line <= b->line) ? a : b;
}

/* The first column to be read as numbers that has a cell of that kind, or -1. */
static int64_t find_witness(const Reader *reader, Kind kind) {
    for (int64_t i = 0; i < reader->width; i++) {
        const Tally *tally = &reader->tallies[i];
        bool is_numeric =
            count_of(tally, KIND_NUMBER, KIND_TWO_WAYS) >= tally->kinds[KIND_TEXT].count;
        bool is_classes = i == reader->label && reader->options.classes == ANSWER_YES;
        if (!reader->table->columns[i].why && is_numeric && !is_classes && tally->kinds[kind].count)
            return i;
    }
    return -1;
}

/* Where commas divide the cells and no number has one, points are decimal marks. */
static bool commas_leave_points(const Reader *reader) {
    for (int64_t i = 0; i < reader->width; i++)
        if (reader->tallies[i].flags & CELL_HAS_COMMA && !reader->table->columns[i].why)
            return false;
    return reader->delimiter == ',' || reader->delimiter == ' ';
}

static Status settle_decimal(Reader *reader) {
    int64_t point = find_witness(reader, KIND_POINT), comma = find_witness(reader, KIND_COMMA);
    int64_t either = find_witness(reader, KIND_TWO_WAYS);
    const Tally *tallies = reader->tallies;
    if (point >= 0 && comma >= 0)
        return INVALID(reader->error, "decimal",
                       PLACE " has a decimal point, but " PLACE " a decimal comma; give "
                             "decimal=point or decimal=comma, and the other is text",
                       PLACE_OF(reader, point, &tallies[point].kinds[KIND_POINT]),
                       PLACE_OF(reader, comma, &tallies[comma].kinds[KIND_COMMA]));
    if (point < 0 && comma < 0 && either >= 0 && !commas_leave_points(reader))
        return INVALID(reader->error, "decimal",
                       PLACE " could have a decimal mark or a thousands separator, and no other "
                             "number tells which; give decimal=point or decimal=comma",
                       PLACE_OF(reader, either, &tallies[either].kinds[KIND_TWO_WAYS]));
    reader->decimal = comma >= 0 ? CELL_COMMA : CELL_POINT;
    return STATUS_OK;
}

/* A column's cells under the decimal mark. */
typedef struct Contents {
    int64_t numbers, booleans, words;
    const Sighting *word; /* the first */
} Contents;

static Contents contents_of(const Reader *reader, int64_t column) {
    const Sighting *kinds = reader->tallies[column].kinds;
    const Sighting *foreign = &kinds[reader->decimal == CELL_POINT ? KIND_COMMA : KIND_POINT];
    return (Contents){
        .numbers = count_of(&reader->tallies[column], KIND_NUMBER, KIND_TWO_WAYS) - foreign->count,
        .booleans = kinds[KIND_BOOLEAN].count,
        .words = kinds[KIND_TEXT].count + foreign->count,
        .word = earlier(&kinds[KIND_TEXT], foreign),
    };
}

/* Like 12 kg or 3.5mm. */
static bool looks_measured(const char *text) {
    enum { LONGEST_UNIT = 6 };
    const char *unit = text + strspn(text, "+-0123456789.,");
    return unit > text && cell_classify((Cell){text, unit}, NULL) & CELL_NUMBER &&
           !strpbrk(unit, "0123456789") && strlen(unit) <= LONGEST_UNIT;
}

static Status describe(Reader *reader, int64_t index, const Contents *contents) {
    const Tally *tally = &reader->tallies[index];
    CsvColumn *column = &reader->table->columns[index];
    column->missing = count_of(tally, KIND_BLANK, KIND_NO_VALUE);
    if (contents->words == 0) {
        const char *numbers = tally->flags & CELL_PERCENT ? "percentages" : "numbers";
        column->holds = contents->numbers ? numbers : contents->booleans ? "booleans" : "nothing";
        return STATUS_OK;
    }
    column->holds = "text";
    Cell example = contents->word->cell;
    example.end = example.start + cell_shown_length(example);
    TRY(reader_copy(reader, example, &column->example));
    if (column->why || contents->numbers > 0 || !looks_measured(column->example))
        return STATUS_OK;
    return reader_warn(reader,
                       "column \"%.60s\" is text, because of cells like \"%s\"; if those are "
                       "numbers with a unit, move the unit to the header",
                       column->name, column->example);
}

static Status refuse_word(const Reader *reader, int64_t column, const Contents *contents) {
    return INVALID(reader->error, "missing",
                   PLACE " is not a number, though %" PRId64 " cell(s) there are; give "
                         "missing=WORD if it stands for no value, skip=%" PRId64
                         " to leave the line out, or %s",
                   PLACE_OF(reader, column, contents->word), contents->numbers,
                   contents->word->line,
                   column == reader->label ? "classes=true to read the label as text"
                                           : "drop=COLUMN to leave the column out");
}

static Status check_units(const Reader *reader, int64_t column) {
    unsigned flags = reader->tallies[column].flags;
    bool mixes_percent = flags & CELL_PERCENT && flags & (CELL_BARE | CELL_CURRENCIES);
    if (!mixes_percent && __builtin_popcount(flags & CELL_CURRENCIES) < 2)
        return STATUS_OK;
    return INVALID(reader->error, "drop",
                   "column \"%.60s\" mixes %s; write its numbers in one way, or leave it out with "
                   "drop=COLUMN",
                   reader->table->columns[column].name,
                   mixes_percent ? "percentages with other numbers" : "currencies");
}

static Status judge_classes(Reader *reader) {
    const Sighting *kinds = reader->tallies[reader->label].kinds;
    const Sighting *gap = earlier(&kinds[KIND_BLANK], &kinds[KIND_NO_VALUE]);
    if (gap->count > 0 && reader->options.unlabelled != UNLABELLED_CLASS)
        return INVALID(reader->error, "unlabelled",
                       PLACE " could be a missing label or a class; give unlabelled=skip to leave "
                             "such rows out, or unlabelled=class",
                       PLACE_OF(reader, reader->label, gap));
    reader->label_dtype = DTYPE_BYTES;
    reader->table->columns[reader->label].holds = "text";
    reader->table->columns[reader->label].missing = 0;
    return STATUS_OK;
}

static Status judge_label(Reader *reader) {
    CsvColumn *column = &reader->table->columns[reader->label];
    Contents contents = contents_of(reader, reader->label);
    column->use = CSV_TARGET;
    if (column->missing == reader->rows)
        return INVALID(reader->error, "label", "the label, column \"%.60s\", has no values",
                       column->name);
    Answer classes = reader->options.classes;
    bool is_text = contents.words + contents.booleans > contents.numbers;
    if (classes == ANSWER_YES || (classes == ANSWER_NONE && is_text))
        return judge_classes(reader);
    if (contents.words > 0)
        return refuse_word(reader, reader->label, &contents);
    const Tally *tally = &reader->tallies[reader->label];
    bool is_wide = reader->options.dtype == DTYPE_FP64 || tally->longest_integer > FP32_DIGITS;
    reader->label_dtype = tally->integers == reader->rows ? DTYPE_INT64
                          : is_wide                       ? DTYPE_FP64
                                                          : DTYPE_FP32;
    return check_units(reader, reader->label);
}

/* A spreadsheet's cell that has lost its format shows a date as days since 1900. */
static bool holds_day_numbers(const CsvColumn *column, const Tally *tally) {
    enum { DAY_DIGITS = 5, TELLING_COUNT = 3 };
    if (tally->day_numbers >= TELLING_COUNT &&
        tally->day_numbers == count_of(tally, KIND_NUMBER, KIND_TWO_WAYS))
        return true;
    const char *date = strcasestr(column->name, "date");
    return date && !isalpha((unsigned char)date[strlen("date")]) &&
           (date == column->name || *date == 'D' || !isalpha((unsigned char)date[-1])) &&
           tally->longest_integer == DAY_DIGITS;
}

static Status judge_feature(Reader *reader, int64_t index, const Contents *contents) {
    const Tally *tally = &reader->tallies[index];
    CsvColumn *column = &reader->table->columns[index];
    if (contents->words > 0 && (contents->numbers >= contents->words || reader->options.columns))
        return refuse_word(reader, index, contents);
    if (contents->words > 0)
        column->why = "text";
    else if (!reader->is_named[index] && tally->kinds[KIND_BLANK].count == reader->rows)
        column->why = "empty";
    if (column->why && contents->numbers > 0)
        return reader_warn(reader,
                           "column \"%.60s\" is left out as text, but has %" PRId64 " number(s)",
                           column->name, contents->numbers);
    if (column->why)
        return STATUS_OK;
    column->use = CSV_FEATURE;
    if (reader->options.dtype == DTYPE_FP32 && tally->longest_integer > FP32_DIGITS)
        TRY(reader_warn(reader,
                        "column \"%.60s\" has integers of %" PRId64 " digits, but FP32 keeps "
                        "about 7; datatype=FP64 keeps 15",
                        column->name, tally->longest_integer));
    if (holds_day_numbers(column, tally))
        TRY(reader_warn(reader,
                        "column \"%.60s\" is read as numbers, but may be a spreadsheet's dates; "
                        "drop=COLUMN leaves it out",
                        column->name));
    return check_units(reader, index);
}

static Status refuse_no_features(const Reader *reader) {
    const CsvColumn *column = reader->table->columns;
    for (int64_t i = 1; i < reader->width && !column->example; i++)
        column++;
    return FAIL(reader->error, STATUS_INVALID_ARGUMENT,
                "with delimiter=%s, none of the table's %" PRId64 " column(s) is left that holds "
                "numbers%s%s%s",
                reader->table->delimiter, reader->width, column->example ? "; one holds \"" : "",
                column->example ? column->example : "", column->example ? "\"" : "");
}

Status reader_judge_columns(Reader *reader) {
    reader->decimal = reader->options.decimal;
    if (!reader->decimal)
        TRY(settle_decimal(reader));
    reader->table->decimal = reader->decimal == CELL_POINT ? "point" : "comma";
    for (int64_t i = 0; i < reader->width; i++) {
        CsvColumn *column = &reader->table->columns[i];
        Contents contents = contents_of(reader, i);
        TRY(describe(reader, i, &contents));
        if (i != reader->label && !column->why)
            TRY(judge_feature(reader, i, &contents));
    }
    /* A line that is no data often has no label either, but the features say more of it. */
    if (reader->label >= 0)
        TRY(judge_label(reader));
    TRY(reader_order_features(reader));
    bool is_labels_alone = reader->label >= 0 && reader->width == 1;
    return reader->feature_count > 0 || is_labels_alone ? STATUS_OK : refuse_no_features(reader);
}
