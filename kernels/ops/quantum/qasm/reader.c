/* circuit_read, and the steps that every part of the reader takes. */
#include "kernels/ops/quantum/qasm/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

#define FIELD "attributes.qasm"

enum {
    MAX_TEXT_BYTES = 1 << 28,
    MAX_LIST_ITEMS = 1 << 23,
    /* A step is a byte read, a call expanded, or a token or control copied. */
    STEPS_FOR_A_BYTE = 16,
};

void qasm_complain(Reader *reader, const Lexeme *where, Status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_vformat(reader->error, status, format, arguments);
    va_end(arguments);
    error_prefix(reader->error, "line %d, column %d: ", where->line, where->column);
    error_locate(reader->error, FIELD);
}

void qasm_complain_of_next(Reader *reader, const char *expected) {
    const Lexeme *next = &reader->next;
    const Status status = STATUS_INVALID_ARGUMENT;
    if (next->kind == LEXEME_END)
        qasm_complain(reader, next, status, "expected %s, but the program ends", expected);
    else if (next->kind == LEXEME_UNCLOSED)
        qasm_complain(reader, next, status, "this %.*s is never closed", QUOTED(next));
    else
        qasm_complain(reader, next, status, "expected %s, but found \"%.*s\"", expected,
                      QUOTED(next));
}

static Status refuse_size(Reader *reader) {
    return QASM_INVALID(reader, &reader->statement,
                        "the program expands into too much; the limit is about %d gates",
                        CIRCUIT_MAX_INSTRUCTIONS);
}

Status qasm_afford(Reader *reader, double steps) {
    return steps > (double)reader->budget ? refuse_size(reader) : STATUS_OK;
}

Status qasm_spend(Reader *reader, double steps) {
    TRY(qasm_afford(reader, steps));
    reader->budget -= (int64_t)steps;
    return STATUS_OK;
}

Status qasm_descend(Reader *reader) {
    if (++reader->nesting > QASM_MAX_NESTING)
        return QASM_INVALID(reader, &reader->next, "blocks and brackets nest more than %d deep",
                            QASM_MAX_NESTING);
    return STATUS_OK;
}

Status qasm_grow(Reader *reader, void **items, int *capacity, size_t size) {
    bool instructions = capacity == &reader->instructions.capacity;
    if (*capacity >= (instructions ? CIRCUIT_MAX_INSTRUCTIONS : MAX_LIST_ITEMS))
        return refuse_size(reader);
    int larger = *capacity ? 2 * *capacity : 64;
    void *moved = realloc(*items, (size_t)larger * size);
    if (!moved)
        return FAIL_NO_MEMORY(reader->error);
    *items = moved;
    *capacity = larger;
    return STATUS_OK;
}

Lexeme qasm_take(Reader *reader) {
    Lexeme taken = reader->next;
    const char *from = reader->lexer.at;
    reader->next = lexer_next(&reader->lexer);
    reader->budget -= reader->lexer.at - from;
    return taken;
}

bool qasm_accept(Reader *reader, const char *text) {
    if (!lexeme_is(&reader->next, text))
        return false;
    qasm_take(reader);
    return true;
}

Status qasm_expect(Reader *reader, const char *text) {
    if (qasm_accept(reader, text))
        return STATUS_OK;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "\"%s\"", text);
    return QASM_EXPECTED(reader, quoted);
}

Status qasm_name(Reader *reader, Lexeme *name) {
    if (reader->next.kind != LEXEME_NAME)
        return QASM_EXPECTED(reader, "a name");
    *name = qasm_take(reader);
    return STATUS_OK;
}

static Status read_version(Reader *reader) {
    reader->version = 3; /* the only one that may leave it out */
    if (!qasm_accept(reader, "OPENQASM"))
        return STATUS_OK;
    if (reader->next.kind != LEXEME_NUMBER)
        return QASM_EXPECTED(reader, "a version, like 3.0");
    Lexeme version = qasm_take(reader);
    if (version.number < 2 || version.number >= 4)
        return QASM_UNSUPPORTED(reader, &version, "OpenQASM %.*s is not read; 2 and 3 are",
                                QUOTED(&version));
    reader->version = (int)version.number;
    return qasm_expect(reader, ";");
}

static Status read_text(Reader *reader, const char *text) {
    reader->lexer = lexer_start(text);
    qasm_take(reader);
    TRY(read_version(reader));
    while (reader->next.kind != LEXEME_END)
        TRY(qasm_statement(reader));
    return STATUS_OK;
}

/* Flags follow the program's own bits, whose count is known only at its end. */
static void number_flags(Circuit *circuit) {
    for (int i = 0; i < circuit->instruction_count; i++) {
        Instruction *instruction = &circuit->instructions[i];
        if (instruction->condition >= 0)
            instruction->condition += circuit->bit_count;
        if (instruction->kind == INSTRUCTION_TEST)
            instruction->other += circuit->bit_count;
    }
    for (int i = 0; i < circuit->token_count; i++) {
        Token *token = &circuit->tokens[i];
        if (token->kind == TOKEN_BITS && token->index < 0)
            token->index = circuit->bit_count - 1 - token->index;
    }
}

static Status read_program(Reader *reader, const char *text, size_t length) {
    reader->bucket_count = 256 + length / 64;
    reader->buckets = calloc(reader->bucket_count, sizeof *reader->buckets);
    if (!reader->buckets)
        return FAIL_NO_MEMORY(reader->error);
    reader->hash_seed = (uint64_t)clock_ns();
    reader->budget = CIRCUIT_MAX_EXTRA_STEPS + STEPS_FOR_A_BYTE * (int64_t)length;
    reader->condition = -1;

    TRY(qasm_declare_primitives(reader));
    TRY(read_text(reader, qasm_library));
    qasm_open_scope(reader); /* so the program's own gates may take the library's names */
    int64_t paid_down_to = reader->budget - STEPS_FOR_A_BYTE * (int64_t)length;
    TRY(read_text(reader, text));
    reader->circuit.extra_steps = (int)max_i64(paid_down_to - reader->budget, 0);
    return STATUS_OK;
}

static void reader_destroy(Reader *reader) {
    free(reader->symbols.items);
    free(reader->buckets);
    free(reader->work.items);
    free(reader->arguments.items);
    free(reader->modifiers.items);
    free(reader->calls.items);
    free(reader->qubits.items);
    free(reader->members.items);
    free(reader->operands.items);
    free(reader->controlled_by.items);
    region_destroy(&reader->gates);
}

Status circuit_read(const char *text, Circuit *circuit, Error *error) {
    *circuit = (Circuit){0};
    size_t length = strlen(text);
    if (length > MAX_TEXT_BYTES)
        return INVALID(error, FIELD, "the program has %zu bytes; the limit is %d", length,
                       MAX_TEXT_BYTES);
    Reader reader = {.error = error};
    Status status = read_program(&reader, text, length);
    reader_destroy(&reader);

    *circuit = reader.circuit;
    circuit->instructions = reader.instructions.items;
    circuit->instruction_count = reader.instructions.count;
    circuit->controls = reader.controls.items;
    circuit->control_count = reader.controls.count;
    circuit->tokens = reader.tokens.items;
    circuit->token_count = reader.tokens.count;
    if (status == STATUS_OK)
        number_flags(circuit);
    else
        circuit_destroy(circuit);
    return status;
}

void circuit_destroy(Circuit *circuit) {
    free(circuit->instructions);
    free(circuit->controls);
    free(circuit->tokens);
    *circuit = (Circuit){0};
}
