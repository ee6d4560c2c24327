/* Text for people. All of it passes through here, so that none can steer their terminal. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "kernels/core/text.h"

typedef enum Style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_GOOD,
    STYLE_WARN,
    STYLE_BAD
} Style;

/* Prints with every control character spelled out, but for a newline that ends `format` itself. */
void say_to(FILE *stream, Style style, const char *format, ...) PRINTF_LIKE(3, 4);
#define SAY(...) say_to(stdout, STYLE_PLAIN, __VA_ARGS__)

/* A line on standard error, unless --quiet. */
void note(const char *format, ...) PRINTF_LIKE(1, 2);

/* Appends the bytes, with control characters and broken UTF-8 spelled like \x1b. */
void terminal_escape(Text *text, const char *bytes, size_t length);

/* Whether it is a terminal that can move its cursor. */
bool terminal_is_live(FILE *stream);
int terminal_width(FILE *stream);

typedef struct Phrase {
    char text[40];
} Phrase;

/* Like "1.5 MiB" and "2.31 ms". */
Phrase phrase_of_bytes(double bytes);
Phrase phrase_of_time(double microseconds);

/* Rows of text in aligned columns. Start from {0}, with `columns` and the rest as wanted. */
typedef struct Grid {
    int columns;
    unsigned flush_right; /* a bit for each such column */
    bool has_heading;
    const char *indent;
    char **cells;
    size_t count, capacity;
} Grid;

/* Appends one cell; or a row, of as many strings as there are columns. */
void grid_add(Grid *grid, const char *format, ...) PRINTF_LIKE(2, 3);
void grid_add_row(Grid *grid, const char *const *cells);
#define GRID_ROW(grid, ...) grid_add_row(grid, (const char *const[]){__VA_ARGS__})

void grid_print(const Grid *grid);
