/* Classical variables and constants. None has a place at run time: a name stands for the formula
 * last assigned to it, and reading it is refused where that formula may no longer be its value. */
#include "kernels/ops/quantum/qasm/reader.h"

enum { MOST_WRAPPED_BITS = 52 };

/* The width matters only for a uint. Every number is a double. */
Status qasm_read_number_type(Reader *reader, NumberType *type) {
    if (!lexeme_among(&reader->next, QASM_NUMBER_TYPES))
        return QASM_EXPECTED(reader, "a type of number, like float[64]");
    Lexeme word = qasm_take(reader);
    int width;
    TRY(qasm_read_size(reader, &width));
    bool wraps = lexeme_is(&word, "uint") && width > 0 && width <= MOST_WRAPPED_BITS;
    *type =
        (NumberType){lexeme_is(&word, "bool"), lexeme_among(&word, "int uint"), wraps ? width : 0};
    return STATUS_OK;
}

/* (floor(x) % m + m) % m */
static Status push_wrap(Reader *reader, double modulus) {
    static const TokenKind steps[] = {TOKEN_REMAINDER, TOKEN_ADD, TOKEN_REMAINDER};
    TRY(qasm_push_operator(reader, TOKEN_FLOOR));
    for (int i = 0; i < 3; i++) {
        TRY(qasm_push_number(reader, modulus));
        TRY(qasm_push_operator(reader, steps[i]));
    }
    return STATUS_OK;
}

static Status read_value(Reader *reader, Symbol *symbol) {
    int first = reader->work.count;
    TRY(qasm_read_any(reader, &symbol->width));
    if (symbol->type.is_bool) {
        symbol->width = 1;
        TRY(qasm_push_operator(reader, TOKEN_NOT));
        TRY(qasm_push_operator(reader, TOKEN_NOT));
    }
    if (symbol->type.is_whole && symbol->type.bits == 0)
        TRY(qasm_push_truncation(reader, first));
    if (symbol->type.bits > 0 && symbol->width <= MOST_WRAPPED_BITS) {
        symbol->width = symbol->type.bits;
        TRY(push_wrap(reader, ldexp(1, symbol->type.bits)));
    } else if (symbol->type.bits > 0) {
        return QASM_UNSUPPORTED(reader, &symbol->name, "a variable may not drop bits");
    }
    symbol->value = qasm_formula_from(reader, first);
    symbol->checked = reader->instructions.count;
    return STATUS_OK;
}

Status qasm_variable(Reader *reader, bool is_constant) {
    Symbol symbol = {.kind = SYMBOL_VALUE, .is_variable = !is_constant};
    TRY(qasm_read_number_type(reader, &symbol.type));
    TRY(qasm_name(reader, &symbol.name));
    if (is_constant || !lexeme_is(&reader->next, ";")) {
        TRY(qasm_expect(reader, "="));
        TRY(read_value(reader, &symbol));
    }
    TRY(qasm_declare(reader, symbol));
    return qasm_expect(reader, ";");
}

static Symbol *next_symbol(Reader *reader) {
    return reader->symbols.items +
           (qasm_find(reader, &reader->next, false) - reader->symbols.items);
}

/* A block may not run, so a value assigned in one lasts to its end, and then there is none. */
Status qasm_assign(Reader *reader) {
    Symbol *earlier = next_symbol(reader), symbol = *earlier;
    qasm_take(reader);
    TRY(qasm_expect(reader, "="));
    TRY(read_value(reader, &symbol));
    if (earlier - reader->symbols.items >= reader->scope) {
        *earlier = symbol;
    } else {
        earlier->value.count = 0;
        TRY(qasm_declare(reader, symbol));
    }
    return qasm_expect(reader, ";");
}

static Status check_unmeasured(Reader *reader, const Symbol *symbol, Token bits) {
    TRY(qasm_spend(reader, reader->instructions.count - symbol->checked));
    for (int i = symbol->checked; i < reader->instructions.count; i++) {
        const Instruction *later = &reader->instructions.items[i];
        if (later->kind == INSTRUCTION_MEASURE && later->other >= bits.index &&
            later->other < bits.index + bits.number)
            return QASM_UNSUPPORTED(
                reader, &reader->next,
                "\"%.*s\" comes from a bit that line %d has measured into again",
                QUOTED(&reader->next), later->line);
    }
    return STATUS_OK;
}

Status qasm_push_variable(Reader *reader) {
    Symbol *symbol = next_symbol(reader);
    if (symbol->value.count == 0)
        return QASM_UNSUPPORTED(reader, &reader->next,
                                "\"%.*s\" has no value here: declare it as an input, or assign to "
                                "it first, in this block or one that encloses it",
                                QUOTED(&reader->next));
    for (int i = 0; i < symbol->value.count; i++) {
        Token token = reader->work.items[symbol->value.first + i];
        if (token.kind == TOKEN_BITS)
            TRY(check_unmeasured(reader, symbol, token));
    }
    symbol->checked = reader->instructions.count;
    qasm_take(reader);
    return qasm_push_formula(reader, symbol->value, NULL);
}
