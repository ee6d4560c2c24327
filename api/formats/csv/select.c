/* The options that name columns: label, columns and drop. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "api/formats/csv/reader.h"
#include "kernels/core/util.h"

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

/* Names that differ only in case lie together, and are equal unless the order is `exact`. */
static int compare_names(Cell a, Cell b, bool exact) {
    if (cell_length(a) != cell_length(b))
        return cell_length(a) < cell_length(b) ? -1 : 1;
    int order = strncasecmp(a.start, b.start, cell_length(a));
    return order == 0 && exact ? memcmp(a.start, b.start, cell_length(a)) : order;
}

static int compare_headings(const void *a, const void *b) {
    return compare_names(((const Heading *)a)->name, ((const Heading *)b)->name, true);
}

/* A query may name thousands of columns, of a table that has many more. */
static Status sort_headings(Reader *reader) {
    TRY(READER_NEW(reader, reader->width, &reader->headings));
    for (int64_t i = 0; i < reader->width; i++)
        if (reader->is_named[i])
            reader->headings[reader->heading_count++] =
                (Heading){cell_of(reader->table->columns[i].name), i};
    qsort(reader->headings, (size_t)reader->heading_count, sizeof(Heading), compare_headings);
    return STATUS_OK;
}

/* The place of the first heading that does not come before the name. */
static int64_t search_headings(const Reader *reader, Cell name, bool exact) {
    int64_t low = 0, high = reader->heading_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (compare_names(reader->headings[middle].name, name, exact) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool heading_is(const Reader *reader, int64_t place, Cell name, bool exact) {
    return place < reader->heading_count &&
           compare_names(reader->headings[place].name, name, exact) == 0;
}

/* The very name, else the name in another case, else a position. */
static Status find_column(const Reader *reader, const char *key, Cell name, int64_t *column) {
    for (int exact = 1; exact >= 0; exact--) {
        int64_t place = search_headings(reader, name, exact);
        if (!heading_is(reader, place, name, exact))
            continue;
        *column = reader->headings[place].column;
        if (!heading_is(reader, place + 1, name, exact))
            return STATUS_OK;
        int64_t other = reader->headings[place + 1].column;
        return INVALID(reader->error, key,
                       "the columns at %" PRId64 " and %" PRId64 " are both named \"%.*s\"; "
                       "give %s one of those positions",
                       min_i64(*column, other), max_i64(*column, other), CELL_SHOWN(name), key);
    }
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
    TRY(sort_headings(reader));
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

static void place_feature(Reader *reader, int64_t column, bool *is_placed) {
    if (reader->table->columns[column].use == CSV_FEATURE && !is_placed[column])
        reader->table->columns[column].index = reader->feature_count++;
    is_placed[column] = true;
}

Status reader_order_features(Reader *reader) {
    bool *is_placed;
    TRY(READER_NEW(reader, reader->width, &is_placed));
    const char *list = reader->options.columns;
    for (Cell name; cell_next_in_list(&list, &name);) {
        int64_t column;
        TRY(find_column(reader, "columns", name, &column));
        place_feature(reader, column, is_placed);
    }
    for (int64_t i = 0; i < reader->width; i++)
        place_feature(reader, i, is_placed);
    return STATUS_OK;
}
