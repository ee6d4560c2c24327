/* Tells statements apart by their first word, and reads the simple ones. */
#include "kernels/core/util.h"
#include "kernels/ops/quantum/qasm/reader.h"

/* The standard gates are always there, and no file is ever read. */
static Status read_include(Reader *reader) {
    qasm_take(reader);
    if (reader->next.kind != LEXEME_STRING)
        return QASM_EXPECTED(reader, "a file's name in quotes");
    Lexeme file = qasm_take(reader);
    file.text++;
    file.length -= 2;
    if (!lexeme_among(&file, "qelib1.inc stdgates.inc"))
        return QASM_UNSUPPORTED(reader, &file,
                                "cannot include \"%.*s\": only qelib1.inc and stdgates.inc are "
                                "known, so put its definitions in the program",
                                QUOTED(&file));
    return qasm_expect(reader, ";");
}

static Status emit_each(Reader *reader, InstructionKind kind, const Selection *qubits,
                        const Selection *bits) {
    const int *members = reader->members.items;
    for (int i = 0; i < qubits->count; i++)
        TRY(qasm_emit(reader, (Instruction){kind, members[qubits->first + i],
                                            bits ? members[bits->first + i] : -1}));
    return qasm_expect(reader, ";");
}

Status qasm_measurement(Reader *reader, const Selection *bits) {
    Lexeme word = reader->next;
    if (!qasm_accept(reader, "measure"))
        return QASM_UNSUPPORTED(reader, &word, "only a measurement can be assigned to bits");
    Selection qubits, after_arrow;
    TRY(qasm_read_selection(reader, SYMBOL_QUBITS, &qubits));
    if (!bits && qasm_accept(reader, "->")) {
        TRY(qasm_read_selection(reader, SYMBOL_BITS, &after_arrow));
        bits = &after_arrow;
    }
    if (bits && bits->count != qubits.count)
        return QASM_INVALID(reader, &word, "%d qubits cannot be measured into %d bits",
                            qubits.count, bits->count);
    return emit_each(reader, INSTRUCTION_MEASURE, &qubits, bits);
}

static Status read_measure(Reader *reader) {
    return qasm_measurement(reader, NULL);
}

static Status read_assignment(Reader *reader) {
    Selection bits;
    TRY(qasm_read_selection(reader, SYMBOL_BITS, &bits));
    TRY(qasm_expect(reader, "="));
    return qasm_measurement(reader, &bits);
}

static Status read_reset(Reader *reader) {
    Selection qubits;
    qasm_take(reader);
    TRY(qasm_read_selection(reader, SYMBOL_QUBITS, &qubits));
    return emit_each(reader, INSTRUCTION_RESET, &qubits, NULL);
}

static Status skip_duration(Reader *reader) {
    if (!qasm_accept(reader, "["))
        return STATUS_OK;
    while (reader->next.kind != LEXEME_END && !lexeme_among(&reader->next, "] ;"))
        qasm_take(reader);
    return qasm_expect(reader, "]");
}

/* Barriers and delays change nothing, but their qubits must exist. */
static Status read_pause(Reader *reader) {
    qasm_take(reader);
    TRY(skip_duration(reader));
    while (!lexeme_is(&reader->next, ";")) {
        Selection qubits;
        TRY(qasm_read_selection(reader, SYMBOL_QUBITS, &qubits));
        if (!qasm_accept(reader, ","))
            break;
    }
    return qasm_expect(reader, ";");
}

static Status read_box(Reader *reader) {
    qasm_take(reader);
    TRY(skip_duration(reader));
    return lexeme_is(&reader->next, "{") ? qasm_block(reader) : QASM_EXPECTED(reader, "\"{\"");
}

/* Only delays and boxes can use a declared time, and they do not read it. */
static Status skip_timing(Reader *reader) {
    qasm_take(reader);
    TRY(qasm_name(reader, &(Lexeme){0}));
    if (qasm_accept(reader, "="))
        while (reader->next.kind != LEXEME_END && !lexeme_is(&reader->next, ";"))
            qasm_take(reader);
    return qasm_expect(reader, ";");
}

/* A pragma or an annotation. */
static Status skip_line(Reader *reader) {
    const char *from = reader->lexer.at;
    lexer_skip_line(&reader->lexer);
    TRY(qasm_spend(reader, (double)(reader->lexer.at - from)));
    qasm_take(reader);
    return STATUS_OK;
}

static Status read_hash(Reader *reader) {
    qasm_take(reader);
    return lexeme_is(&reader->next, "pragma") ? skip_line(reader)
                                              : QASM_EXPECTED(reader, "\"pragma\"");
}

static Status refuse(Reader *reader) {
    return QASM_UNSUPPORTED(reader, &reader->next, "OpenQASM's \"%.*s\" is not supported",
                            QUOTED(&reader->next));
}

typedef struct Form {
    const char *words;
    Status (*read)(Reader *reader);
    bool declares; /* so what it pushes stays */
    bool global;   /* it may not be in a block */
} Form;

static const Form forms[] = {
    {"measure", read_measure},
    {"reset", read_reset},
    {"barrier delay", read_pause},
    {"if", qasm_if},
    {"switch", qasm_switch},
    {"for", qasm_for},
    {"{", qasm_block},
    {"box", read_box},
    {"duration stretch", skip_timing},
    {"gate opaque", qasm_definition, .declares = true, .global = true},
    {"qreg creg qubit bit input output", qasm_declaration, .declares = true, .global = true},
    {"const float angle int uint bool", qasm_declaration, .declares = true},
    {"let", qasm_alias, .declares = true},
    {"include", read_include, .global = true},
    {"pragma @", skip_line},
    {"#", read_hash},
    {"while def defcal defcalgrammar cal extern break continue return end array complex", refuse},
};

static Status refuse_assignment(Reader *reader) {
    return QASM_UNSUPPORTED(
        reader, &reader->next,
        "a statement cannot start with \"%.*s\": only bits and variables can be assigned to",
        QUOTED(&reader->next));
}

static Status refuse_start(Reader *reader) {
    if (lexeme_is(&reader->next, "OPENQASM"))
        return QASM_INVALID(reader, &reader->next, "the version must be the first statement");
    return QASM_EXPECTED(reader, "a statement");
}

/* A register may share a gate's name, as in "x = measure q;". */
static bool at_assignment(const Reader *reader) {
    Lexer ahead = reader->lexer;
    Lexeme second = lexer_next(&ahead);
    return lexeme_among(&second, "= [");
}

static Form choose_form(const Reader *reader) {
    const Symbol *variable = qasm_find(reader, &reader->next, false);
    bool gate = qasm_find(reader, &reader->next, true);
    if (variable && (!gate || at_assignment(reader))) {
        if (variable->is_variable)
            return (Form){.read = qasm_assign, .declares = true};
        return (Form){.read = variable->kind == SYMBOL_BITS ? read_assignment : refuse_assignment};
    }
    for (int i = 0; !gate && i < COUNT_OF(forms); i++)
        if (lexeme_among(&reader->next, forms[i].words))
            return forms[i];
    bool named = reader->next.kind == LEXEME_NAME && !lexeme_is(&reader->next, "OPENQASM");
    return (Form){.read = named ? qasm_gate_statement : refuse_start};
}

Status qasm_statement(Reader *reader) {
    reader->statement = reader->next;
    Form form = choose_form(reader);
    if (form.global && reader->nesting > 0)
        return QASM_UNSUPPORTED(reader, &reader->next, "\"%.*s\" may not be inside a block",
                                QUOTED(&reader->next));
    int work = reader->work.count, members = reader->members.count;
    TRY(qasm_spend(reader, 1));
    TRY(form.read(reader));
    if (!form.declares) {
        reader->work.count = work;
        reader->members.count = members;
    }
    return STATUS_OK;
}
