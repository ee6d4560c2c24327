/* The state that the parts of the OpenQASM reader share, and what each offers the others.
 *
 * It reads in one pass, and expands each statement into instructions as soon as it has read it; a
 * loop's body is read again for each turn. All work is charged to one budget and all nesting has a
 * limit, so no program takes long to refuse. */
#pragma once

#include <complex.h>
#include <stddef.h>

#include "kernels/core/region.h"
#include "kernels/ops/quantum/circuit.h"
#include "kernels/ops/quantum/qasm/lexer.h"

/* Of blocks, of brackets, and of definitions within definitions. */
enum { QASM_MAX_NESTING = 100 };

#define QASM_NUMBER_TYPES "float angle int uint bool"

#define LIST(type)           \
    struct {                 \
        type *items;         \
        int count, capacity; \
    }

typedef enum ModifierKind {
    MODIFIER_CTRL,
    MODIFIER_NEGCTRL,
    MODIFIER_INV,
    MODIFIER_POW
} ModifierKind;

typedef struct Modifier {
    ModifierKind kind;
    int controls;
    Formula exponent;
} Modifier;

/* A gate applied, by a statement or in a definition. Its parts are runs of the reader's lists. */
typedef struct Call {
    const struct Gate *gate;
    int first_modifier, modifier_count;
    int first_argument;
    int first_qubit, qubit_count; /* each a position among its Frame's qubits */
} Call;

/* What the parameters and qubits of a gate stand for, as runs of `arguments` and `qubits`. */
typedef struct Frame {
    int first_argument;
    int first_qubit, qubit_count;
} Frame;

typedef struct Reader Reader;

typedef struct Gate {
    int parameter_count;
    int qubit_count; /* -1 for any number */
    Status (*emit)(Reader *reader, const struct Gate *gate, const Frame *frame); /* a primitive */
    InstructionKind rotation;
    double complex matrix[4];
    int first_call, call_count; /* else its body */
    int nesting;
    double size; /* how many calls it expands into */
    bool opaque;
    bool resets;            /* so it has no inverse, power or control */
    bool ignores_arguments; /* its body reads none of them */
} Gate;

typedef enum SymbolKind {
    SYMBOL_GATE, /* gates have names of their own: a register may be called x */
    SYMBOL_QUBITS,
    SYMBOL_BITS,
    SYMBOL_INPUTS, /* an array of them */
    SYMBOL_VALUE,
    SYMBOL_WIRE, /* a qubit of the gate being defined */
} SymbolKind;

/* Qubits, bits or inputs: a run of the reader's `members`. */
typedef struct Selection {
    int first, count;
    bool single; /* one, and not a register of one */
} Selection;

typedef struct NumberType {
    bool is_bool, is_whole;
    int bits; /* at which it wraps round; 0 if it does not */
} NumberType;

typedef struct Symbol {
    Lexeme name;
    SymbolKind kind;
    const Gate *gate;
    Selection selection;
    Formula value; /* empty while a variable has none */
    NumberType type;
    bool is_variable;
    int width;   /* of the value in bits, or 0 */
    int checked; /* no instruction before this one has changed the value's bits */
    int wire;
    int next; /* in its bucket, counted from 1 */
} Symbol;

struct Reader {
    Error *error;
    Lexer lexer;
    Lexeme next;      /* the one that is to be read */
    Lexeme statement; /* where the one being expanded starts */
    Lexeme called;    /* the name of the gate in the latest call */
    int version;
    int nesting;
    int64_t budget;

    LIST(Symbol) symbols;
    int *buckets;
    size_t bucket_count;
    uint64_t hash_seed;
    int scope;            /* the first symbol of the innermost */
    const Gate *defining; /* the one whose body is being read */
    bool has_hardware_qubits;

    /* Stacks: what a statement pushes is dropped after it, unless it declares something. In these
     * tokens the input -1 - i is parameter i of the gate being defined. */
    LIST(Token) work;
    LIST(Formula) arguments;
    LIST(Modifier) modifiers;
    LIST(Call) calls;
    LIST(int) qubits;
    LIST(int) members;
    LIST(Selection) operands;
    LIST(Control) controlled_by;
    int condition; /* the innermost `if`'s flag, counted from 0; -1 outside them */
    uint8_t seen[CIRCUIT_MAX_QUBITS / 8];
    Region gates;

    Circuit circuit; /* its counts of qubits, bits, flags and inputs */
    LIST(Instruction) instructions;
    LIST(Control) controls;
    LIST(Token) tokens;
};

/* reader.c */

void qasm_complain(Reader *reader, const Lexeme *where, Status status, const char *format, ...)
    PRINTF_LIKE(4, 5);

#define QASM_INVALID(reader, where, ...) \
    (qasm_complain(reader, where, STATUS_INVALID_ARGUMENT, __VA_ARGS__), STATUS_INVALID_ARGUMENT)
#define QASM_UNSUPPORTED(reader, where, ...) \
    (qasm_complain(reader, where, STATUS_UNSUPPORTED, __VA_ARGS__), STATUS_UNSUPPORTED)
#define QASM_EXPECTED(reader, what) (qasm_complain_of_next(reader, what), STATUS_INVALID_ARGUMENT)
void qasm_complain_of_next(Reader *reader, const char *expected);

/* The arguments of "%.*s". */
#define QUOTED(lexeme) ((lexeme)->length < 100 ? (lexeme)->length : 100), (lexeme)->text

Status qasm_spend(Reader *reader, double steps);

/* Refuses at once what could not be paid for later. */
Status qasm_afford(Reader *reader, double steps);

/* Goes one level deeper; the caller takes 1 from reader->nesting when it is back. */
Status qasm_descend(Reader *reader);

Status qasm_grow(Reader *reader, void **items, int *capacity, size_t size);

/* The item must not be read from the same list, which may move. */
#define PUSH(reader, list, ...)                                                             \
    do {                                                                                    \
        if ((reader)->list.count == (reader)->list.capacity)                                \
            TRY(qasm_grow(reader, (void **)&(reader)->list.items, &(reader)->list.capacity, \
                          sizeof *(reader)->list.items));                                   \
        (reader)->list.items[(reader)->list.count++] = __VA_ARGS__;                         \
    } while (0)

Lexeme qasm_take(Reader *reader);
bool qasm_accept(Reader *reader, const char *text);
Status qasm_expect(Reader *reader, const char *text);
Status qasm_name(Reader *reader, Lexeme *name);

/* symbols.c */

/* NULL when there is none. It lasts until the next declaration. */
const Symbol *qasm_find(const Reader *reader, const Lexeme *name, bool gate);
Status qasm_declare(Reader *reader, Symbol symbol);

/* Returns what qasm_close_scope needs. */
int qasm_open_scope(Reader *reader);
void qasm_close_scope(Reader *reader, int outer);

/* algebra.c: formulas on the `work` stack, whose constants fold as they are pushed. */

Status qasm_push_number(Reader *reader, double number);
Status qasm_push_operator(Reader *reader, TokenKind kind);

/* Pushes a copy, with the frame's arguments for the parameters; the frame may be NULL. */
Status qasm_push_formula(Reader *reader, Formula formula, const Frame *frame);

/* Rounds what has been pushed from `first` on towards zero. */
Status qasm_push_truncation(Reader *reader, int first);

/* All that has been pushed from `first` on. */
Formula qasm_formula_from(const Reader *reader, int first);
bool qasm_is_constant(const Reader *reader, Formula formula, double *value);

/* Copies a formula into the circuit. */
Status qasm_keep_formula(Reader *reader, Formula formula, Formula *kept);

/* Pushes a copy of one that is in the circuit. */
Status qasm_push_kept(Reader *reader, Formula kept);

/* expression.c */

Status qasm_read_angle(Reader *reader, Formula *formula);
Status qasm_read_test(Reader *reader, Formula *formula);
Status qasm_read_integer(Reader *reader, int *value);

/* Pushes an expression of bits or inputs, and gives its width in bits, or 0. */
Status qasm_read_any(Reader *reader, int *width);

/* operands.c */

typedef struct Range {
    int first, step;
    int64_t count;
} Range;

/* "a:b" or "a:step:b", whose ends both count. With a `size`, a negative end counts back from it and
 * either may be left out, and a lone "a" sets `single`; else pass 0 and NULL. */
Status qasm_read_range(Reader *reader, int size, Range *range, bool *single);

/* A register of that kind, or a part of one. */
Status qasm_read_selection(Reader *reader, SymbolKind kind, Selection *selection);

/* calls.c, definitions.c, declarations.c and statements.c */

/* Reads as far as the qubits. */
Status qasm_read_call(Reader *reader, Call *call);

/* Checks that the call has as many qubits as it needs, and that those from `first` on differ. */
Status qasm_check_qubits(Reader *reader, const Call *call, int first);
Status qasm_gate_statement(Reader *reader);
Status qasm_definition(Reader *reader);

/* "[n]", if it is there; else *size is -1. */
Status qasm_read_size(Reader *reader, int *size);
Status qasm_declaration(Reader *reader);
Status qasm_alias(Reader *reader);

/* From the word "measure" on. `bits` may be NULL. */
Status qasm_measurement(Reader *reader, const Selection *bits);
Status qasm_statement(Reader *reader);

/* variables.c */

Status qasm_read_number_type(Reader *reader, NumberType *type);
Status qasm_variable(Reader *reader, bool is_constant);

/* For these two, the next lexeme names a SYMBOL_VALUE. */
Status qasm_assign(Reader *reader);
Status qasm_push_variable(Reader *reader);

/* blocks.c */

Status qasm_block(Reader *reader);
Status qasm_if(Reader *reader);
Status qasm_switch(Reader *reader);
Status qasm_for(Reader *reader);

/* library.c */

Status qasm_declare_primitives(Reader *reader);
extern const char qasm_library[];
extern const Gate qasm_reset; /* for definitions */

/* emit.c. Gates get the controls in `controlled_by`, and everything gets the condition. */

/* exp(i angle), exactly at multiples of a quarter of pi. */
double complex qasm_turn(double angle);
Status qasm_emit(Reader *reader, Instruction instruction);
Status qasm_emit_matrix(Reader *reader, const double complex matrix[4], int target);

/* GATE_PHASE, which ignores the target, or a rotation. The angle is on the `work` stack. */
Status qasm_emit_rotation(Reader *reader, InstructionKind kind, Formula angle, int target);
Status qasm_emit_swap(Reader *reader, int first, int second);

/* expand.c and power.c. These invert, copy `count` of, or raise the instructions from `first` on.
 */

Status qasm_expand(Reader *reader, const Call *call, const Frame *frame);
Status qasm_invert(Reader *reader, int first);
Status qasm_repeat(Reader *reader, int first, int count);
Status qasm_raise(Reader *reader, int first, Formula exponent, const Frame *frame);
