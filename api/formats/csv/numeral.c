/* Cells as numbers, in the forms that spreadsheets display: 1,234.5, 1.234,5, 1 234, (12), 12-,
 * 12%, $12. Plain ones take a short cut in each function. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "api/formats/chars.h"
#include "api/formats/csv/cell.h"
#include "kernels/core/util.h"

enum { LONGEST_NUMERAL = 400 }; /* an FP64 printed in full has 309 digits before its point */

#define WORD(text) \
    { text, sizeof(text) - 1 }

typedef struct Word {
    const char *text;
    size_t length;
} Word;

/* pandas' own, those of R, SAS, SQL and statistical offices, and spreadsheets' errors. */
static const Word no_values[] = {
    WORD("NA"),       WORD("NaN"),     WORD("N/A"),     WORD("null"),    WORD("None"),
    WORD("<NA>"),     WORD("NaT"),     WORD("-NaN"),    WORD("n.a."),    WORD("\\N"),
    WORD("?"),        WORD("."),       WORD(".."),      WORD("-"),       WORD("--"),
    WORD("\u2013"),   WORD("\u2014"),  WORD("#N/A"),    WORD("#NA"),     WORD("#N/A N/A"),
    WORD("#NV"),      WORD("#DIV/0!"), WORD("#VALUE!"), WORD("#REF!"),   WORD("#NUM!"),
    WORD("#NAME?"),   WORD("#NULL!"),  WORD("1.#IND"),  WORD("-1.#IND"), WORD("1.#QNAN"),
    WORD("-1.#QNAN"),
};
static const Word booleans[] = {WORD("false"), WORD("true")};
static const Word infinities[] = {WORD("inf"), WORD("infinity"), WORD("\u221E")};
static const Word minuses[] = {WORD("-"), WORD("\u2212")};
static const Word currencies[] = {WORD("$"), WORD("\u20AC"), WORD("\u00A3"), WORD("\u00A5"),
                                  WORD("\u20B9")};
/* Between thousands, whatever the decimal mark. */
static const Word gaps[] = {WORD(" "),      WORD("\u00A0"), WORD("\u202F"),
                            WORD("\u2009"), WORD("'"),      WORD("\u2019")};

/* These three give the word's place in the list, or -1. The last two take it off the cell. */
static int find_word(Cell cell, const Word *words, int count) {
    for (int i = 0; i < count; i++)
        if (words[i].length == cell_length(cell) &&
            strncasecmp(cell.start, words[i].text, words[i].length) == 0)
            return i;
    return -1;
}

static int take_first(Cell *cell, const Word *words, int count) {
    for (int i = 0; i < count; i++) {
        if (words[i].length <= cell_length(*cell) && *cell->start == *words[i].text &&
            memcmp(cell->start, words[i].text, words[i].length) == 0) {
            cell->start += words[i].length;
            return i;
        }
    }
    return -1;
}

static int take_last(Cell *cell, const Word *words, int count) {
    for (int i = 0; i < count; i++) {
        if (words[i].length <= cell_length(*cell) &&
            memcmp(cell->end - words[i].length, words[i].text, words[i].length) == 0) {
            cell->end -= words[i].length;
            return i;
        }
    }
    return -1;
}

#define LIST(words) words, COUNT_OF(words)

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static const char *skip_digits(const char *at, const char *end) {
    while (at < end && is_digit(*at))
        at++;
    return at;
}

/* Whether all that is left is an exponent, or nothing. */
static bool ends_number(const char *at, const char *end) {
    if (at == end)
        return true;
    if (*at != 'e' && *at != 'E')
        return false;
    at += 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-'));
    return at < end && skip_digits(at, end) == end;
}

typedef struct Numeral {
    Cell digits; /* with their marks and exponent */
    bool negative;
    unsigned unit;
} Numeral;

static void take_sign(Numeral *numeral) {
    static const Word plus[] = {WORD("+")};
    Cell *cell = &numeral->digits;
    if (numeral->negative)
        return;
    if (cell_length(*cell) > 2 && cell->start[0] == '(' && cell->end[-1] == ')') {
        *cell = (Cell){cell->start + 1, cell->end - 1};
        numeral->negative = true;
    } else if (take_first(cell, LIST(plus)) < 0) {
        numeral->negative =
            take_first(cell, LIST(minuses)) >= 0 || take_last(cell, LIST(minuses)) >= 0;
    }
}

/* The sign may stand outside the unit or inside it. */
static Numeral take_apart(Cell cell) {
    static const Word percent[] = {WORD("%")};
    Numeral numeral = {cell, false, CELL_BARE};
    take_sign(&numeral);
    int currency = take_first(&numeral.digits, LIST(currencies));
    if (currency < 0)
        currency = take_last(&numeral.digits, LIST(currencies));
    if (currency < 0 && take_last(&numeral.digits, LIST(percent)) < 0)
        return numeral;
    numeral.unit = currency < 0 ? CELL_PERCENT : (unsigned)CELL_CURRENCY << currency;
    take_last(&numeral.digits, LIST(gaps));
    cell_trim(&numeral.digits);
    take_sign(&numeral);
    return numeral;
}

/* Passes the digits before the decimal mark; NULL if they are grouped wrongly. Groups have three
 * digits, though with commas, as in India, all but the last may have two. */
static const char *skip_groups(Cell cell, char separator) {
    const char *at = skip_digits(cell.start, cell.end);
    if (at == cell.start || at - cell.start > 3 || *cell.start == '0')
        return at;
    for (ptrdiff_t size = 3;;) {
        Cell rest = {at, cell.end};
        bool separated = at < cell.end && *at == separator;
        rest.start += separated;
        if (!separated && take_first(&rest, LIST(gaps)) < 0)
            return size == 3 ? at : NULL;
        at = skip_digits(rest.start, cell.end);
        size = at - rest.start;
        if (size != 3 && !(size == 2 && separated && separator == ','))
            return NULL;
    }
}

static bool reads_with(const Numeral *numeral, char mark) {
    Cell cell = numeral->digits;
    const char *at = skip_groups(cell, mark == '.' ? ',' : '.');
    if (!at)
        return false;
    bool has_digits = at > cell.start;
    if (at < cell.end && *at == mark) {
        const char *fraction = at + 1;
        at = skip_digits(fraction, cell.end);
        has_digits = at > fraction || (has_digits && mark == '.');
    }
    return has_digits && (numeral->unit == CELL_BARE ? ends_number(at, cell.end) : at == cell.end);
}

static unsigned classify_slowly(Cell cell) {
    if (find_word(cell, LIST(no_values)) >= 0)
        return CELL_NO_VALUE;
    if (find_word(cell, LIST(booleans)) >= 0)
        return CELL_BOOLEAN;
    Numeral numeral = take_apart(cell);
    if (find_word(numeral.digits, LIST(infinities)) >= 0)
        return CELL_NUMBER;
    unsigned flags =
        (reads_with(&numeral, '.') ? CELL_POINT : 0) | (reads_with(&numeral, ',') ? CELL_COMMA : 0);
    if (flags == CELL_NUMBER && memchr(cell.start, ',', cell_length(cell)))
        flags |= CELL_TWO_WAYS | CELL_HAS_COMMA;
    else if (flags == CELL_NUMBER && memchr(cell.start, '.', cell_length(cell)))
        flags |= CELL_TWO_WAYS;
    return flags ? flags | numeral.unit : 0;
}

unsigned cell_classify(Cell cell, const char *missing) {
    if (cell.start == cell.end)
        return CELL_BLANK;
    if (missing && cell_is_among(cell, missing))
        return CELL_NO_VALUE;
    if (cell_length(cell) > LONGEST_NUMERAL)
        return 0;
    const char *first = cell.start + (*cell.start == '-'), *mark = skip_digits(first, cell.end);
    if (mark > first && mark == cell.end)
        return CELL_NUMBER | CELL_INTEGER | CELL_BARE;
    if (mark > first && (*mark == '.' || *mark == ',')) {
        const char *end = skip_digits(mark + 1, cell.end);
        bool may_group = end - mark == 4 && mark - first <= 3 && *first != '0';
        if (may_group && end == cell.end)
            return CELL_NUMBER | CELL_TWO_WAYS | CELL_BARE | (*mark == ',' ? CELL_HAS_COMMA : 0);
        if (!may_group && end > mark + 1 && ends_number(end, cell.end))
            return (*mark == '.' ? CELL_POINT : CELL_COMMA) | CELL_BARE;
    }
    return classify_slowly(cell);
}

/* Writes a number as from_chars reads it, into LONGEST_NUMERAL + 8 bytes. */
static Cell rewrite(Cell cell, unsigned decimal, char *text) {
    Numeral numeral = take_apart(cell);
    char *end = text, mark = decimal == CELL_POINT ? '.' : ',';
    if (numeral.negative)
        *end++ = '-';
    if (find_word(numeral.digits, LIST(infinities)) >= 0)
        return (Cell){text, stpcpy(end, "inf")};
    for (const char *at = numeral.digits.start; at < numeral.digits.end; at++) {
        if (*at == mark)
            *end++ = '.';
        else if (is_digit(*at) || strchr("eE+-", *at))
            *end++ = *at;
    }
    return (Cell){text, stpcpy(end, numeral.unit == CELL_PERCENT ? "e-2" : "")};
}

/* Digits are exact, with or without a fraction of zeros. Other forms pass through FP64. */
static CellResult read_integer(Cell plain, uint64_t *magnitude) {
    const char *at = plain.start + (*plain.start == '-');
    bool overflows = false;
    for (*magnitude = 0; at < plain.end && is_digit(*at); at++) {
        overflows |= __builtin_mul_overflow(*magnitude, 10, magnitude);
        overflows |= __builtin_add_overflow(*magnitude, *at - '0', magnitude);
    }
    if (at < plain.end && *at == '.')
        at += 1 + strspn(at + 1, "0");
    if (at >= plain.end)
        return overflows ? CELL_IS_OUT_OF_RANGE : CELL_STORED;
    double value = 0;
    chars_read_double(plain.start, plain.end, &value);
    if (value != floor(value) || skip_digits(at, plain.end) == plain.end)
        return CELL_IS_FRACTION;
    if (fabs(value) >= 0x1p53)
        return CELL_IS_OUT_OF_RANGE;
    *magnitude = (uint64_t)fabs(value);
    return CELL_STORED;
}

static CellResult store_integer(Cell plain, DType dtype, void *array, int64_t index) {
    uint64_t magnitude;
    CellResult result = read_integer(plain, &magnitude);
    if (result != CELL_STORED)
        return result;
    bool negative = *plain.start == '-';
    int64_t bits = (int64_t)(negative ? 0 - magnitude : magnitude);
    dtype_store_integer(dtype, array, index, bits);
    bool keeps_sign = (dtype_load(dtype, array, index) < 0) == (negative && magnitude > 0);
    bool keeps_bits = dtype_load_integer(dtype, array, index) == bits;
    return keeps_sign && keeps_bits ? CELL_STORED : CELL_IS_OUT_OF_RANGE;
}

/* False unless the whole cell is a number as C writes it, and finite in the type. */
static bool store_float(Cell cell, DType dtype, void *array, int64_t index) {
    if (dtype == DTYPE_FP32) {
        float *element = (float *)array + index;
        return chars_read_float(cell.start, cell.end, element) == cell.end && isfinite(*element);
    }
    double value = 0;
    if (chars_read_double(cell.start, cell.end, &value) != cell.end)
        return false;
    dtype_store(dtype, array, index, value);
    return isfinite(dtype_load(dtype, array, index));
}

CellResult cell_store(Cell cell, const char *missing, unsigned decimal, DType dtype, void *array,
                      int64_t index) {
    bool is_float = dtype_in(dtype, TYPES_FLOAT);
    if (is_float && decimal == CELL_POINT && !missing && store_float(cell, dtype, array, index))
        return CELL_STORED;
    unsigned flags = cell_classify(cell, missing);
    if (flags & CELL_MISSING && !is_float)
        return CELL_IS_MISSING;
    if (!(flags & CELL_NUMBER)) {
        dtype_store(dtype, array, index,
                    flags & CELL_BOOLEAN ? (double)find_word(cell, LIST(booleans)) : NAN);
        return CELL_STORED;
    }
    char text[LONGEST_NUMERAL + 8];
    Cell plain = rewrite(cell, decimal, text);
    if (!is_float)
        return store_integer(plain, dtype, array, index);
    bool fits = store_float(plain, dtype, array, index) || strstr(text, "inf");
    return fits ? CELL_STORED : CELL_IS_OUT_OF_RANGE;
}
