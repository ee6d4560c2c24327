/* Declarations of registers, inputs and aliases. */
#include "kernels/ops/quantum/qasm/reader.h"

Status qasm_read_size(Reader *reader, int *size) {
    *size = -1;
    if (!qasm_accept(reader, "["))
        return STATUS_OK;
    Lexeme where = reader->next;
    TRY(qasm_read_integer(reader, size));
    if (*size < 0)
        return QASM_INVALID(reader, &where, "a size may not be negative");
    return qasm_expect(reader, "]");
}

/* Gives the symbol the next `size` qubits, bits or inputs; -1 is a single one. */
static Status number_members(Reader *reader, Symbol *symbol, int size) {
    Circuit *circuit = &reader->circuit;
    bool qubits = symbol->kind == SYMBOL_QUBITS, bits = symbol->kind == SYMBOL_BITS;
    int *total = qubits ? &circuit->qubit_count
                 : bits ? &circuit->bit_count
                        : &circuit->input_count;
    int limit = qubits ? CIRCUIT_MAX_QUBITS : bits ? CIRCUIT_MAX_BITS : CIRCUIT_MAX_INPUTS;
    symbol->selection = (Selection){reader->members.count, size < 0 ? 1 : size, size < 0};
    if (symbol->selection.count > limit - *total)
        return QASM_INVALID(reader, &symbol->name, "a circuit may have at most %d %s", limit,
                            qubits ? "qubits"
                            : bits ? "classical bits"
                                   : "inputs");
    if (qubits && reader->has_hardware_qubits)
        return QASM_INVALID(reader, &symbol->name, "a program that uses $ may not declare qubits");
    for (int i = 0; i < symbol->selection.count; i++)
        PUSH(reader, members, (*total)++);
    return STATUS_OK;
}

static Status read_register(Reader *reader) {
    Lexeme type = qasm_take(reader);
    Symbol symbol = {.kind = lexeme_among(&type, "qreg qubit") ? SYMBOL_QUBITS : SYMBOL_BITS};
    int size;
    TRY(qasm_read_size(reader, &size));
    TRY(qasm_name(reader, &symbol.name));
    if (size < 0)
        TRY(qasm_read_size(reader, &size));
    TRY(number_members(reader, &symbol, size));
    TRY(qasm_declare(reader, symbol));
    if (symbol.kind == SYMBOL_BITS && qasm_accept(reader, "="))
        return qasm_measurement(reader, &symbol.selection);
    return qasm_expect(reader, ";");
}

/* "[float[64], n]" */
static Status read_array_type(Reader *reader, int *size) {
    TRY(qasm_expect(reader, "["));
    TRY(qasm_read_number_type(reader, &(NumberType){0}));
    TRY(qasm_expect(reader, ","));
    Lexeme where = reader->next;
    TRY(qasm_read_integer(reader, size));
    if (*size < 0)
        return QASM_INVALID(reader, &where, "a size may not be negative");
    return qasm_expect(reader, "]");
}

static Status read_input(Reader *reader) {
    int size = -1;
    TRY(qasm_accept(reader, "array") ? read_array_type(reader, &size)
                                     : qasm_read_number_type(reader, &(NumberType){0}));
    Symbol symbol = {.kind = SYMBOL_INPUTS};
    TRY(qasm_name(reader, &symbol.name));
    TRY(number_members(reader, &symbol, size));
    TRY(qasm_declare(reader, symbol));
    return qasm_expect(reader, ";");
}

Status qasm_declaration(Reader *reader) {
    if (qasm_accept(reader, "input"))
        return read_input(reader);
    bool is_constant = lexeme_is(&reader->next, "const");
    if (lexeme_among(&reader->next, "const output"))
        qasm_take(reader);
    return lexeme_among(&reader->next, "qreg creg qubit bit") ? read_register(reader)
                                                              : qasm_variable(reader, is_constant);
}

/* "let name = a[0:1] ++ b;" */
Status qasm_alias(Reader *reader) {
    Symbol symbol = {0};
    qasm_take(reader);
    TRY(qasm_name(reader, &symbol.name));
    TRY(qasm_expect(reader, "="));
    const Symbol *first = qasm_find(reader, &reader->next, false);
    symbol.kind = first && first->kind == SYMBOL_BITS ? SYMBOL_BITS : SYMBOL_QUBITS;
    Selection part;
    reader->operands.count = 0;
    do {
        TRY(qasm_read_selection(reader, symbol.kind, &part));
        PUSH(reader, operands, part);
    } while (qasm_accept(reader, "++"));

    symbol.selection =
        (Selection){reader->members.count, 0, reader->operands.count == 1 && part.single};
    for (int i = 0; i < reader->operands.count; i++) {
        part = reader->operands.items[i];
        TRY(qasm_spend(reader, part.count));
        for (int k = 0; k < part.count; k++) {
            int member = reader->members.items[part.first + k];
            PUSH(reader, members, member);
        }
        symbol.selection.count += part.count;
    }
    TRY(qasm_declare(reader, symbol));
    return qasm_expect(reader, ";");
}
