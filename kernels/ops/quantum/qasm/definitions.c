/* Definitions of gates. A body may use only the gates before it, so none can recurse. */
#include "kernels/core/util.h"
#include "kernels/ops/quantum/qasm/reader.h"

static Status read_parameters(Reader *reader, Gate *gate) {
    if (!qasm_accept(reader, "("))
        return STATUS_OK;
    while (!qasm_accept(reader, ")")) {
        Symbol symbol = {.kind = SYMBOL_VALUE, .value = {reader->work.count, 1}};
        TRY(qasm_name(reader, &symbol.name));
        PUSH(reader, work, (Token){TOKEN_INPUT, -1 - gate->parameter_count++});
        TRY(qasm_declare(reader, symbol));
        if (!qasm_accept(reader, ","))
            return qasm_expect(reader, ")");
    }
    return STATUS_OK;
}

static Status read_wires(Reader *reader, Gate *gate) {
    do {
        Symbol symbol = {.kind = SYMBOL_WIRE, .wire = gate->qubit_count++};
        TRY(qasm_name(reader, &symbol.name));
        if (gate->qubit_count > CIRCUIT_MAX_QUBITS)
            return QASM_INVALID(reader, &symbol.name, "a gate may have at most %d qubits",
                                CIRCUIT_MAX_QUBITS);
        TRY(qasm_declare(reader, symbol));
    } while (qasm_accept(reader, ",") && reader->next.kind == LEXEME_NAME);
    return STATUS_OK;
}

/* Pushes their positions. */
static Status read_operands(Reader *reader) {
    while (!lexeme_is(&reader->next, ";")) {
        const Symbol *symbol = qasm_find(reader, &reader->next, false);
        if (!symbol || symbol->kind != SYMBOL_WIRE)
            return QASM_EXPECTED(reader, "one of the gate's own qubits");
        qasm_take(reader);
        PUSH(reader, qubits, symbol->wire);
        if (!qasm_accept(reader, ","))
            break;
    }
    return qasm_expect(reader, ";");
}

static Status read_body_statement(Reader *reader, Gate *gate) {
    if (qasm_accept(reader, "barrier"))
        return read_operands(reader);
    if (lexeme_among(&reader->next, "measure if switch for while gate"))
        return QASM_UNSUPPORTED(reader, &reader->next,
                                "a gate's body may only apply gates and resets");
    Call call;
    TRY(qasm_read_call(reader, &call));
    TRY(read_operands(reader));
    call.qubit_count = reader->qubits.count - call.first_qubit;
    TRY(qasm_check_qubits(reader, &call, call.first_qubit));
    gate->nesting = (int)max_i64(gate->nesting, call.gate->nesting + 1);
    if (gate->nesting > QASM_MAX_NESTING)
        return QASM_INVALID(reader, &reader->called, "definitions nest more than %d deep",
                            QASM_MAX_NESTING);
    gate->resets |= call.gate->resets;
    gate->size += call.gate->size;
    gate->call_count++;
    PUSH(reader, calls, call);
    return STATUS_OK;
}

static bool reads_parameters(const Reader *reader, int first) {
    for (int i = first; i < reader->work.count; i++)
        if (reader->work.items[i].kind == TOKEN_INPUT && reader->work.items[i].index < 0)
            return true;
    return false;
}

static Status read_body(Reader *reader, Gate *gate) {
    int first = reader->work.count;
    TRY(qasm_expect(reader, "{"));
    gate->first_call = reader->calls.count;
    reader->defining = gate;
    while (!qasm_accept(reader, "}"))
        TRY(read_body_statement(reader, gate));
    reader->defining = NULL;
    gate->ignores_arguments = !reads_parameters(reader, first);
    return STATUS_OK;
}

Status qasm_definition(Reader *reader) {
    Gate *gate = REGION_NEW(&reader->gates, Gate, 1);
    if (!gate)
        return FAIL_NO_MEMORY(reader->error);
    Lexeme word = qasm_take(reader);
    Symbol symbol = {.kind = SYMBOL_GATE, .gate = gate};
    TRY(qasm_name(reader, &symbol.name));
    bool opaque = lexeme_is(&word, "opaque");
    /* Qiskit declares its delay so. Like any gate without a body, it does nothing. */
    *gate = (Gate){.size = 1, .opaque = opaque && !lexeme_is(&symbol.name, "delay")};
    TRY(qasm_declare(reader, symbol));

    int outer = qasm_open_scope(reader);
    TRY(read_parameters(reader, gate));
    TRY(read_wires(reader, gate));
    TRY(opaque ? qasm_expect(reader, ";") : read_body(reader, gate));
    qasm_close_scope(reader, outer);
    return STATUS_OK;
}
