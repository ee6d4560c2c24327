/* Blocks, conditions and loops. A condition is tested once, into the flag of its depth, so a
 * measurement inside its block cannot change it. A loop is unrolled. */
#include "kernels/core/util.h"
#include "kernels/ops/quantum/qasm/reader.h"

/* One statement, or several in braces. */
Status qasm_block(Reader *reader) {
    TRY(qasm_descend(reader));
    int outer = qasm_open_scope(reader);
    if (qasm_accept(reader, "{")) {
        while (!qasm_accept(reader, "}"))
            TRY(reader->next.kind == LEXEME_END ? qasm_expect(reader, "}")
                                                : qasm_statement(reader));
    } else {
        TRY(qasm_statement(reader));
    }
    qasm_close_scope(reader, outer);
    reader->nesting--;
    return STATUS_OK;
}

/* Passes a block that never runs, whose indices need not be in range. */
static Status skip_block(Reader *reader) {
    int depth = 0, open_ifs = 0;
    bool in_set = false;
    for (;;) {
        if (reader->next.kind == LEXEME_END || reader->next.kind == LEXEME_UNCLOSED)
            return QASM_EXPECTED(reader, "the end of a block");
        Lexeme lexeme = qasm_take(reader);
        depth += lexeme_among(&lexeme, "{ [ (") - lexeme_among(&lexeme, "} ] )");
        if (depth > 0)
            continue;
        open_ifs += lexeme_is(&lexeme, "if");
        bool ends = lexeme_is(&lexeme, ";") || (lexeme_is(&lexeme, "}") && !in_set);
        in_set = lexeme_is(&lexeme, "in");
        if (ends && !(open_ifs-- > 0 && qasm_accept(reader, "else")))
            return STATUS_OK;
    }
}

/* Makes what follows depend on the test, as well as on the present condition. */
static Status enter_branch(Reader *reader, Formula test) {
    int flag = reader->condition + 1;
    Instruction instruction = {INSTRUCTION_TEST, -1, flag};
    TRY(qasm_keep_formula(reader, test, &instruction.formula));
    TRY(qasm_emit(reader, instruction));
    reader->circuit.flag_count = (int)max_i64(reader->circuit.flag_count, flag + 1);
    reader->condition = flag;
    return STATUS_OK;
}

static Status read_branch(Reader *reader, Formula test) {
    int outer = reader->condition;
    TRY(enter_branch(reader, test));
    TRY(qasm_block(reader));
    reader->condition = outer;
    return STATUS_OK;
}

/* Makes what follows depend on the latest branch not having run. */
static Status enter_else(Reader *reader) {
    int first = reader->work.count, flag = reader->condition + 1;
    PUSH(reader, work, (Token){TOKEN_BITS, -1 - flag, 1}); /* circuit_read numbers it */
    TRY(qasm_push_operator(reader, TOKEN_NOT));
    return enter_branch(reader, qasm_formula_from(reader, first));
}

static Status read_else(Reader *reader) {
    TRY(enter_else(reader));
    TRY(qasm_block(reader));
    reader->condition--;
    return STATUS_OK;
}

Status qasm_if(Reader *reader) {
    Formula test;
    qasm_take(reader);
    TRY(qasm_expect(reader, "("));
    TRY(qasm_read_test(reader, &test));
    TRY(qasm_expect(reader, ")"));
    double value;
    if (qasm_is_constant(reader, test, &value)) {
        TRY(value != 0 ? qasm_block(reader) : skip_block(reader));
        if (!qasm_accept(reader, "else"))
            return STATUS_OK;
        return value != 0 ? skip_block(reader) : qasm_block(reader);
    }
    TRY(read_branch(reader, test));
    return qasm_accept(reader, "else") ? read_else(reader) : STATUS_OK;
}

static Status read_case(Reader *reader, Formula subject) {
    int first = reader->work.count, count = 0;
    do {
        int label;
        TRY(qasm_read_integer(reader, &label));
        TRY(qasm_push_formula(reader, subject, NULL));
        TRY(qasm_push_number(reader, label));
        TRY(qasm_push_operator(reader, TOKEN_EQUAL));
        if (count++ > 0)
            TRY(qasm_push_operator(reader, TOKEN_OR));
    } while (qasm_accept(reader, ","));
    return read_branch(reader, qasm_formula_from(reader, first));
}

/* A chain of if and else, so the subject is read only while no case has run. */
Status qasm_switch(Reader *reader) {
    int outer = reader->condition;
    Formula subject;
    qasm_take(reader);
    TRY(qasm_expect(reader, "("));
    TRY(qasm_read_test(reader, &subject));
    TRY(qasm_expect(reader, ")"));
    TRY(qasm_expect(reader, "{"));
    while (qasm_accept(reader, "case")) {
        TRY(read_case(reader, subject));
        if (!lexeme_is(&reader->next, "}"))
            TRY(enter_else(reader));
    }
    if (qasm_accept(reader, "default"))
        TRY(qasm_block(reader));
    reader->condition = outer;
    return qasm_expect(reader, "}");
}

/* What a loop runs over: a range, or else that many formulas on the `arguments` stack. */
typedef struct Turns {
    Range range;
    int first_value; /* -1 for a range */
} Turns;

static Status read_turns(Reader *reader, Turns *turns) {
    *turns = (Turns){.first_value = -1};
    if (qasm_accept(reader, "[")) {
        TRY(qasm_read_range(reader, 0, &turns->range, NULL));
        return qasm_expect(reader, "]");
    }
    if (!qasm_accept(reader, "{"))
        return QASM_EXPECTED(reader, "a range like [0:3] or a set like {1, 4}");
    turns->first_value = reader->arguments.count;
    do {
        Formula value;
        TRY(qasm_read_angle(reader, &value));
        PUSH(reader, arguments, value);
        turns->range.count++;
    } while (qasm_accept(reader, ","));
    return qasm_expect(reader, "}");
}

static Status read_turn(Reader *reader, const Lexeme *name, const Turns *turns, int64_t turn) {
    int first = reader->work.count;
    if (turns->first_value >= 0)
        TRY(qasm_push_formula(reader, reader->arguments.items[turns->first_value + turn], NULL));
    else
        TRY(qasm_push_number(reader, (double)(turns->range.first + turn * turns->range.step)));
    int outer = qasm_open_scope(reader);
    TRY(qasm_declare(reader,
                     (Symbol){*name, SYMBOL_VALUE, .value = qasm_formula_from(reader, first)}));
    TRY(qasm_block(reader));
    qasm_close_scope(reader, outer);
    reader->work.count = first;
    return STATUS_OK;
}

Status qasm_for(Reader *reader) {
    Lexeme name;
    Turns turns;
    qasm_take(reader);
    if (lexeme_among(&reader->next, QASM_NUMBER_TYPES))
        TRY(qasm_read_number_type(reader, &(NumberType){0}));
    TRY(qasm_name(reader, &name));
    TRY(qasm_expect(reader, "in"));
    TRY(read_turns(reader, &turns));
    if (turns.range.count == 0)
        return skip_block(reader);

    TRY(qasm_spend(reader, 4.0 * (double)turns.range.count));
    const Lexer body = reader->lexer;
    const Lexeme opening = reader->next;
    for (int64_t turn = 0; turn < turns.range.count; turn++) {
        reader->lexer = body;
        reader->next = opening;
        TRY(qasm_spend(reader, 1));
        TRY(read_turn(reader, &name, &turns, turn));
    }
    if (turns.first_value >= 0)
        reader->arguments.count = turns.first_value;
    return STATUS_OK;
}
