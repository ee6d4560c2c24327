/* The options that name columns: label, columns and drop. */
#include <stdlib.h>
#include <string.h>

#include "api/formats/csv/reader.h"

/* From 0, or back from -1. Returns -1 if the name is no such number. */
static int64_t read_position(const Reader *reader, Cell name) {
    if (!(cell_classify(name, NULL) & CELL_INTEGER))
        return -1;
    int64_t position = strtoll(name.start, NULL, 10);
    position += position < 0 ? reader->width : 0;
    return position >= 0 && position < reader->width ? position : -1;
}

static Status refuse_name(const Reader *reader, const char *key, Cell name) {
    enum { NAMES_SHOWN = 12 };
    const CsvTable *table = reader->table;
    Text names = {0};
    for (int i = 0; i < table->column_count && i < NAMES_SHOWN; i++)
        text_printf(&names, "%s\"%.30s\"", i ? ", " : "", table->columns[i].name);
    text_add(&names, table->column_count > NAMES_SHOWN ? ", ..." : "");
    Status status = INVALID(reader->error, key,
                            "%s names \"%.*s\", but %s %s; give a name, or a position from 0 (-1 "
                            "is the last)",
                            key, CELL_SHOWN(name),
                            table->header_line ? "the columns are"
                                               : "the table has no header, and its columns are",
                            text_string(&names));
    text_destroy(&names);
    return status;
}

/* The very name, else the name in another case, else a position. */
static Status find_column(const Reader *reader, const char *key, Cell name, int64_t *column) {
    *column = -1;
    for (int exact = 1; exact >= 0 && *column < 0; exact--) {
        for (int64_t i = 0; i < reader->width; i++) {
            Cell own = cell_of(reader->table->columns[i].name);
            if (!reader->is_named[i] || !cell_matches(name, own) ||
                (exact && memcmp(name.start, own.start, cell_length(own)) != 0))
                continue;
            if (*column >= 0)
                return INVALID(reader->error, key,
                               "the columns at %" PRId64 " and %" PRId64
                               " are both named \"%.*s\"; "
                               "give %s one of those positions",
                               *column, i, CELL_SHOWN(name), key);
            *column = i;
        }
    }
    if (*column < 0)
        *column = read_position(reader, name);
    return *column >= 0 ? STATUS_OK : refuse_name(reader, key, name);
}

static Status mark_columns(Reader *reader, const char *key, const char *list, const char *why) {
    for (Cell name; cell_next_in_list(&list, &name);) {
        int64_t column;
        TRY(find_column(reader, key, name, &column));
        reader->table->columns[column].why = why;
    }
    return STATUS_OK;
}

/* pandas and R leave the name over their row labels blank, and pandas reads that back as
 * "Unnamed: 0". */
static bool is_index(const Reader *reader, int64_t column) {
    const char *name = reader->table->columns[column].name;
    return reader->table->header_line && reader->width > 1 &&
           ((column == 0 && !reader->is_named[0]) || strncmp(name, "Unnamed: 0", 10) == 0);
}

Status reader_select_columns(Reader *reader) {
    const CsvOptions *options = &reader->options;
    CsvColumn *columns = reader->table->columns;
    for (int64_t i = 0; i < reader->width; i++)
        columns[i].why = options->columns      ? "not among columns"
                         : is_index(reader, i) ? "index"
                                               : NULL;
    TRY(mark_columns(reader, "columns", options->columns, NULL));
    TRY(mark_columns(reader, "drop", options->drop, "dropped"));
    reader->label = -1;
    if (!options->label)
        return STATUS_OK;
    Cell name = cell_of(options->label);
    cell_trim(&name);
    TRY(find_column(reader, "label", name, &reader->label));
    columns[reader->label].why = NULL;
    return STATUS_OK;
}
