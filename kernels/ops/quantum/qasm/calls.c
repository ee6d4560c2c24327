/* Calls of gates, like "ctrl @ rx(pi / 2) a, b;". */
#include <stdio.h>
#include <string.h>

#include "kernels/core/names.h"
#include "kernels/ops/quantum/qasm/reader.h"

enum { MAX_MODIFIERS = 1000 };

static void complain_of_unknown(Reader *reader, const Lexeme *name) {
    char typed[101];
    snprintf(typed, sizeof typed, "%.*s", QUOTED(name));
    char valid[2][101], *spare = valid[0];
    NameSearch search = {.typed = typed};
    for (int i = 0; i < reader->symbols.count && i < 1000; i++) {
        const Symbol *symbol = &reader->symbols.items[i];
        if (symbol->kind != SYMBOL_GATE)
            continue;
        snprintf(spare, sizeof valid[0], "%.*s", QUOTED(&symbol->name));
        names_offer(&search, spare);
        spare = search.nearest == valid[0] ? valid[1] : valid[0];
    }
    if (search.nearest && search.distance <= 1)
        qasm_complain(reader, name, STATUS_INVALID_ARGUMENT,
                      "unknown gate \"%s\"; the nearest is \"%s\"", typed, search.nearest);
    else
        qasm_complain(reader, name, STATUS_INVALID_ARGUMENT,
                      "unknown gate \"%s\"; define it before its first use", typed);
}

static Status read_gate(Reader *reader, const Gate **gate) {
    if (reader->next.kind != LEXEME_NAME)
        return QASM_EXPECTED(reader, "the name of a gate");
    Lexeme name = qasm_take(reader);
    const Symbol *symbol = qasm_find(reader, &name, true);
    if (!symbol && reader->defining && lexeme_is(&name, "reset")) { /* as in Qiskit's initialize */
        *gate = &qasm_reset;
        return STATUS_OK;
    }
    if (!symbol) {
        complain_of_unknown(reader, &name);
        return STATUS_INVALID_ARGUMENT;
    }
    if (symbol->gate == reader->defining)
        return QASM_INVALID(reader, &name,
                            "the gate \"%.*s\" is recursive: a definition may not use itself",
                            QUOTED(&name));
    if (symbol->gate->opaque)
        return QASM_UNSUPPORTED(reader, &name, "the gate \"%.*s\" is opaque: it has no definition",
                                QUOTED(&name));
    *gate = symbol->gate;
    return STATUS_OK;
}

static Status read_control_count(Reader *reader, int *count) {
    *count = 1;
    if (!qasm_accept(reader, "("))
        return STATUS_OK;
    Lexeme where = reader->next;
    TRY(qasm_read_integer(reader, count));
    if (*count < 1 || *count > CIRCUIT_MAX_QUBITS)
        return QASM_INVALID(reader, &where, "the number of controls must be from 1 to %d",
                            CIRCUIT_MAX_QUBITS);
    return qasm_expect(reader, ")");
}

static Status read_modifier(Reader *reader) {
    Lexeme word = qasm_take(reader);
    Modifier modifier = {MODIFIER_INV};
    if (lexeme_is(&word, "pow")) {
        modifier.kind = MODIFIER_POW;
        TRY(qasm_expect(reader, "("));
        TRY(qasm_read_angle(reader, &modifier.exponent));
        TRY(qasm_expect(reader, ")"));
    } else if (!lexeme_is(&word, "inv")) {
        modifier.kind = lexeme_is(&word, "ctrl") ? MODIFIER_CTRL : MODIFIER_NEGCTRL;
        TRY(read_control_count(reader, &modifier.controls));
    }
    PUSH(reader, modifiers, modifier);
    return qasm_expect(reader, "@");
}

/* OpenQASM 2 has no modifiers, so a gate may be called "inv". */
static bool at_modifier(const Reader *reader) {
    return lexeme_among(&reader->next, "ctrl negctrl inv pow") &&
           !qasm_find(reader, &reader->next, true);
}

/* Qiskit defines a state preparation, a diagonal or a Pauli string by constant gates, but still
 * passes it the amplitudes ("0.6-0.8j") or the letters ("XYZ"). Passes one of those, if it is next.
 */
static bool skip_label(Reader *reader) {
    enum { MOST_LEXEMES = 8 };
    const Lexer lexer = reader->lexer;
    const Lexeme first = reader->next;
    bool is_label = first.kind == LEXEME_NAME && !qasm_find(reader, &first, false) &&
                    strspn(first.text, "IXYZ") == (size_t)first.length;
    bool bracketed = qasm_accept(reader, "(");
    for (int i = 0; i < MOST_LEXEMES && !lexeme_among(&reader->next, ", ( ) ;"); i++) {
        bool after_number = qasm_take(reader).kind == LEXEME_NUMBER;
        is_label |= after_number && lexeme_is(&reader->next, "j");
    }
    if (is_label && (!bracketed || qasm_accept(reader, ")")))
        return true;
    reader->lexer = lexer;
    reader->next = first;
    return false;
}

static Status read_argument(Reader *reader, const Gate *gate, Formula *argument) {
    if (!gate->ignores_arguments || !skip_label(reader))
        return qasm_read_angle(reader, argument);
    *argument = (Formula){reader->work.count, 1};
    return qasm_push_number(reader, 0);
}

static Status read_arguments(Reader *reader, const Gate *gate) {
    if (!qasm_accept(reader, "("))
        return STATUS_OK;
    while (!qasm_accept(reader, ")")) {
        Formula argument;
        TRY(read_argument(reader, gate, &argument));
        PUSH(reader, arguments, argument);
        if (!qasm_accept(reader, ","))
            return qasm_expect(reader, ")");
    }
    return STATUS_OK;
}

Status qasm_read_call(Reader *reader, Call *call) {
    *call = (Call){.first_modifier = reader->modifiers.count,
                   .first_argument = reader->arguments.count,
                   .first_qubit = reader->qubits.count};
    for (; at_modifier(reader); call->modifier_count++) {
        if (call->modifier_count == MAX_MODIFIERS)
            return QASM_INVALID(reader, &reader->next, "a gate may have at most %d modifiers",
                                MAX_MODIFIERS);
        TRY(read_modifier(reader));
    }
    reader->called = reader->next;
    TRY(read_gate(reader, &call->gate));
    if (call->gate->resets && call->modifier_count > 0)
        return QASM_INVALID(reader, &reader->called,
                            "\"%.*s\" resets qubits, so it takes no modifier",
                            QUOTED(&reader->called));
    TRY(read_arguments(reader, call->gate));
    int given = reader->arguments.count - call->first_argument;
    int wanted = call->gate->parameter_count;
    if (given != wanted)
        return QASM_INVALID(reader, &reader->called, "\"%.*s\" takes %d parameter%s, but has %d",
                            QUOTED(&reader->called), wanted, wanted == 1 ? "" : "s", given);
    return STATUS_OK;
}

Status qasm_check_qubits(Reader *reader, const Call *call, int first) {
    const Lexeme *name = &reader->called;
    bool any = call->gate->qubit_count < 0;
    int wanted = any ? 0 : call->gate->qubit_count;
    for (int i = 0; i < call->modifier_count; i++)
        wanted += reader->modifiers.items[call->first_modifier + i].controls;
    if (any ? call->qubit_count < wanted : call->qubit_count != wanted)
        return QASM_INVALID(reader, name, "\"%.*s\" takes %d qubit%s here, but has %d",
                            QUOTED(name), wanted, wanted == 1 ? "" : "s", call->qubit_count);

    for (int i = first; i < reader->qubits.count; i++) {
        int qubit = reader->qubits.items[i];
        if (reader->seen[qubit / 8] & 1 << qubit % 8)
            return QASM_INVALID(reader, name, "\"%.*s\" is given the same qubit twice",
                                QUOTED(name));
        reader->seen[qubit / 8] |= 1 << qubit % 8;
    }
    for (int i = first; i < reader->qubits.count; i++)
        reader->seen[reader->qubits.items[i] / 8] = 0;
    return STATUS_OK;
}

/* Registers among the operands must be of one size: the gate is applied that many times. */
static Status read_operands(Reader *reader, Call *call, int *times) {
    bool has_register = false;
    *times = 1;
    reader->operands.count = 0;
    while (!lexeme_is(&reader->next, ";")) {
        Lexeme where = reader->next;
        Selection operand;
        TRY(qasm_read_selection(reader, SYMBOL_QUBITS, &operand));
        if (!operand.single && has_register && operand.count != *times)
            return QASM_INVALID(reader, &where, "a gate is given registers of sizes %d and %d",
                                *times, operand.count);
        if (!operand.single)
            *times = operand.count;
        has_register |= !operand.single;
        PUSH(reader, operands, operand);
        PUSH(reader, qubits, call->qubit_count++);
        if (!qasm_accept(reader, ","))
            break;
    }
    return qasm_expect(reader, ";");
}

static Status apply(Reader *reader, const Call *call, int turn) {
    Frame frame = {.first_qubit = reader->qubits.count, .qubit_count = call->qubit_count};
    for (int i = 0; i < call->qubit_count; i++) {
        const Selection *operand = &reader->operands.items[i];
        PUSH(reader, qubits, reader->members.items[operand->first + (operand->single ? 0 : turn)]);
    }
    TRY(qasm_check_qubits(reader, call, frame.first_qubit));
    TRY(qasm_expand(reader, call, &frame));
    reader->qubits.count = frame.first_qubit;
    return STATUS_OK;
}

Status qasm_gate_statement(Reader *reader) {
    Call call;
    int times;
    TRY(qasm_read_call(reader, &call));
    TRY(read_operands(reader, &call, &times));
    TRY(qasm_afford(reader, call.gate->size * times));
    for (int turn = 0; turn < times; turn++)
        TRY(apply(reader, &call, turn));
    reader->modifiers.count = call.first_modifier;
    reader->arguments.count = call.first_argument;
    reader->qubits.count = call.first_qubit;
    return STATUS_OK;
}
