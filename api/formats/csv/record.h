/* Cutting text into records and cells. The text is UTF-8, and its only NUL ends it. */
#pragma once

#include "api/formats/csv/options.h"

/* A place between records. */
typedef struct Cursor {
    const char *at;
    int64_t line;
} Cursor;

typedef struct Record {
    Cursor start;
    int64_t count;  /* of its cells */
    int64_t filled; /* how many are not blank */
    int64_t used;   /* one past the last of those */
    bool misquoted; /* a quote never closes, or text follows its close */
} Record;

typedef struct Scanner {
    const CsvOptions *options;
    char delimiter; /* a space stands for any run of spaces and tabs */
    Cursor cursor;
    const char *end; /* between records */
    Cell *cells;     /* of the latest record: the first `capacity`, with blanks past its own */
    int64_t capacity;
    int64_t empty_lines, skipped_lines; /* passed so far */
} Scanner;

/* Reads the next record that has something in it, and is not to be skipped. False at the end. */
bool scanner_next(Scanner *scanner, Record *record);

/* The same, faster, for where the next record starts and no more. */
bool scanner_pass(Scanner *scanner, Cursor *start);

/* Moves past one line, whatever its quotes. */
void cursor_skip_line(Cursor *cursor);

/* The text of the line that starts there. */
Cell cursor_line(Cursor cursor);
