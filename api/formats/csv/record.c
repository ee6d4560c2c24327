#include "api/formats/csv/record.h"

#include <string.h>

static bool ends_line(char c) {
    return c == '\n' || c == '\r' || c == '\0';
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static void pass_line_end(Cursor *cursor) {
    const char *at = cursor->at;
    cursor->at += *at == '\0' ? 0 : at[0] == '\r' && at[1] == '\n' ? 2 : 1;
    cursor->line++;
}

Cell cursor_line(Cursor cursor) {
    return (Cell){cursor.at, cursor.at + strcspn(cursor.at, "\r\n")};
}

void cursor_skip_line(Cursor *cursor) {
    cursor->at = cursor_line(*cursor).end;
    pass_line_end(cursor);
}

static const char *skip_blanks(const char *at, char delimiter) {
    while (is_blank(*at) && (*at != delimiter || delimiter == ' '))
        at++;
    return at;
}

static const char *find_cell_end(const char *at, char delimiter) {
    for (;; at++) {
        while ((unsigned char)*at > '\r' && *at != delimiter)
            at++;
        if (*at == delimiter || ends_line(*at) || (*at == '\t' && delimiter == ' '))
            return at;
    }
}

/* From an opening quote to just past the closing one. False if there is none. */
static bool read_quoted(Cursor *cursor, Cell *cell) {
    *cell = (Cell){++cursor->at};
    for (;;) {
        cell->end = cursor->at += strcspn(cursor->at, "\"\r\n");
        if (*cursor->at == '\0')
            return false;
        if (*cursor->at != '"') {
            pass_line_end(cursor);
        } else if (*++cursor->at == '"') {
            cell->doubles_quotes = true;
            cursor->at++;
        } else {
            return true;
        }
    }
}

/* Leaves the cursor at the delimiter or line end that follows. */
static Cell read_cell(Cursor *cursor, char delimiter, Record *record) {
    Cell cell = {cursor->at = skip_blanks(cursor->at, delimiter)};
    if (*cursor->at == '"') {
        record->misquoted |= !read_quoted(cursor, &cell);
        const char *end = find_cell_end(cursor->at, delimiter);
        record->misquoted |= skip_blanks(cursor->at, delimiter) < end;
        cursor->at = end;
    } else {
        cell.end = cursor->at = find_cell_end(cursor->at, delimiter);
    }
    /* As signed bytes, all that might be trimmed is at most a space. */
    if (cell.start < cell.end && ((int8_t)cell.start[0] <= ' ' || (int8_t)cell.end[-1] <= ' '))
        cell_trim(&cell);
    return cell;
}

static void read_record(Scanner *scanner, Record *record) {
    Cursor cursor = scanner->cursor;
    Record read = {cursor};
    for (;; cursor.at++) {
        Cell cell = read_cell(&cursor, scanner->delimiter, &read);
        if (read.count < scanner->capacity)
            scanner->cells[read.count] = cell;
        read.count++;
        if (cell.start < cell.end) {
            read.filled++;
            read.used = read.count;
        }
        if (scanner->delimiter == ' ' && ends_line(*skip_blanks(cursor.at, ' ')))
            cursor.at = skip_blanks(cursor.at, ' ');
        if (ends_line(*cursor.at))
            break;
    }
    pass_line_end(&cursor);
    scanner->cursor = cursor;
    *record = read;
}

static bool skip_unwanted_lines(Scanner *scanner) {
    while (scanner->cursor.at < scanner->end) {
        if (!options_skip_line(scanner->options, scanner->cursor.line))
            return true;
        cursor_skip_line(&scanner->cursor);
        scanner->skipped_lines++;
    }
    return false;
}

bool scanner_next(Scanner *scanner, Record *record) {
    while (skip_unwanted_lines(scanner)) {
        read_record(scanner, record);
        if (record->filled == 0 && !record->misquoted) {
            scanner->empty_lines++;
            continue;
        }
        for (int64_t i = record->count; i < scanner->capacity; i++)
            scanner->cells[i] = cell_of("");
        return true;
    }
    return false;
}

bool scanner_pass(Scanner *scanner, Cursor *start) {
    if (!skip_unwanted_lines(scanner))
        return false;
    *start = scanner->cursor;
    const char *stop = start->at + strcspn(start->at, "\"\r\n");
    if (*stop != '"' && (int8_t)*start->at > ' ' && *start->at != scanner->delimiter) {
        scanner->cursor.at = stop;
        pass_line_end(&scanner->cursor);
        return true;
    }
    Record record;
    if (!scanner_next(scanner, &record))
        return false;
    *start = record.start;
    return true;
}
