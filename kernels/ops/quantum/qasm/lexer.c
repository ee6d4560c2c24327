#include "kernels/ops/quantum/qasm/lexer.h"

#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Beyond ASCII everything is a letter: programs have names like θ. */
static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80);
}

static bool starts(const char *at, const char pair[2]) {
    return at[0] == pair[0] && at[1] == pair[1];
}

static void advance(Lexer *lexer, size_t count) {
    for (const char *end = lexer->at + count; lexer->at < end; lexer->at++) {
        if (*lexer->at == '\n' || (*lexer->at == '\r' && lexer->at[1] != '\n')) {
            lexer->line++;
            lexer->column = 1;
        } else if ((*lexer->at & 0xC0) != 0x80) {
            lexer->column++;
        }
    }
}

Lexer lexer_start(const char *text) {
    return (Lexer){text + (strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0), 1, 1};
}

void lexer_skip_line(Lexer *lexer) {
    while (*lexer->at && *lexer->at != '\n' && *lexer->at != '\r')
        advance(lexer, 1);
}

/* The length of the block comment at `at`; 0 if it never ends. */
static size_t measure_comment(const char *at) {
    for (size_t length = 2; at[length]; length++)
        if (starts(at + length, "*/"))
            return length + 2;
    return 0;
}

static void skip_blanks(Lexer *lexer) {
    for (;;) {
        size_t comment = starts(lexer->at, "/*") ? measure_comment(lexer->at) : 0;
        if (comment)
            advance(lexer, comment);
        else if (*lexer->at == ' ' || (*lexer->at >= '\t' && *lexer->at <= '\r'))
            advance(lexer, 1);
        else if (starts(lexer->at, "//"))
            lexer_skip_line(lexer);
        else
            return;
    }
}

static int digit_value(char c) {
    int lower = c | 0x20;
    return is_digit(c) ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 16;
}

/* 0x1F, 0o17 or 0b11; returns the length, which is 0 for anything else. */
static int scan_prefixed(const char *at, double *number) {
    int letter = at[0] == '0' ? at[1] | 0x20 : 0;
    int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
    if (!base || digit_value(at[2]) >= base)
        return 0;
    int length = 2;
    for (; digit_value(at[length]) < base || at[length] == '_'; length++)
        if (at[length] != '_')
            *number = *number * base + digit_value(at[length]);
    return length;
}

/* Digits may be parted by underscores. What is too long for the buffer is left to the next lexeme,
 * where it is a syntax error. */
static int scan_decimal(const char *at, double *number) {
    char digits[400];
    int length = 0, count = 0;
    bool point = false, exponent = false;
    for (; count < (int)sizeof digits - 2; length++) {
        char c = at[length];
        bool has_sign = c && (at[length + 1] == '+' || at[length + 1] == '-');
        if (is_digit(c) || (c == '.' && !point && !exponent)) {
            point |= c == '.';
            digits[count++] = c;
        } else if ((c | 0x20) == 'e' && !exponent && is_digit(at[length + 1 + has_sign])) {
            exponent = true;
            digits[count++] = c;
            digits[count++] = at[++length];
        } else if (c != '_' || !is_digit(at[length + 1])) {
            break;
        }
    }
    digits[count] = '\0';
    *number = strtod(digits, NULL);
    return length;
}

static int scan_name(const char *at) {
    int length = 1;
    while (is_letter(at[length]) || is_digit(at[length]))
        length++;
    return length;
}

static void scan_string(Lexeme *lexeme) {
    const char *at = lexeme->text;
    int length = 1;
    while (at[length] && at[length] != at[0] && at[length] != '\n')
        length++;
    bool closed = at[length] == at[0];
    lexeme->kind = closed ? LEXEME_STRING : LEXEME_UNCLOSED;
    lexeme->length = closed ? length + 1 : 1;
}

static int scan_sign(const char *at) {
    static const char pairs[] = "->==!=<=>=&&||**<<>>++";
    for (const char *pair = pairs; *pair; pair += 2)
        if (starts(at, pair))
            return 2;
    return 1;
}

Lexeme lexer_next(Lexer *lexer) {
    skip_blanks(lexer);
    const char *at = lexer->at;
    Lexeme lexeme = {LEXEME_END, at, 0, lexer->line, lexer->column};
    if (is_letter(*at)) {
        lexeme.kind = LEXEME_NAME;
        lexeme.length = scan_name(at);
    } else if (is_digit(*at) || (*at == '.' && is_digit(at[1]))) {
        lexeme.kind = LEXEME_NUMBER;
        lexeme.length = scan_prefixed(at, &lexeme.number);
        if (!lexeme.length)
            lexeme.length = scan_decimal(at, &lexeme.number);
    } else if (*at == '"' || *at == '\'') {
        scan_string(&lexeme);
    } else if (starts(at, "/*")) {
        lexeme.kind = LEXEME_UNCLOSED;
        lexeme.length = 2;
    } else if (*at) {
        lexeme.kind = LEXEME_SIGN;
        lexeme.length = scan_sign(at);
    }
    advance(lexer, (size_t)lexeme.length);
    return lexeme;
}

bool lexeme_is(const Lexeme *lexeme, const char *text) {
    return lexeme->text[0] == text[0] && strncmp(lexeme->text, text, (size_t)lexeme->length) == 0 &&
           text[lexeme->length] == '\0';
}

bool lexeme_among(const Lexeme *lexeme, const char *words) {
    while (*words) {
        size_t length = strcspn(words, " ");
        if (length == (size_t)lexeme->length && memcmp(words, lexeme->text, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}
