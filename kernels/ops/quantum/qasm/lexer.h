/* Cuts OpenQASM into lexemes. A Lexer is plain data, so a copy of one is a place to come back to.
 */
#pragma once

#include <stdbool.h>

typedef enum LexemeKind {
    LEXEME_END,
    LEXEME_NAME,
    LEXEME_NUMBER,
    LEXEME_STRING, /* with its quotes */
    LEXEME_SIGN,
    LEXEME_UNCLOSED, /* the opening of a string or a comment that never ends */
} LexemeKind;

typedef struct Lexeme {
    LexemeKind kind;
    const char *text;
    int length;
    int line, column; /* from 1; a column counts characters */
    double number;
} Lexeme;

typedef struct Lexer {
    const char *at;
    int line, column;
} Lexer;

/* The text is shorter than INT_MAX. */
Lexer lexer_start(const char *text);
Lexeme lexer_next(Lexer *lexer);
void lexer_skip_line(Lexer *lexer);

bool lexeme_is(const Lexeme *lexeme, const char *text);

/* Whether it is a word of the space-separated list. */
bool lexeme_among(const Lexeme *lexeme, const char *words);
