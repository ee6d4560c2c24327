/* Building formulas. In postfix an operator's operands are constants exactly when the tokens just
 * before it are numbers, so constants fold as the tokens are pushed. */
#include "kernels/ops/quantum/qasm/reader.h"

static int operand_count(int kind) {
    return kind >= TOKEN_ADD ? 2 : kind >= TOKEN_NEGATE ? 1 : 0;
}

static Status push_token(Reader *reader, Token token) {
    int operands = operand_count(token.kind);
    if (operands > 0) {
        Token *last = &reader->work.items[reader->work.count - 1], *first = last + 1 - operands;
        if (first->kind == TOKEN_NUMBER && last->kind == TOKEN_NUMBER) {
            Dual a = {first->number}, b = {last->number};
            Dual folded =
                operands == 1 ? formula_unary(token.kind, a) : formula_binary(token.kind, a, b);
            first->number = folded.value;
            reader->work.count -= operands - 1;
            return STATUS_OK;
        }
    }
    PUSH(reader, work, token);
    return STATUS_OK;
}

Status qasm_push_number(Reader *reader, double number) {
    return push_token(reader, (Token){TOKEN_NUMBER, .number = number});
}

Status qasm_push_operator(Reader *reader, TokenKind kind) {
    return push_token(reader, (Token){kind});
}

static Status push_copy(Reader *reader, Formula formula) {
    TRY(qasm_spend(reader, formula.count));
    for (int i = 0; i < formula.count; i++)
        TRY(push_token(reader, reader->work.items[formula.first + i]));
    return STATUS_OK;
}

Status qasm_push_formula(Reader *reader, Formula formula, const Frame *frame) {
    for (int i = 0; i < formula.count; i++) {
        Token token = reader->work.items[formula.first + i];
        if (frame && token.kind == TOKEN_INPUT && token.index < 0)
            TRY(push_copy(reader,
                          reader->arguments.items[frame->first_argument - 1 - token.index]));
        else
            TRY(push_copy(reader, (Formula){formula.first + i, 1}));
    }
    return STATUS_OK;
}

Status qasm_push_kept(Reader *reader, Formula kept) {
    TRY(qasm_spend(reader, kept.count));
    for (int i = 0; i < kept.count; i++)
        TRY(push_token(reader, reader->tokens.items[kept.first + i]));
    return STATUS_OK;
}

/* x - x % 1 */
Status qasm_push_truncation(Reader *reader, int first) {
    TRY(push_copy(reader, qasm_formula_from(reader, first)));
    TRY(qasm_push_number(reader, 1));
    TRY(qasm_push_operator(reader, TOKEN_REMAINDER));
    return qasm_push_operator(reader, TOKEN_SUBTRACT);
}

Formula qasm_formula_from(const Reader *reader, int first) {
    return (Formula){first, reader->work.count - first};
}

bool qasm_is_constant(const Reader *reader, Formula formula, double *value) {
    const Token *token = &reader->work.items[formula.first];
    *value = token->number;
    return formula.count == 1 && token->kind == TOKEN_NUMBER;
}

Status qasm_keep_formula(Reader *reader, Formula formula, Formula *kept) {
    *kept = (Formula){reader->tokens.count, formula.count};
    int depth = 0;
    for (int i = 0; i < formula.count; i++) {
        Token token = reader->work.items[formula.first + i];
        depth += 1 - operand_count(token.kind);
        if (depth > FORMULA_DEPTH)
            return QASM_UNSUPPORTED(reader, &reader->statement,
                                    "an expression nests more than %d deep", FORMULA_DEPTH);
        if (!isfinite(token.number))
            return QASM_INVALID(reader, &reader->statement,
                                "a part of an expression is not a finite number");
        PUSH(reader, tokens, token);
    }
    return STATUS_OK;
}
