/* Tables as spreadsheets and pandas save them. The reader works out the encoding, the delimiter,
 * the header and the decimal mark, tells what it took everything for, and refuses a file that
 * could mean two things, naming the option that settles it. */
#pragma once

#include "kernels/core/region.h"
#include "kernels/core/tensor.h"

typedef enum CsvKey {
    CSV_LABEL,
    CSV_DATATYPE,
    CSV_COLUMNS,
    CSV_DROP,
    CSV_DELIMITER,
    CSV_DECIMAL,
    CSV_ENCODING,
    CSV_HEADER,
    CSV_FOOTER,
    CSV_SKIP,
    CSV_RAGGED,
    CSV_MISSING,
    CSV_CLASSES,
    CSV_UNLABELLED,
    CSV_KEY_COUNT,
} CsvKey;

extern const char *const csv_key_names[CSV_KEY_COUNT];

/* The options as a query spells them; NULL where left out. */
typedef struct CsvQuery {
    const char *values[CSV_KEY_COUNT];
} CsvQuery;

typedef enum CsvUse { CSV_LEFT_OUT, CSV_FEATURE, CSV_TARGET } CsvUse;

typedef struct CsvColumn {
    const char *name; /* its position, from 0, where the file gives none */
    CsvUse use;
    const char *holds;   /* "numbers", "percentages", "booleans", "text" or "nothing" */
    const char *why;     /* it was left out */
    const char *example; /* of its text, or NULL */
    int64_t index;       /* among the features */
    int64_t missing;
} CsvColumn;

/* A line with something on it that is neither the header nor data. */
typedef struct CsvOmission {
    int64_t line;
    const char *why;
    const char *text; /* its start */
} CsvOmission;

enum { CSV_MOST_COLUMNS = 250000, CSV_MOST_OMISSIONS = 128, CSV_MOST_WARNINGS = 8 };

typedef struct CsvTable {
    Tensor features;
    Tensor labels, classes;                     /* DTYPE_NONE where there are none */
    const char *encoding, *delimiter, *decimal; /* as the options spell them */
    int64_t header_line;                        /* 0 for none; lines count from 1 */
    int64_t empty_lines, skipped_lines, unlabelled_rows;
    int column_count, omission_count, warning_count;
    CsvColumn *columns;
    CsvOmission omissions[CSV_MOST_OMISSIONS];
    const char *warnings[CSV_MOST_WARNINGS];
    Region region;
} CsvTable;

/* A NUL follows the data. A large file is read on several threads. The table starts zeroed, and is
 * destroyed even after a failure. */
Status csv_read(const char *data, size_t bytes, const CsvQuery *query, CsvTable *table,
                Error *error);
void csv_destroy(CsvTable *table);
