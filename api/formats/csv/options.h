/* The options of a CSV upload, checked. They borrow the query's text. */
#pragma once

#include "api/formats/csv.h"
#include "api/formats/csv/cell.h"

typedef enum Answer { ANSWER_NONE, ANSWER_YES, ANSWER_NO } Answer;
typedef enum Unlabelled { UNLABELLED_REFUSE, UNLABELLED_SKIP, UNLABELLED_CLASS } Unlabelled;
typedef enum Encoding { ENCODING_ANY, ENCODING_UTF8, ENCODING_WINDOWS } Encoding;

enum { OPTIONS_MOST_RANGES = 64 };

typedef struct LineRange {
    int64_t first, last;
} LineRange;

typedef struct CsvOptions {
    const char *label, *columns, *drop, *missing; /* NULL where left out; the last three lists */
    DType dtype;
    char delimiter;   /* 0 to find it */
    unsigned decimal; /* a CellFlag, or 0 to find it */
    Encoding encoding;
    Answer header, footer, classes;
    bool pads;
    Unlabelled unlabelled;
    int skip_count;
    LineRange skips[OPTIONS_MOST_RANGES];
} CsvOptions;

Status options_read(const CsvQuery *query, CsvOptions *options, Error *error);

bool options_skip_line(const CsvOptions *options, int64_t line);

/* "comma" for ',', and so on. */
const char *options_delimiter_name(char delimiter);
