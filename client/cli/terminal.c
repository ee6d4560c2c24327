/* Escaping, colour, units and columns. */
#include "client/cli/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/progress.h"
#include "kernels/core/utf8.h"
#include "kernels/core/util.h"

/* C0 and C1 controls, and the marks that break or reorder a line. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void terminal_escape(Text *text, const char *bytes, size_t length) {
    for (size_t at = 0; at < length;) {
        uint32_t code;
        int size = utf8_decode(bytes + at, length - at, &code);
        if (size == 0 || (size == 1 && is_control(code)))
            text_printf(text, "\\x%02x", (unsigned char)bytes[at]);
        else if (is_control(code))
            text_printf(text, "\\u%04x", code);
        else
            text_append(text, bytes + at, (size_t)size);
        at += size ? (size_t)size : 1;
    }
}

bool terminal_is_live(FILE *stream) {
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

int terminal_width(FILE *stream) {
    struct winsize size;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

static bool has_colour(FILE *stream) {
    const char *refusal = getenv("NO_COLOR");
    return !(refusal && *refusal) && terminal_is_live(stream);
}

void say_to(FILE *stream, Style style, const char *format, ...) {
    static const char *const CODES[] = {"", "1", "2", "32", "33", "1;31"};
    Text raw = {0}, safe = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&raw, format, arguments);
    va_end(arguments);
    bool ends_line = raw.length > 0 && format[strlen(format) - 1] == '\n';
    terminal_escape(&safe, raw.data, raw.length - ends_line);
    progress_clear();
    if (style != STYLE_PLAIN && has_colour(stream))
        fprintf(stream, "\033[%sm%s\033[0m", CODES[style], text_string(&safe));
    else
        fputs(text_string(&safe), stream);
    if (ends_line)
        fputc('\n', stream);
    text_destroy(&raw);
    text_destroy(&safe);
}

void note(const char *format, ...) {
    if (option_is_set(OPTION_QUIET))
        return;
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    process_flush();
    say_to(stderr, STYLE_FAINT, "%s\n", text_string(&text));
    text_destroy(&text);
}

/* About three digits, in the largest unit that leaves a whole part. */
static Phrase phrase_of(double amount, double step, const char *const *units) {
    int unit = 0;
    for (; units[unit + 1] && amount >= step; unit++)
        amount /= step;
    int decimals = amount >= 100 || (unit == 0 && amount >= 10) ? 0 : amount >= 10 ? 1 : 2;
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.*f %s", *units[unit] == 'B' ? 0 : decimals, amount,
             units[unit]);
    return phrase;
}

Phrase phrase_of_bytes(double bytes) {
    return phrase_of(bytes, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB", NULL});
}

Phrase phrase_of_time(double microseconds) {
    return phrase_of(microseconds, 1000, (const char *const[]){"us", "ms", "s", NULL});
}

void grid_add(Grid *grid, const char *format, ...) {
    if (grid->count == grid->capacity) {
        grid->capacity = 2 * grid->capacity + 64;
        char **cells = allocate(grid->capacity, sizeof *cells);
        for (size_t i = 0; i < grid->count; i++)
            cells[i] = grid->cells[i];
        grid->cells = cells;
    }
    Text raw = {0}, safe = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&raw, format, arguments);
    va_end(arguments);
    terminal_escape(&safe, raw.data, raw.length);
    text_destroy(&raw);
    grid->cells[grid->count++] = own_text(&safe);
}

void grid_add_row(Grid *grid, const char *const *cells) {
    for (int i = 0; i < grid->columns; i++)
        grid_add(grid, "%s", cells[i]);
}

/* In the terminal's cells, of which a Chinese character takes two. */
static int width_of(const char *text) {
    int width = 0;
    for (size_t left = strlen(text); left > 0;) {
        uint32_t code;
        size_t size = max_size((size_t)utf8_decode(text, left, &code), 1);
        width += wcwidth((wchar_t)code) < 0 ? 1 : wcwidth((wchar_t)code);
        text += size;
        left -= size;
    }
    return width;
}

static void print_row(const Grid *grid, char *const *cells, const int *widths, Style style) {
    Text line = {0};
    for (int i = 0; i < grid->columns; i++) {
        int padding = widths[i] - width_of(cells[i]);
        int before = grid->flush_right >> i & 1 ? padding : 0;
        text_printf(&line, "%*s%s%*s  ", before, "", cells[i], padding - before, "");
    }
    while (line.length > 0 && line.data[line.length - 1] == ' ')
        line.data[--line.length] = '\0';
    say_to(stdout, style, "%s%s\n", grid->indent ? grid->indent : "", text_string(&line));
    text_destroy(&line);
}

void grid_print(const Grid *grid) {
    size_t columns = (size_t)grid->columns;
    int *widths = allocate(columns, sizeof *widths);
    for (size_t i = 0; i < grid->count; i++)
        widths[i % columns] = (int)max_i64(widths[i % columns], width_of(grid->cells[i]));
    for (size_t i = 0; i + columns <= grid->count; i += columns)
        print_row(grid, grid->cells + i, widths,
                  i == 0 && grid->has_heading ? STYLE_STRONG : STYLE_PLAIN);
}
