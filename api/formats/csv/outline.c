#include "api/formats/csv/outline.h"

#include <math.h>

#include "kernels/core/util.h"

Outline outline_record(const Reader *reader, const Scanner *scanner, const Record *record) {
    Outline outline = {*record, .first = cell_of("")};
    for (int64_t i = 0; i < min_i64(record->count, scanner->capacity); i++) {
        Cell cell = scanner->cells[i];
        unsigned flags = cell_classify(cell, reader->options.missing);
        if (flags & CELL_BLANK)
            continue;
        if (outline.names == 0) {
            outline.first = cell;
            outline.opens_with_word = flags == 0;
        }
        outline.names += i == 0 || !cell_matches(cell, scanner->cells[i - 1]);
        outline.numbers += (flags & (CELL_NUMBER | CELL_BOOLEAN)) != 0;
        outline.no_values += (flags & CELL_NO_VALUE) != 0;
        outline.words += flags == 0;
        outline.misplaced += flags == 0 && reader->is_numeric[i];
    }
    return outline;
}

/* The numbers of one row. */
typedef struct Series {
    int64_t count, integers, years;
    double first, step;
    bool is_even; /* they rise in equal steps */
} Series;

static Series read_series(const Scanner *scanner) {
    Series series = {.is_even = true};
    double last = 0;
    for (int64_t i = 0; i < scanner->capacity; i++) {
        unsigned flags = cell_classify(scanner->cells[i], NULL);
        if (!(flags & CELL_NUMBER))
            continue;
        double value = 0;
        cell_store(scanner->cells[i], NULL, flags & CELL_POINT ? CELL_POINT : CELL_COMMA,
                   DTYPE_FP64, &value, 0);
        if (series.count == 0)
            series.first = value;
        if (series.count == 1)
            series.step = value - last;
        if (series.count > 0)
            series.is_even &= fabs(value - last - series.step) < 1e-6 * series.step;
        series.count++;
        series.integers += (flags & CELL_INTEGER) != 0;
        series.years += flags & CELL_INTEGER && value >= 1900 && value <= 2100;
        last = value;
    }
    return series;
}

static Verdict judge_counting(const Outline *outline, const Series *row, const Series *next) {
    if (row->count > 1 && outline->misplaced > 0)
        return VERDICT_HEADER;
    bool stands_out = next->count > 0 && next->integers == 0; /* pandas writes 1.0 in data */
    if (row->count == 1)
        return stands_out && outline->record.count == 1 ? VERDICT_UNSURE : VERDICT_DATA;
    if (stands_out)
        return row->count > 2 ? VERDICT_HEADER : VERDICT_UNSURE;
    bool goes_on = next->count == 0 || (next->is_even && next->step == 1);
    return goes_on ? VERDICT_DATA : VERDICT_UNSURE;
}

Verdict outline_judge_numbers(const Reader *reader, Scanner *scanner, const Outline *outline) {
    enum { TELLING_RUN = 8 }; /* such as the wavelengths over a table of spectra */
    Series row = read_series(scanner), next = {0};
    bool counts = row.count > 0 && row.integers == row.count && row.is_even && row.first == 0 &&
                  (row.count == 1 || row.step == 1);
    if (counts && cell_length(scanner->cells[0]) == 0 && reader->width > 1)
        return VERDICT_HEADER; /* over pandas' index */
    Record record;
    if (scanner_next(scanner, &record))
        next = read_series(scanner);
    Verdict verdict = VERDICT_DATA;
    if (counts)
        verdict = judge_counting(outline, &row, &next);
    else if (row.years > 0 && row.years == row.count && next.years < next.count)
        verdict = row.count > 1 && row.is_even && outline->words ? VERDICT_HEADER : VERDICT_UNSURE;
    else if (row.count >= TELLING_RUN && row.is_even && next.count > 0 && !next.is_even)
        verdict = VERDICT_UNSURE;
    return verdict == VERDICT_DATA && outline->misplaced > 0 ? VERDICT_UNSURE : verdict;
}
