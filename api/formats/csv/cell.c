/* Cells as text. numeral.c reads them as numbers. */
#include "api/formats/csv/cell.h"

#include <string.h>
#include <strings.h>

#define NO_BREAK_SPACE "\xC2\xA0"

Cell cell_of(const char *string) {
    return (Cell){string, string + strlen(string)};
}

static bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\x1A'; /* the last ends a file under DOS */
}

void cell_trim(Cell *cell) {
    while (cell->start < cell->end) {
        bool is_long = cell_length(*cell) >= 2;
        if (is_space(cell->start[0]))
            cell->start++;
        else if (is_space(cell->end[-1]))
            cell->end--;
        else if (is_long && memcmp(cell->start, NO_BREAK_SPACE, 2) == 0)
            cell->start += 2;
        else if (is_long && memcmp(cell->end - 2, NO_BREAK_SPACE, 2) == 0)
            cell->end -= 2;
        else
            break;
    }
}

bool cell_matches(Cell cell, Cell other) {
    return cell_length(cell) == cell_length(other) &&
           strncasecmp(cell.start, other.start, cell_length(cell)) == 0;
}

bool cell_next_in_list(const char **list, Cell *entry) {
    if (!*list)
        return false;
    *entry = (Cell){*list, strchrnul(*list, ',')};
    *list = *entry->end ? entry->end + 1 : NULL;
    cell_trim(entry);
    return true;
}

bool cell_is_among(Cell cell, const char *list) {
    for (Cell entry; cell_next_in_list(&list, &entry);)
        if (cell_matches(cell, entry))
            return true;
    return false;
}

size_t cell_unquote(Cell cell, char *text) {
    size_t length = 0;
    for (const char *at = cell.start; at < cell.end; at++) {
        text[length++] = *at;
        at += cell.doubles_quotes && *at == '"';
    }
    return length;
}

int cell_shown_length(Cell cell) {
    enum { LONGEST = 60 };
    if (cell_length(cell) <= LONGEST)
        return (int)cell_length(cell);
    int length = LONGEST;
    while (length > 0 && (cell.start[length] & 0xC0) == 0x80)
        length--;
    return length;
}
