/* Finds the delimiter: the one under which most of the sample reads as numbers. Counting cells
 * would not do, since decimal commas cut rows as evenly as a delimiter does. */
#include <string.h>
#include <strings.h>

#include "api/formats/csv/reader.h"
#include "kernels/core/util.h"

enum { CELLS_TRIED = 256 };

typedef struct Trial {
    char delimiter;
    int64_t numeric_bytes;
    int records, divided_records;
} Trial;

/* A whole line like 1,5 or 1 234 is left to the delimiter in it. */
static bool may_be_two_cells(Cell cell) {
    return memchr(cell.start, ',', cell_length(cell)) || memchr(cell.start, ' ', cell_length(cell));
}

static Trial try_delimiter(const Reader *reader, char delimiter) {
    Cell cells[CELLS_TRIED];
    Scanner scanner = reader_scanner(reader, cells, CELLS_TRIED);
    scanner.delimiter = delimiter;
    Trial trial = {delimiter};
    Record record;
    for (int count = 0; reader_next_sample(reader, &scanner, &count, &record);) {
        trial.records++;
        trial.divided_records += record.count > 1;
        if (record.misquoted || (record.count == 1 && may_be_two_cells(cells[0])))
            continue;
        for (int64_t i = 0; i < min_i64(record.count, CELLS_TRIED); i++)
            if (cell_classify(cells[i], NULL) & (CELL_NUMBER | CELL_BOOLEAN))
                trial.numeric_bytes += (int64_t)cell_length(cells[i]);
    }
    return trial;
}

static bool is_better(Trial trial, Trial best) {
    if (trial.numeric_bytes != best.numeric_bytes)
        return trial.numeric_bytes > best.numeric_bytes;
    return trial.divided_records > best.divided_records;
}

static char guess_delimiter(const Reader *reader) {
    Trial best = try_delimiter(reader, ',');
    for (const char *delimiter = ";\t|"; *delimiter; delimiter++) {
        Trial trial = try_delimiter(reader, *delimiter);
        best = is_better(trial, best) ? trial : best;
    }
    /* Text has spaces too, so they are the last resort. */
    if (2 * best.divided_records >= best.records)
        return best.delimiter;
    Trial spaces = try_delimiter(reader, ' ');
    if (best.numeric_bytes > 0 && 2 * spaces.divided_records <= spaces.records)
        return best.delimiter; /* one column, under a name like "Sales 2020" */
    return (spaces.numeric_bytes > best.numeric_bytes ? spaces : best).delimiter;
}

/* Excel reads a first line like sep=; and so programs that write for it put one there. */
static char read_declaration(Cursor start) {
    Cell line = cursor_line(start);
    line.start += *line.start == '"';
    if (cell_length(line) < 5 || strncasecmp(line.start, "sep=", 4) != 0 ||
        !options_delimiter_name(line.start[4]))
        return 0;
    return line.start[4];
}

Status reader_find_delimiter(Reader *reader) {
    char declared = read_declaration(reader->start);
    if (declared) {
        TRY(reader_omit(reader, reader->start, "names the delimiter"));
        cursor_skip_line(&reader->start);
    }
    reader->delimiter = reader->options.delimiter;
    if (!reader->delimiter)
        reader->delimiter = declared;
    if (!reader->delimiter)
        reader->delimiter = guess_delimiter(reader);
    reader->table->delimiter = options_delimiter_name(reader->delimiter);
    return STATUS_OK;
}
