/* Recursive descent over a copy of the text, in which strings are unescaped where they lie. The
 * copy ends with NUL, which no rule accepts, so nothing reads past it. */
#include "client/src/value.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 64, WIDEST_EXPONENT = 400 };
enum { REPLACEMENT = 0xFFFD, NO_UNIT = 0x110000 };

typedef struct Parser {
    char *at;
    Arena *arena;
    bool lacks_memory;
} Parser;

static void skip_spaces(Parser *parser) {
    while (*parser->at == ' ' || *parser->at == '\n' || *parser->at == '\r' || *parser->at == '\t')
        parser->at++;
}

static bool take(Parser *parser, char wanted) {
    bool is_next = *parser->at == wanted;
    parser->at += is_next;
    return is_next;
}

static bool take_word(Parser *parser, const char *word) {
    bool is_next = strncmp(parser->at, word, strlen(word)) == 0;
    parser->at += is_next ? strlen(word) : 0;
    return is_next;
}

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

/* The four digits after \u; NO_UNIT if they are not there. */
static uint32_t take_unit(Parser *parser) {
    char digits[5] = "";
    for (int i = 0; i < 4; i++) {
        if (!isxdigit((unsigned char)*parser->at))
            return NO_UNIT;
        digits[i] = *parser->at++;
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

static uint32_t join_surrogates(Parser *parser, uint32_t high) {
    Parser ahead = *parser;
    uint32_t low = high < 0xDC00 && take_word(&ahead, "\\u") ? take_unit(&ahead) : NO_UNIT;
    if (low < 0xDC00 || low > 0xDFFF)
        return REPLACEMENT;
    *parser = ahead;
    return 0x10000 + ((high - 0xD800) << 10) + low - 0xDC00;
}

/* Returns the end of the character in UTF-8, or NULL. JSON allows NUL and half a surrogate pair,
 * which a C string in UTF-8 cannot hold, so they become U+FFFD. */
static char *unescape_character(Parser *parser, char *target) {
    uint32_t code = take_unit(parser);
    if (code == NO_UNIT)
        return NULL;
    if (code >= 0xD800 && code <= 0xDFFF)
        code = join_surrogates(parser, code);
    else if (code == 0)
        code = REPLACEMENT;
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *target++ = (char)((uint8_t[]){0, 0xC0, 0xE0, 0xF0}[more] | code >> 6 * more);
    while (more-- > 0)
        *target++ = (char)(0x80 | (code >> 6 * more & 0x3F));
    return target;
}

static char *unescape(Parser *parser, char *target) {
    static const char LETTERS[] = "\"\\/bfnrt", MEANINGS[] = "\"\\/\b\f\n\r\t";
    if (take(parser, 'u'))
        return unescape_character(parser, target);
    const char *letter = *parser->at ? strchr(LETTERS, *parser->at) : NULL;
    if (!letter)
        return NULL;
    parser->at++;
    *target = MEANINGS[letter - LETTERS];
    return target + 1;
}

static bool is_plain(char letter) {
    return (unsigned char)letter >= ' ' && letter != '"' && letter != '\\';
}

static const char *parse_string(Parser *parser) {
    if (!take(parser, '"'))
        return NULL;
    char *start = parser->at, *target = start;
    while (is_plain(*target))
        target++;
    parser->at = target;
    while (target && !take(parser, '"')) {
        if (is_plain(*parser->at))
            *target++ = *parser->at++;
        else
            target = take(parser, '\\') ? unescape(parser, target) : NULL;
    }
    if (!target)
        return NULL;
    *target = '\0';
    return start;
}

/* Appends digits to `*number`, and returns how many there were. */
static int take_digits(Parser *parser, double *number) {
    int count = 0;
    for (; is_digit(*parser->at) && count < WIDEST_EXPONENT; count++)
        *number = *number * 10 + (*parser->at++ - '0');
    return count;
}

static double scaled(double number, double exponent) {
    double scale = 1;
    for (int i = 0; i < WIDEST_EXPONENT && (i < exponent || i < -exponent); i++)
        scale *= 10;
    return exponent < 0 || number == 0 ? number / scale : number * scale;
}

/* strtod would follow the program's locale. This is as exact for the 15 digits that a report has.
 */
static bool parse_number(Parser *parser, Value *value) {
    const char *start = parser->at;
    double sign = take(parser, '-') ? -1 : 1, digits = 0, exponent = 0;
    bool has_lead = *parser->at == '0';
    int whole = take_digits(parser, &digits), decimals = 0;
    if (whole == 0 || (has_lead && whole > 1))
        return false;
    const char *end = parser->at;
    if (take(parser, '.') && (decimals = take_digits(parser, &digits)) == 0)
        return false;
    if (take(parser, 'e') || take(parser, 'E')) {
        bool is_negative = !take(parser, '+') && take(parser, '-');
        if (take_digits(parser, &exponent) == 0)
            return false;
        exponent = is_negative ? -exponent : exponent;
    }
    value->real = sign * scaled(digits, exponent - decimals);
    value->kind = parser->at == end && digits < 0x1p63 ? VALUE_INTEGER : VALUE_REAL;
    value->integer = (int64_t)(digits < 0x1p53 ? sign * digits : 0);
    if (value->kind == VALUE_INTEGER && digits >= 0x1p53)
        value->integer = strtoll(start, NULL, 10);
    return true;
}

static Value *parse_value(Parser *parser, int depth);

static Value *parse_member(Parser *parser, int depth) {
    skip_spaces(parser);
    const char *key = parse_string(parser);
    skip_spaces(parser);
    Value *member = key && take(parser, ':') ? parse_value(parser, depth) : NULL;
    if (member)
        member->key = key;
    return member;
}

static bool parse_items(Parser *parser, Value *parent, ValueKind kind, int depth) {
    char close = kind == VALUE_LIST ? ']' : '}';
    parent->kind = kind;
    skip_spaces(parser);
    if (take(parser, close))
        return true;
    const Value **link = &parent->first;
    do {
        Value *item = (kind == VALUE_LIST ? parse_value : parse_member)(parser, depth);
        if (!item)
            return false;
        *link = item;
        link = &item->next;
        parent->count++;
    } while (take(parser, ','));
    return take(parser, close);
}

static bool parse_content(Parser *parser, Value *value, int depth) {
    if (*parser->at == '"') {
        value->kind = VALUE_STRING;
        value->text = parse_string(parser);
        return value->text != NULL;
    }
    if (*parser->at == '-' || is_digit(*parser->at))
        return parse_number(parser, value);
    if (take(parser, '['))
        return parse_items(parser, value, VALUE_LIST, depth + 1);
    if (take(parser, '{'))
        return parse_items(parser, value, VALUE_OBJECT, depth + 1);
    value->kind = *parser->at == 't' ? VALUE_TRUE : *parser->at == 'f' ? VALUE_FALSE : VALUE_NULL;
    return take_word(parser, (const char *[]){"null", "false", "true"}[value->kind]);
}

/* With the spaces on either side. */
static Value *parse_value(Parser *parser, int depth) {
    Value *value = arena_allocate(parser->arena, 1, sizeof *value);
    parser->lacks_memory |= !value;
    if (!value || depth > DEEPEST)
        return NULL;
    *value = (Value){VALUE_NULL};
    skip_spaces(parser);
    if (!parse_content(parser, value, depth))
        return NULL;
    skip_spaces(parser);
    return value;
}

const Value *value_parse(const char *text, size_t bytes, Arena *arena, size_t *fault) {
    *fault = SIZE_MAX;
    char *copy = arena_allocate(arena, bytes + 1, 1);
    if (!copy)
        return NULL;
    memcpy(copy, text, bytes);
    copy[bytes] = '\0';
    Parser parser = {copy, arena};
    const Value *value = parse_value(&parser, 0);
    if (!parser.lacks_memory)
        *fault = (size_t)(parser.at - copy);
    return *fault == bytes ? value : NULL;
}

const Value *value_member(const Value *object, const char *key) {
    const Value *member = value_is(object, VALUE_OBJECT) ? object->first : NULL;
    while (member && (member->key[0] != key[0] || strcmp(member->key, key) != 0))
        member = member->next;
    return member;
}
