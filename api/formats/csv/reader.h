/* The stages of reading a table, in their order, and what they share. The data is read twice: once
 * to learn what each column holds, and once to convert it. */
#pragma once

#include <inttypes.h>

#include "api/formats/csv/record.h"
#include "kernels/core/text.h"

/* The first records, from which the delimiter and the header are found. */
enum { SAMPLE_RECORDS = 1000, SAMPLE_LEAST_RECORDS = 8, SAMPLE_BYTES = 1 << 20 };

enum { MOST_PARTS = 8 };

/* How many cells of a column are of one kind, and the first. */
typedef struct Sighting {
    int64_t count, line;
    Cell cell;
} Sighting;

typedef enum Kind {
    KIND_NUMBER,   /* the same under either decimal mark */
    KIND_POINT,    /* a number under one alone */
    KIND_COMMA,    /* likewise */
    KIND_TWO_WAYS, /* a different number under each */
    KIND_BOOLEAN,
    KIND_TEXT,
    KIND_BLANK,
    KIND_NO_VALUE,
    KIND_COUNT,
} Kind;

typedef struct Tally {
    Sighting kinds[KIND_COUNT];
    unsigned flags; /* of any of its cells */
    int64_t integers, longest_integer;
    int64_t day_numbers; /* numbers that would be recent dates in a spreadsheet */
} Tally;

/* A stretch of the data, which one thread reads. */
typedef struct Part {
    struct Reader *reader;
    Cursor start;
    const char *end;
    Cell *cells;
    Tally *tallies;
    int64_t first_row, rows;
    int64_t empty_lines, skipped_lines, unlabelled_rows;
    Error error;
} Part;

typedef struct Heading {
    Cell name;
    int64_t column;
} Heading;

typedef struct Reader {
    CsvOptions options;
    CsvTable *table;
    Error *error;
    Text converted;
    Cursor start; /* of what is left to read */
    const char *end;
    char delimiter;
    int64_t width;       /* the cells of a row */
    int64_t least_width; /* a row may end here, before columns that have neither name nor value */
    bool *is_numeric;    /* by column, judged from the sample */
    bool *is_named;
    Heading *headings; /* of the named columns, sorted */
    int64_t heading_count;
    int64_t label; /* its column, or -1 */
    int part_count;
    Part parts[MOST_PARTS];
    Tally *tallies; /* by column */
    int64_t rows, feature_count;
    unsigned decimal;
    DType label_dtype; /* DTYPE_BYTES for classes */
    Cell *label_cells; /* by row, for classes */
} Reader;

/* Sets `start` and `end` round the body as UTF-8. */
Status reader_decode(Reader *reader, const char *data, size_t bytes);
Status reader_find_delimiter(Reader *reader);
/* Sets the widths and the columns' names, and moves `start` to the data. */
Status reader_find_header(Reader *reader);
/* Makes the parts, without the notes and totals that follow the data. */
Status reader_divide(Reader *reader);
/* Sets `label`, and marks the columns that the options leave out. */
Status reader_select_columns(Reader *reader);
Status reader_survey(Reader *reader);
/* Settles the decimal mark, and what each column is for. */
Status reader_judge_columns(Reader *reader);
/* Gives the features their places: in the order of the option `columns`, else of the file. */
Status reader_order_features(Reader *reader);
Status reader_convert(Reader *reader);

/* Makes the labels and classes from `label_cells`. */
Status reader_encode_classes(Reader *reader);

/* Runs `work` on each part, on threads of their own. The earliest failure is the one reported. */
Status reader_run_parts(Reader *reader, Status (*work)(Part *part));

/* A scanner of all that is left, which keeps `capacity` cells. */
Scanner reader_scanner(const Reader *reader, Cell *cells, int64_t capacity);
Scanner part_scanner(const Part *part);

/* scanner_next, but false too at the end of the sample. `count` starts at 0. */
bool reader_next_sample(const Reader *reader, Scanner *scanner, int *count, Record *record);

/* Whether the option `unlabelled` has this row left out. */
bool reader_skips_row(const Reader *reader, const Cell *cells);

/* These copy into the table's region. */
Status reader_copy(Reader *reader, Cell cell, const char **text);
Status reader_omit(Reader *reader, Cursor line, const char *why);
Status reader_warn(Reader *reader, const char *format, ...) PRINTF_LIKE(2, 3);

#define READER_NEW(reader, count, pointer)                                                         \
    ((*(pointer) = region_allocate(&(reader)->table->region, (size_t)(count), sizeof **(pointer))) \
         ? STATUS_OK                                                                               \
         : FAIL_NO_MEMORY((reader)->error))
