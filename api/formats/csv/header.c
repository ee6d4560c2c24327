/* Finds where the data starts, and which line above it names the columns. The sample's rows show
 * which columns hold numbers; a header has words there. */
#include <stdio.h>
#include <string.h>

#include "api/formats/csv/outline.h"
#include "kernels/core/util.h"

typedef struct Head {
    Reader *reader;
    Cell *cells;
    int64_t capacity; /* the cells of the sample's widest record */
    int64_t used;     /* one past the last column in which the sample's rows have anything */
    bool has_numbers, has_header;
    Outline header;
    Cursor data; /* where it starts if there is no header */
} Head;

static Status allocate(Head *head) {
    Reader *reader = head->reader;
    Scanner scanner = reader_scanner(reader, NULL, 0);
    Record record;
    for (int count = 0; reader_next_sample(reader, &scanner, &count, &record);)
        head->capacity = max_i64(head->capacity, record.count);
    if (head->capacity == 0)
        return FAIL(reader->error, STATUS_INVALID_ARGUMENT, "the table is empty");
    if (head->capacity > CSV_MOST_COLUMNS)
        return FAIL(reader->error, STATUS_TOO_LARGE,
                    "a line has %" PRId64 " cells, but a table may have at most %d columns",
                    head->capacity, CSV_MOST_COLUMNS);
    TRY(READER_NEW(reader, head->capacity, &head->cells));
    return READER_NEW(reader, head->capacity, &reader->is_numeric);
}

/* The width of the records that hold most numbers, by a majority vote. */
static void elect_width(Head *head) {
    Reader *reader = head->reader;
    Scanner scanner = reader_scanner(reader, head->cells, head->capacity);
    Record record;
    int64_t lead = 0;
    for (int count = 0; reader_next_sample(reader, &scanner, &count, &record);) {
        int64_t votes = outline_record(reader, &scanner, &record).numbers;
        head->has_numbers |= votes > 0;
        lead += record.count == reader->width ? votes : -votes;
        if (lead < 0 || reader->width == 0) {
            reader->width = record.count;
            lead = lead < 0 ? -lead : 0;
        }
    }
}

static Status find_numeric_columns(Head *head) {
    Reader *reader = head->reader;
    int *leads; /* of numbers over words */
    TRY(READER_NEW(reader, head->capacity, &leads));
    Scanner scanner = reader_scanner(reader, head->cells, head->capacity);
    Record record;
    for (int count = 0; reader_next_sample(reader, &scanner, &count, &record);) {
        if (record.count != reader->width || outline_record(reader, &scanner, &record).numbers == 0)
            continue;
        head->used = max_i64(head->used, record.used);
        for (int64_t i = 0; i < record.used; i++) {
            unsigned flags = cell_classify(head->cells[i], reader->options.missing);
            leads[i] += flags & (CELL_NUMBER | CELL_BOOLEAN) ? 1 : flags == 0 ? -1 : 0;
        }
    }
    for (int64_t i = 0; i < head->capacity; i++)
        reader->is_numeric[i] = leads[i] > 0;
    return STATUS_OK;
}

/* A title, or a detail like "Rows: 150", which a spreadsheet pads to the table's width. */
static bool is_remark(const Head *head, const Outline *outline) {
    bool is_short = outline->record.used <= 2 && outline->record.used < head->used;
    return outline->opens_with_word && is_short;
}

static int64_t rank_as_header(const Head *head, const Outline *outline) {
    const Record *record = &outline->record;
    bool fits = record->count == head->reader->width || record->used == head->used;
    bool is_key = outline->first.end[-1] == ':';
    bool is_comment = strchr("#`", outline->first.start[0]);
    return (fits ? 4 * CSV_MOST_COLUMNS : 0) + 2 * outline->names - (is_key || is_comment);
}

/* Over a single column a title looks like a name, and only the empty line below it tells. */
static bool is_better_header(const Head *head, const Outline *outline, bool follows_gap) {
    if (!head->has_header)
        return true;
    int64_t lead = rank_as_header(head, outline) - rank_as_header(head, &head->header);
    return lead > 0 || (lead == 0 && follows_gap && head->used == 1);
}

/* pandas writes a missing value that is alone in its row as "". */
static bool may_be_one_number(const Reader *reader, Cell line) {
    return cell_classify(line, reader->options.missing) & (CELL_NUMBER | CELL_NO_VALUE) ||
           cell_matches(line, cell_of("\"\""));
}

/* A lone word is a title, unless it may head one column that the delimiter has cut in two. */
static bool is_title(const Head *head, const Outline *outline) {
    if (outline->record.used > 1 || head->used <= 1)
        return false;
    Cursor next = outline->record.start;
    cursor_skip_line(&next);
    return outline->record.count > 1 || !may_be_one_number(head->reader, cursor_line(next));
}

static Status judge_first_row(Head *head, Scanner *scanner, const Outline *outline) {
    Verdict verdict = outline_judge_numbers(head->reader, scanner, outline);
    Cursor start = outline->record.start;
    if (verdict == VERDICT_UNSURE)
        return INVALID(head->reader->error, "header",
                       "line %" PRId64 " (\"%.*s\") could be the names of the columns or a row of "
                       "data; give header=true or header=false",
                       start.line, CELL_SHOWN(cursor_line(start)));
    if (verdict != VERDICT_HEADER)
        return STATUS_OK;
    head->has_header = true;
    head->header = *outline;
    if (outline->numbers < outline->record.count)
        return STATUS_OK;
    return reader_warn(head->reader,
                       "line %" PRId64 " (\"%.*s\") was taken for the names of the columns, as "
                       "pandas writes them; if it is data, give header=false",
                       start.line, CELL_SHOWN(cursor_line(start)));
}

static Status guess_header(Head *head) {
    Reader *reader = head->reader;
    Scanner scanner = reader_scanner(reader, head->cells, head->capacity);
    Record record;
    int64_t empty_lines = 0;
    for (int count = 0; reader_next_sample(reader, &scanner, &count, &record);) {
        Outline outline = outline_record(reader, &scanner, &record);
        bool follows_gap = scanner.empty_lines > empty_lines;
        empty_lines = scanner.empty_lines;
        bool is_heading = outline.numbers == 0 && outline.misplaced > 0;
        if (is_heading && !is_title(head, &outline) &&
            is_better_header(head, &outline, follows_gap)) {
            head->has_header = true;
            head->header = outline;
        }
        if (is_heading || outline.numbers + outline.no_values == 0)
            continue;
        head->data = head->data.at ? head->data : record.start;
        if (head->has_header && !is_remark(head, &head->header))
            break;
        if (!is_remark(head, &outline))
            return judge_first_row(head, &scanner, &outline);
    }
    return STATUS_OK;
}

static Status choose_header(Head *head) {
    Reader *reader = head->reader;
    if (reader->options.header == ANSWER_NONE && head->has_numbers)
        return guess_header(head);
    Scanner scanner = reader_scanner(reader, NULL, 0);
    scanner_next(&scanner, &head->header.record);
    head->has_header = reader->options.header != ANSWER_NO;
    head->data = head->header.record.start;
    return STATUS_OK;
}

/* A currency, a percentage, or a dash for no unit. */
#define UNIT_SIGNS "$,\u20AC,\u00A3,\u00A5,\u20B9,%,-,\u2013,\u2014"

/* Every cell is like (cm) or [cm], or one of those signs. */
static bool holds_units(const Head *head, const Scanner *scanner, const Record *record) {
    if (outline_record(head->reader, scanner, record).numbers > 0)
        return false;
    for (int64_t i = 0; i < scanner->capacity; i++) {
        Cell cell = scanner->cells[i];
        if (cell_length(cell) == 0 || cell_is_among(cell, UNIT_SIGNS))
            continue;
        if (!strchr("([", cell.start[0]) || !strchr(")]", cell.end[-1]))
            return false;
    }
    return true;
}

/* `names` is NULL if there are none. */
static Status name_columns(Reader *reader, const Cell *names) {
    CsvTable *table = reader->table;
    table->column_count = (int)reader->width;
    TRY(READER_NEW(reader, reader->width, &table->columns));
    TRY(READER_NEW(reader, reader->width, &reader->is_named));
    for (int i = 0; i < table->column_count; i++) {
        char position[16];
        snprintf(position, sizeof position, "%d", i);
        reader->is_named[i] = names && cell_length(names[i]) > 0;
        TRY(reader_copy(reader, reader->is_named[i] ? names[i] : cell_of(position),
                        &table->columns[i].name));
    }
    return STATUS_OK;
}

static void move_start(Reader *reader, const Scanner *scanner) {
    reader->start = scanner->cursor;
    reader->table->empty_lines = scanner->empty_lines;
    reader->table->skipped_lines = scanner->skipped_lines;
}

static Status read_header(Head *head, Scanner *scanner) {
    Reader *reader = head->reader;
    Record record;
    scanner_next(scanner, &record);
    reader->table->header_line = record.start.line;
    reader->width = record.count;
    reader->least_width = max_i64(record.used, min_i64(head->used, record.count));
    TRY(name_columns(reader, head->cells));
    move_start(reader, scanner);
    if (!head->has_numbers || !scanner_next(scanner, &record) ||
        !holds_units(head, scanner, &record))
        return STATUS_OK;
    move_start(reader, scanner);
    return reader_omit(reader, record.start, "units");
}

Status reader_find_header(Reader *reader) {
    Head head = {reader};
    TRY(allocate(&head));
    elect_width(&head);
    TRY(find_numeric_columns(&head));
    TRY(choose_header(&head));
    const char *first = head.has_header ? head.header.record.start.at : head.data.at;
    Scanner scanner = reader_scanner(reader, head.cells, head.capacity), ahead = scanner;
    for (Record record; scanner_next(&ahead, &record) && record.start.at != first; scanner = ahead)
        TRY(reader_omit(reader, record.start, "above the table"));
    if (head.has_header)
        return read_header(&head, &scanner);
    move_start(reader, &scanner);
    reader->least_width = head.used;
    return name_columns(reader, NULL);
}
