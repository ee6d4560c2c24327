/* Telling data from the lines round it, by how a record fits the columns that hold numbers. */
#pragma once

#include "api/formats/csv/reader.h"

typedef struct Outline {
    Record record;
    int64_t numbers, no_values, words;
    int64_t misplaced; /* words in columns of numbers */
    int64_t names;     /* filled cells that differ from the one before */
    Cell first;        /* the first that is filled */
    bool opens_with_word;
} Outline;

/* Of the record that the scanner has just read. */
Outline outline_record(const Reader *reader, const Scanner *scanner, const Record *record);

typedef enum Verdict { VERDICT_DATA, VERDICT_HEADER, VERDICT_UNSURE } Verdict;

/* Judges a first row that has numbers, which the scanner has just read: they may be names, such as
 * years, or pandas' 0, 1, 2. It reads the next row too. */
Verdict outline_judge_numbers(const Reader *reader, Scanner *scanner, const Outline *outline);
