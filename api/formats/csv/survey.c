/* The first reading of the data: checks each row's form, and counts the kinds of cell. */
#include <string.h>

#include "api/formats/csv/reader.h"
#include "kernels/core/util.h"

static Kind kind_of(unsigned flags) {
    if ((flags & CELL_NUMBER) == CELL_NUMBER)
        return flags & CELL_TWO_WAYS ? KIND_TWO_WAYS : KIND_NUMBER;
    if (flags & CELL_NUMBER)
        return flags & CELL_POINT ? KIND_POINT : KIND_COMMA;
    if (flags & CELL_MISSING)
        return flags & CELL_BLANK ? KIND_BLANK : KIND_NO_VALUE;
    return flags & CELL_BOOLEAN ? KIND_BOOLEAN : KIND_TEXT;
}

/* From 40000 to 49999, which are days of 2009 to 2036, perhaps with a fraction for the time. */
static bool may_be_day_number(Cell cell, unsigned flags) {
    enum { DIGITS = 5 };
    if (!(flags & CELL_NUMBER) || *cell.start != '4' || cell_length(cell) < DIGITS)
        return false;
    bool ends = cell_length(cell) == DIGITS || strchr(".,", cell.start[DIGITS]);
    return ends && cell_classify((Cell){cell.start, cell.start + DIGITS}, NULL) & CELL_INTEGER;
}

static void count_cell(Tally *tally, Cell cell, unsigned flags, int64_t line) {
    Sighting *sighting = &tally->kinds[kind_of(flags)];
    if (sighting->count++ == 0)
        *sighting = (Sighting){1, line, cell};
    tally->flags |= flags;
    tally->day_numbers += may_be_day_number(cell, flags);
    if (flags & CELL_INTEGER) {
        int64_t digits = (int64_t)cell_length(cell) - (*cell.start == '-');
        tally->integers++;
        tally->longest_integer = max_i64(tally->longest_integer, digits);
    }
}

static Status check_form(const Reader *reader, const Record *record, Error *error) {
    int64_t line = record->start.line;
    const char *model = reader->table->header_line ? "the header has" : "the other rows have";
    if (record->misquoted)
        return INVALID(error, "skip",
                       "line %" PRId64 " (%.*s) has a quote that does not close at the end of a "
                       "cell; write a quote inside quotes twice, or leave the line out with "
                       "skip=%" PRId64,
                       line, CELL_SHOWN(cursor_line(record->start)), line);
    if (record->used > reader->width)
        return INVALID(
            error, "delimiter",
            "line %" PRId64 " (\"%.*s\") has %" PRId64 " cells, but %s %" PRId64
            ", with delimiter=%s; quote the cells that hold it, give another delimiter "
            "(semicolon, if these are decimal commas), or leave lines out with skip=%" PRId64,
            line, CELL_SHOWN(cursor_line(record->start)), record->used, model, reader->width,
            reader->table->delimiter, line);
    if (record->count < reader->least_width && !reader->options.pads)
        return INVALID(error, "ragged",
                       "line %" PRId64 " (\"%.*s\") has %" PRId64 " cell(s), but %s %" PRId64
                       ", so it is unclear which are missing; give ragged=pad if they are the last "
                       "ones, or leave the line out with skip=%" PRId64,
                       line, CELL_SHOWN(cursor_line(record->start)), record->count, model,
                       reader->least_width, line);
    return STATUS_OK;
}

static Status survey_part(Part *part) {
    const Reader *reader = part->reader;
    Scanner scanner = part_scanner(part);
    /* Without a bound, short rows under a wide header could ask for any time and memory. */
    int64_t padding_left = 16 * (part->end - part->start.at) + 1000000;
    for (Record record; scanner_next(&scanner, &record);) {
        TRY(check_form(reader, &record, &part->error));
        padding_left -= max_i64(reader->width - record.count, 0);
        if (padding_left < 0)
            return FAIL(&part->error, STATUS_TOO_LARGE,
                        "the rows are mostly far shorter than the table's %" PRId64 " columns; "
                        "write their blank cells out",
                        reader->width);
        if (reader_skips_row(reader, part->cells)) {
            part->unlabelled_rows++;
            continue;
        }
        for (int64_t i = 0; i < reader->width; i++)
            count_cell(&part->tallies[i], part->cells[i],
                       cell_classify(part->cells[i], reader->options.missing), record.start.line);
        part->rows++;
    }
    part->empty_lines = scanner.empty_lines;
    part->skipped_lines = scanner.skipped_lines;
    return STATUS_OK;
}

static void add_tally(Tally *total, const Tally *later) {
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        if (total->kinds[kind].count == 0)
            total->kinds[kind] = later->kinds[kind];
        else
            total->kinds[kind].count += later->kinds[kind].count;
    }
    total->flags |= later->flags;
    total->integers += later->integers;
    total->day_numbers += later->day_numbers;
    total->longest_integer = max_i64(total->longest_integer, later->longest_integer);
}

Status reader_survey(Reader *reader) {
    TRY(reader_run_parts(reader, survey_part));
    CsvTable *table = reader->table;
    reader->tallies = reader->parts[0].tallies;
    for (int i = 0; i < reader->part_count; i++) {
        Part *part = &reader->parts[i];
        part->first_row = reader->rows;
        reader->rows += part->rows;
        table->empty_lines += part->empty_lines;
        table->skipped_lines += part->skipped_lines;
        table->unlabelled_rows += part->unlabelled_rows;
        for (int64_t column = 0; i > 0 && column < reader->width; column++)
            add_tally(&reader->tallies[column], &part->tallies[column]);
    }
    if (reader->rows == 0)
        return FAIL(reader->error, STATUS_INVALID_ARGUMENT, "the table has no rows of data%s",
                    table->unlabelled_rows ? " with a label" : " below its header");
    return STATUS_OK;
}
