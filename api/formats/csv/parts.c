/* Divides the data among threads. A quoted cell may hold line ends, so only a walk from the start
 * can tell where records begin; the same walk finds the last ones, which may be a footer. */

#include "api/formats/csv/outline.h"
#include "kernels/core/host.h"
#include "kernels/core/parallel.h"
#include "kernels/core/util.h"

enum { LEAST_PART_BYTES = 1 << 20, FOOTER_RECORDS = 16 };

#define TOTAL_WORDS                                                                             \
    "total,totals,total:,grand total,sum,sum:,summe,gesamt,gesamtergebnis,totale,totaal,somme," \
    "suma,total g\u00E9n\u00E9ral,\u0418\u0442\u043E\u0433\u043E,\u5408\u8BA1,\u5408\u8A08"

typedef struct Tail {
    Cursor starts[FOOTER_RECORDS]; /* a ring */
    int64_t count;
} Tail;

static void walk(Reader *reader, Tail *tail) {
    int64_t bytes = reader->end - reader->start.at;
    int64_t least = max_i64(LEAST_PART_BYTES, reader->width * (int64_t)sizeof(Tally));
    int64_t wanted = max_i64(min_i64(min_i64(MOST_PARTS, host_core_count()), bytes / least), 1);
    reader->parts[0].start = reader->start;
    reader->part_count = 1;
    Scanner scanner = reader_scanner(reader, NULL, 0);
    for (Cursor start; scanner_pass(&scanner, &start);) {
        tail->starts[tail->count++ % FOOTER_RECORDS] = start;
        if (start.at - reader->start.at > bytes / wanted * reader->part_count &&
            reader->part_count < wanted)
            reader->parts[reader->part_count++].start = start;
    }
}

/* A word that also opens a row of the sample is a category like any other. */
static bool opens_an_earlier_row(const Reader *reader, Cell *cells, const Outline *last) {
    Scanner scanner = reader_scanner(reader, cells, reader->width);
    Record record;
    for (int count = 0; reader_next_sample(reader, &scanner, &count, &record);) {
        if (record.start.at >= last->record.start.at)
            break;
        if (cell_matches(outline_record(reader, &scanner, &record).first, last->first))
            return true;
    }
    return false;
}

/* Why the record at `start` is not data, or NULL if it is. */
static const char *judge_last_record(const Reader *reader, Cell *cells, Cursor start) {
    Scanner scanner = reader_scanner(reader, cells, reader->width);
    scanner.cursor = start;
    Record record;
    if (reader->width < 2 || !scanner_next(&scanner, &record) || record.misquoted)
        return NULL;
    Outline outline = outline_record(reader, &scanner, &record);
    if (!outline.opens_with_word)
        return NULL;
    if (cell_is_among(outline.first, TOTAL_WORDS))
        return opens_an_earlier_row(reader, cells, &outline) ? NULL : "totals";
    bool is_short = record.count < reader->least_width && !reader->options.pads;
    bool is_misplaced = record.used == 1 && outline.misplaced > 0;
    return outline.numbers == 0 && (is_short || is_misplaced) ? "below the table" : NULL;
}

static Status cut_footer(Reader *reader, const Tail *tail) {
    Cell *cells;
    TRY(READER_NEW(reader, reader->width, &cells));
    const char *whys[FOOTER_RECORDS];
    int64_t first = tail->count; /* of the footer, which never takes the only row */
    for (; first > max_i64(tail->count - FOOTER_RECORDS, 1); first--) {
        int64_t slot = (first - 1) % FOOTER_RECORDS;
        whys[slot] = judge_last_record(reader, cells, tail->starts[slot]);
        if (!whys[slot])
            break;
    }
    for (int64_t i = first; i < tail->count; i++)
        TRY(reader_omit(reader, tail->starts[i % FOOTER_RECORDS], whys[i % FOOTER_RECORDS]));
    if (first < tail->count)
        reader->end = tail->starts[first % FOOTER_RECORDS].at;
    return STATUS_OK;
}

Status reader_divide(Reader *reader) {
    Tail tail = {0};
    walk(reader, &tail);
    if (reader->options.footer != ANSWER_NO)
        TRY(cut_footer(reader, &tail));
    while (reader->parts[reader->part_count - 1].start.at > reader->end)
        reader->part_count--;
    for (int i = 0; i < reader->part_count; i++) {
        Part *part = &reader->parts[i];
        part->reader = reader;
        part->end = i + 1 < reader->part_count ? part[1].start.at : reader->end;
        TRY(READER_NEW(reader, reader->width, &part->cells));
        TRY(READER_NEW(reader, reader->width, &part->tallies));
    }
    return STATUS_OK;
}

typedef struct Tasks {
    Part *parts;
    Status (*work)(Part *part);
    Status statuses[MOST_PARTS];
} Tasks;

/* Every part runs, so that the error is that of the earliest, not of the quickest. */
static Status run_task(void *context, int worker, int64_t part) {
    (void)worker;
    Tasks *tasks = context;
    tasks->statuses[part] = tasks->work(&tasks->parts[part]);
    return STATUS_OK;
}

Status reader_run_parts(Reader *reader, Status (*work)(Part *part)) {
    Tasks tasks = {reader->parts, work};
    int count = reader->part_count;
    parallel_for(count, count, run_task, &tasks);
    for (int i = 0; i < count; i++) {
        if (tasks.statuses[i] != STATUS_OK) {
            *reader->error = reader->parts[i].error;
            return tasks.statuses[i];
        }
    }
    return STATUS_OK;
}
