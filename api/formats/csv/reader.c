#include "api/formats/csv/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Scanner reader_scanner(const Reader *reader, Cell *cells, int64_t capacity) {
    return (Scanner){&reader->options, reader->delimiter, reader->start, reader->end, cells,
                     capacity};
}

Scanner part_scanner(const Part *part) {
    Scanner scanner = reader_scanner(part->reader, part->cells, part->reader->width);
    scanner.cursor = part->start;
    scanner.end = part->end;
    return scanner;
}

bool reader_next_sample(const Reader *reader, Scanner *scanner, int *count, Record *record) {
    bool is_long = scanner->cursor.at - reader->start.at > SAMPLE_BYTES;
    return ++*count <= (is_long ? SAMPLE_LEAST_RECORDS : SAMPLE_RECORDS) &&
           scanner_next(scanner, record);
}

bool reader_skips_row(const Reader *reader, const Cell *cells) {
    return reader->options.unlabelled == UNLABELLED_SKIP &&
           cell_classify(cells[reader->label], reader->options.missing) & CELL_MISSING;
}

Status reader_copy(Reader *reader, Cell cell, const char **text) {
    char *copy;
    TRY(READER_NEW(reader, cell_length(cell) + 1, &copy));
    cell_unquote(cell, copy);
    *text = copy;
    return STATUS_OK;
}

Status reader_omit(Reader *reader, Cursor line, const char *why) {
    CsvTable *table = reader->table;
    if (table->omission_count == CSV_MOST_OMISSIONS)
        return INVALID(reader->error, "skip",
                       "more than %d lines round the table are not data; leave them out with "
                       "skip=FIRST-LAST",
                       CSV_MOST_OMISSIONS);
    CsvOmission *omission = &table->omissions[table->omission_count++];
    *omission = (CsvOmission){line.line, why};
    Cell text = cursor_line(line);
    text.end = text.start + cell_shown_length(text);
    return reader_copy(reader, text, &omission->text);
}

Status reader_warn(Reader *reader, const char *format, ...) {
    CsvTable *table = reader->table;
    if (table->warning_count == CSV_MOST_WARNINGS)
        return STATUS_OK;
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return reader_copy(reader, cell_of(text), &table->warnings[table->warning_count++]);
}

/* Rows that have been run together would read as one long row, with wrong numbers at the joins. */
static Status check_line_ends(const Reader *reader, const char *text) {
    if (reader->options.header == ANSWER_NO || strpbrk(text, "\r\n") ||
        !strchr(text, reader->delimiter))
        return STATUS_OK;
    return INVALID(reader->error, "header",
                   "the table has no line end, and curl's -d takes them out; send the file with -T "
                   "or --data-binary, or give header=false if it is one row");
}

static Status read_in_stages(Reader *reader, const char *data, size_t bytes) {
    TRY(reader_decode(reader, data, bytes));
    const char *text = reader->start.at;
    TRY(reader_find_delimiter(reader));
    TRY(check_line_ends(reader, text));
    TRY(reader_find_header(reader));
    TRY(reader_divide(reader));
    TRY(reader_select_columns(reader));
    TRY(reader_survey(reader));
    TRY(reader_judge_columns(reader));
    return reader_convert(reader);
}

Status csv_read(const char *data, size_t bytes, const CsvQuery *query, CsvTable *table,
                Error *error) {
    Reader reader = {.table = table, .error = error};
    TRY(options_read(query, &reader.options, error));
    Status status = read_in_stages(&reader, data, bytes);
    text_destroy(&reader.converted);
    return status;
}

void csv_destroy(CsvTable *table) {
    tensor_release(&table->features);
    tensor_release(&table->labels);
    tensor_release(&table->classes);
    region_destroy(&table->region);
}
