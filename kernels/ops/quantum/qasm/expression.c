/* Expressions, read by precedence climbing. All numbers are doubles, so 1/2 is a half, and integers
 * are exact below 2^53. An angle may read inputs, and a test classical bits. */
#include "kernels/core/util.h"
#include "kernels/ops/quantum/qasm/reader.h"

enum { EXACT_BITS = 53, PRECEDENCE_PREFIX = 11 };

typedef struct Operator {
    const char *sign;
    int precedence;
    TokenKind kind;
    bool negated;
} Operator;

static const Operator operators[] = {
    {"**", 12, TOKEN_POWER},    {"*", 10, TOKEN_MULTIPLY},     {"/", 10, TOKEN_DIVIDE},
    {"%", 10, TOKEN_REMAINDER}, {"+", 9, TOKEN_ADD},           {"-", 9, TOKEN_SUBTRACT},
    {"<<", 8, TOKEN_MULTIPLY},  {">>", 8, TOKEN_DIVIDE},       {"<", 7, TOKEN_LESS},
    {"<=", 7, TOKEN_AT_MOST},   {">", 7, TOKEN_AT_MOST, true}, {">=", 7, TOKEN_LESS, true},
    {"==", 6, TOKEN_EQUAL},     {"!=", 6, TOKEN_EQUAL, true},  {"&", 5, TOKEN_BIT_AND},
    {"^", 4, TOKEN_BIT_XOR},    {"|", 3, TOKEN_BIT_OR},        {"&&", 2, TOKEN_AND},
    {"||", 1, TOKEN_OR},
};

static const struct {
    const char *names;
    TokenKind kind;
} functions[] = {
    {"sin", TOKEN_SIN},
    {"cos", TOKEN_COS},
    {"tan", TOKEN_TAN},
    {"arcsin asin", TOKEN_ARCSIN},
    {"arccos acos", TOKEN_ARCCOS},
    {"arctan atan", TOKEN_ARCTAN},
    {"exp", TOKEN_EXP},
    {"log ln", TOKEN_LOG},
    {"sqrt", TOKEN_SQRT},
    {"abs", TOKEN_ABS},
    {"floor", TOKEN_FLOOR},
    {"pow", TOKEN_POWER},
    {"mod", TOKEN_REMAINDER},
};

static const struct {
    const char *names;
    double value;
} constants[] = {
    {"pi π", M_PI}, {"tau τ", 2 * M_PI}, {"euler ℇ", M_E}, {"true", 1}, {"false", 0},
};

/* What has just been pushed. */
typedef struct Operand {
    int first;
    int width; /* in bits, if it comes from classical bits; else 0 */
} Operand;

static Status read_binary(Reader *reader, int precedence, Operand *result);

static Status read_bracketed(Reader *reader, Operand *result) {
    TRY(qasm_expect(reader, "("));
    TRY(read_binary(reader, 0, result));
    return qasm_expect(reader, ")");
}

static Status read_function(Reader *reader, TokenKind kind) {
    Operand operand;
    TRY(qasm_expect(reader, "("));
    TRY(read_binary(reader, 0, &operand));
    if (kind >= TOKEN_ADD) {
        TRY(qasm_expect(reader, ","));
        TRY(read_binary(reader, 0, &operand));
    }
    TRY(qasm_expect(reader, ")"));
    return qasm_push_operator(reader, kind);
}

/* !(x <= 0) - (x < 0) */
static Status read_sign(Reader *reader) {
    Operand operand;
    TRY(read_bracketed(reader, &operand));
    Formula x = qasm_formula_from(reader, operand.first);
    double value;
    if (qasm_is_constant(reader, x, &value)) {
        reader->work.count = x.first;
        return qasm_push_number(reader, (value > 0) - (value < 0));
    }
    TRY(qasm_push_number(reader, 0));
    TRY(qasm_push_operator(reader, TOKEN_AT_MOST));
    TRY(qasm_push_operator(reader, TOKEN_NOT));
    TRY(qasm_push_formula(reader, x, NULL));
    TRY(qasm_push_number(reader, 0));
    TRY(qasm_push_operator(reader, TOKEN_LESS));
    return qasm_push_operator(reader, TOKEN_SUBTRACT);
}

/* Bits keep their value as an unsigned number. */
static Status read_cast(Reader *reader, Operand *result) {
    Lexeme type = qasm_take(reader);
    int width = 0;
    if (qasm_accept(reader, "[")) {
        TRY(qasm_read_integer(reader, &width));
        TRY(qasm_expect(reader, "]"));
    }
    TRY(read_bracketed(reader, result));
    if (lexeme_is(&type, "bool")) {
        result->width = 1;
        TRY(qasm_push_operator(reader, TOKEN_NOT));
        return qasm_push_operator(reader, TOKEN_NOT);
    }
    if (lexeme_among(&type, "float angle"))
        return STATUS_OK;
    if (width > 0 && width < result->width)
        return QASM_UNSUPPORTED(reader, &type, "a cast may not drop bits");
    result->width = (int)max_i64(result->width, min_i64(width, EXACT_BITS));
    return qasm_push_truncation(reader, result->first);
}

/* Each run of neighbouring bits is one token. */
static Status read_bits(Reader *reader, Operand *result) {
    Selection bits;
    TRY(qasm_read_selection(reader, SYMBOL_BITS, &bits));
    if (bits.count == 0)
        return qasm_push_number(reader, 0);
    const int *members = reader->members.items + bits.first;
    for (int start = 0, end = 1; start < bits.count; start = end++) {
        while (end < bits.count && members[end] == members[end - 1] + 1)
            end++;
        PUSH(reader, work, (Token){TOKEN_BITS, members[start], end - start});
        if (start > 0) {
            TRY(qasm_push_number(reader, ldexp(1, start)));
            TRY(qasm_push_operator(reader, TOKEN_MULTIPLY));
            TRY(qasm_push_operator(reader, TOKEN_ADD));
        }
    }
    result->width = bits.count;
    return qasm_spend(reader, bits.count);
}

static Status read_variable(Reader *reader, const Symbol *symbol, Operand *result) {
    Lexeme name = reader->next;
    if (symbol->kind == SYMBOL_BITS)
        return read_bits(reader, result);
    if (symbol->kind == SYMBOL_VALUE) {
        result->width = symbol->width;
        return qasm_push_variable(reader);
    }
    if (symbol->kind != SYMBOL_INPUTS)
        return QASM_INVALID(reader, &name, "\"%.*s\" stands for qubits, not for a number",
                            QUOTED(&name));
    Selection input;
    TRY(qasm_read_selection(reader, SYMBOL_INPUTS, &input));
    if (!input.single)
        return QASM_INVALID(reader, &name, "the array \"%.*s\" needs one index", QUOTED(&name));
    PUSH(reader, work, (Token){TOKEN_INPUT, reader->members.items[input.first]});
    return STATUS_OK;
}

static Status read_named(Reader *reader, Operand *result) {
    const Symbol *symbol = qasm_find(reader, &reader->next, false);
    if (symbol)
        return read_variable(reader, symbol, result);
    if (lexeme_among(&reader->next, "bool bit int uint float angle"))
        return read_cast(reader, result);
    if (qasm_accept(reader, "sign"))
        return read_sign(reader);
    if (qasm_accept(reader, "conj")) /* of a real number */
        return read_bracketed(reader, result);
    Lexeme name = qasm_take(reader);
    for (int i = 0; i < COUNT_OF(constants); i++)
        if (lexeme_among(&name, constants[i].names))
            return qasm_push_number(reader, constants[i].value);
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (lexeme_among(&name, functions[i].names))
            return read_function(reader, functions[i].kind);
    return QASM_INVALID(reader, &name, "\"%.*s\" is not declared", QUOTED(&name));
}

static Status read_bit_string(Reader *reader, Operand *result) {
    double value = 0;
    for (int i = 1; i < reader->next.length - 1; i++) {
        char digit = reader->next.text[i];
        if (digit == '_')
            continue;
        if (digit != '0' && digit != '1')
            return QASM_EXPECTED(reader, "a string of 0 and 1");
        value = 2 * value + (digit - '0');
        result->width++;
    }
    qasm_take(reader);
    return qasm_push_number(reader, value);
}

static Status read_prefixed(Reader *reader, Operand *result) {
    Lexeme sign = qasm_take(reader);
    TRY(read_binary(reader, PRECEDENCE_PREFIX, result));
    if (lexeme_is(&sign, "~")) {
        if (result->width == 0 || result->width > EXACT_BITS)
            return QASM_UNSUPPORTED(reader, &sign, "~ takes from 1 to %d classical bits",
                                    EXACT_BITS);
        TRY(qasm_push_number(reader, ldexp(1, result->width) - 1));
        return qasm_push_operator(reader, TOKEN_BIT_XOR);
    }
    if (lexeme_is(&sign, "!")) {
        result->width = 1;
        return qasm_push_operator(reader, TOKEN_NOT);
    }
    return lexeme_is(&sign, "-") ? qasm_push_operator(reader, TOKEN_NEGATE) : STATUS_OK;
}

static Status read_operand(Reader *reader, Operand *result) {
    *result = (Operand){reader->work.count};
    if (reader->next.kind == LEXEME_NUMBER)
        return qasm_push_number(reader, qasm_take(reader).number);
    if (reader->next.kind == LEXEME_NAME)
        return read_named(reader, result);
    if (reader->next.kind == LEXEME_STRING)
        return read_bit_string(reader, result);
    if (lexeme_is(&reader->next, "("))
        return read_bracketed(reader, result);
    if (lexeme_among(&reader->next, "- + ! ~"))
        return read_prefixed(reader, result);
    return QASM_EXPECTED(reader, "an expression");
}

static const Operator *next_operator(const Reader *reader) {
    if (reader->version == 2 && lexeme_is(&reader->next, "^"))
        return &operators[0];
    for (int i = 0; i < COUNT_OF(operators); i++)
        if (lexeme_is(&reader->next, operators[i].sign))
            return &operators[i];
    return NULL;
}

static bool is_natural(const Reader *reader, Formula formula) {
    double value;
    return qasm_is_constant(reader, formula, &value) && value >= 0 &&
           value < ldexp(1, EXACT_BITS) && value == floor(value);
}

/* A register too wide for a double still compares rightly with a number that fits one. */
static Status check_operands(Reader *reader, const Lexeme *sign, const Operator *op,
                             const Operand *left, int left_end, const Operand *right) {
    bool left_natural = is_natural(reader, (Formula){left->first, left_end - left->first});
    bool right_natural = is_natural(reader, qasm_formula_from(reader, right->first));
    bool compares = op->kind >= TOKEN_EQUAL && op->kind <= TOKEN_AT_MOST;
    bool logical = op->kind == TOKEN_AND || op->kind == TOKEN_OR;
    if (max_i64(left->width, right->width) > EXACT_BITS && !logical &&
        !(compares && (left_natural || right_natural)))
        return QASM_UNSUPPORTED(reader, sign,
                                "more than %d bits can only be compared with a number below 2^%d",
                                EXACT_BITS, EXACT_BITS);
    bool bitwise = op->kind >= TOKEN_BIT_AND || lexeme_among(sign, "<< >>");
    if (bitwise && !((left->width || left_natural) && (right->width || right_natural)))
        return QASM_INVALID(
            reader, sign, "%s takes bits or whole numbers; in OpenQASM 3 a power is **", op->sign);
    return STATUS_OK;
}

/* Shifts multiply or divide by a power of two, and drop what falls off either end. */
static Status push_shift(Reader *reader, const Operator *op, int width) {
    TRY(qasm_push_operator(reader, TOKEN_POWER));
    TRY(qasm_push_operator(reader, op->kind));
    if (op->kind == TOKEN_DIVIDE || width == 0)
        return qasm_push_operator(reader, TOKEN_FLOOR);
    TRY(qasm_push_number(reader, ldexp(1, width)));
    return qasm_push_operator(reader, TOKEN_REMAINDER);
}

static Status read_right_side(Reader *reader, const Operator *op, Operand *left) {
    Lexeme sign = qasm_take(reader);
    bool shifts = lexeme_among(&sign, "<< >>");
    int left_end = reader->work.count;
    if (shifts)
        TRY(qasm_push_number(reader, 2));
    Operand right;
    TRY(read_binary(reader, op->precedence + (op->kind != TOKEN_POWER), &right));
    TRY(check_operands(reader, &sign, op, left, left_end, &right));
    if (shifts)
        return push_shift(reader, op, left->width);
    bool boolean = op->kind >= TOKEN_EQUAL && op->kind <= TOKEN_OR;
    left->width = boolean ? 1 : (int)max_i64(left->width, right.width);
    TRY(qasm_push_operator(reader, op->kind));
    return op->negated ? qasm_push_operator(reader, TOKEN_NOT) : STATUS_OK;
}

static Status read_binary(Reader *reader, int precedence, Operand *result) {
    TRY(qasm_descend(reader));
    TRY(read_operand(reader, result));
    for (const Operator *op; (op = next_operator(reader)) && op->precedence >= precedence;)
        TRY(read_right_side(reader, op, result));
    reader->nesting--;
    return STATUS_OK;
}

static Status read_without(Reader *reader, TokenKind banned, const char *why, Formula *formula) {
    Lexeme start = reader->next;
    Operand operand;
    TRY(read_binary(reader, 0, &operand));
    *formula = qasm_formula_from(reader, operand.first);
    for (int i = formula->first; i < reader->work.count; i++)
        if (reader->work.items[i].kind == (int)banned)
            return QASM_UNSUPPORTED(reader, &start, "%s", why);
    return STATUS_OK;
}

Status qasm_read_angle(Reader *reader, Formula *formula) {
    return read_without(reader, TOKEN_BITS, "only a condition may read classical bits", formula);
}

Status qasm_read_test(Reader *reader, Formula *formula) {
    return read_without(reader, TOKEN_INPUT, "a condition may not read an input", formula);
}

Status qasm_read_any(Reader *reader, int *width) {
    Operand operand;
    TRY(read_binary(reader, 0, &operand));
    *width = operand.width;
    return STATUS_OK;
}

Status qasm_read_integer(Reader *reader, int *value) {
    Lexeme start = reader->next;
    Formula formula;
    double number;
    TRY(qasm_read_angle(reader, &formula));
    if (!qasm_is_constant(reader, formula, &number) || number != floor(number))
        return QASM_INVALID(reader, &start, "expected a constant whole number");
    if (fabs(number) > INT32_MAX)
        return QASM_INVALID(reader, &start, "%.0f is too large; the limit is %d", number,
                            INT32_MAX);
    reader->work.count = formula.first;
    *value = (int)number;
    return STATUS_OK;
}
