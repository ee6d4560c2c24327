/* Registers and their parts: q, q[2], q[-1], q[0:2:6], q[{1, 4}], and the hardware's $3. */
#include "kernels/core/util.h"
#include "kernels/ops/quantum/qasm/reader.h"

static const char *kind_name(SymbolKind kind) {
    return kind == SYMBOL_QUBITS ? "qubits" : kind == SYMBOL_BITS ? "classical bits" : "inputs";
}

static Status place_index(Reader *reader, const Lexeme *where, int size, int *index) {
    if (size > 0 && (*index < -size || *index >= size))
        return QASM_INVALID(reader, where, "the index %d is outside a register of size %d", *index,
                            size);
    *index += *index < 0 ? size : 0;
    return STATUS_OK;
}

Status qasm_read_range(Reader *reader, int size, Range *range, bool *single) {
    Lexeme start = reader->next;
    int parts[3] = {0}, count = 0;
    bool given[3] = {false};
    do {
        given[count] = size == 0 || !lexeme_among(&reader->next, ": ]");
        if (given[count])
            TRY(qasm_read_integer(reader, &parts[count]));
    } while (++count < 3 && qasm_accept(reader, ":"));
    if (count == 1 && (!single || !given[0]))
        return QASM_EXPECTED(reader, single ? "an index" : "\":\"");

    int step = count == 3 && given[1] ? parts[1] : 1;
    if (step == 0)
        return QASM_INVALID(reader, &start, "a range's step may not be 0");
    int first = given[0] ? parts[0] : step > 0 ? 0 : -1;
    int last = given[count - 1] ? parts[count - 1] : step > 0 ? -1 : 0;
    TRY(place_index(reader, &start, size, &first));
    TRY(place_index(reader, &start, size, &last));
    int64_t span = (int64_t)last - first;
    *range = (Range){first, step, span != 0 && (span < 0) != (step < 0) ? 0 : span / step + 1};
    if (single)
        *single = count == 1;
    return STATUS_OK;
}

static Status push_member(Reader *reader, const Selection *whole, int index) {
    int member = reader->members.items[whole->first + index];
    PUSH(reader, members, member);
    return qasm_spend(reader, 1);
}

static Status read_set(Reader *reader, const Selection *whole) {
    do {
        Lexeme where = reader->next;
        int index, kept = reader->members.count;
        TRY(qasm_read_integer(reader, &index));
        reader->members.count = kept;
        TRY(place_index(reader, &where, whole->count, &index));
        TRY(push_member(reader, whole, index));
    } while (qasm_accept(reader, ","));
    return qasm_expect(reader, "}");
}

static Status read_part(Reader *reader, Selection *selection) {
    Selection whole = *selection;
    *selection = (Selection){reader->members.count};
    Lexeme start = reader->next;
    if (qasm_accept(reader, "{")) {
        TRY(read_set(reader, &whole));
    } else {
        Range range;
        TRY(qasm_read_range(reader, whole.count, &range, &selection->single));
        if (range.count == 0)
            return QASM_INVALID(reader, &start, "the range is empty");
        selection->first = reader->members.count;
        for (int i = 0; i < range.count; i++)
            TRY(push_member(reader, &whole, range.first + i * range.step));
    }
    selection->count = reader->members.count - selection->first;
    return qasm_expect(reader, "]");
}

/* A transpiled circuit declares no qubits: it has as many as its highest number needs. */
static Status read_hardware_qubit(Reader *reader, Selection *selection) {
    Lexeme sign = qasm_take(reader);
    double number = reader->next.number;
    if (reader->next.kind != LEXEME_NUMBER || number != floor(number))
        return QASM_EXPECTED(reader, "the number of a qubit");
    if (number >= CIRCUIT_MAX_QUBITS)
        return QASM_INVALID(reader, &sign, "a circuit may have at most %d qubits",
                            CIRCUIT_MAX_QUBITS);
    if (reader->circuit.qubit_count > 0 && !reader->has_hardware_qubits)
        return QASM_INVALID(reader, &sign, "a program that declares qubits may not also use $");
    qasm_take(reader);
    reader->has_hardware_qubits = true;
    reader->circuit.qubit_count = (int)max_i64(reader->circuit.qubit_count, (int)number + 1);
    *selection = (Selection){reader->members.count, 1, true};
    PUSH(reader, members, (int)number);
    return STATUS_OK;
}

Status qasm_read_selection(Reader *reader, SymbolKind kind, Selection *selection) {
    if (kind == SYMBOL_QUBITS && lexeme_is(&reader->next, "$"))
        return read_hardware_qubit(reader, selection);
    if (reader->next.kind != LEXEME_NAME)
        return QASM_EXPECTED(reader, kind_name(kind));
    Lexeme name = qasm_take(reader);
    const Symbol *symbol = qasm_find(reader, &name, false);
    if (!symbol)
        return QASM_INVALID(reader, &name, "\"%.*s\" is not declared", QUOTED(&name));
    if (symbol->kind != kind)
        return QASM_INVALID(reader, &name, "\"%.*s\" does not stand for %s", QUOTED(&name),
                            kind_name(kind));
    *selection = symbol->selection;
    if (!qasm_accept(reader, "["))
        return STATUS_OK;
    if (selection->count == 0)
        return QASM_INVALID(reader, &name, "\"%.*s\" is empty", QUOTED(&name));
    return read_part(reader, selection);
}
