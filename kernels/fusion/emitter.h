/* What the two halves of the emitter share: emit.c writes a kernel's frame and passes, and
 * emit_values.c its loads, arithmetic and stores.
 *
 * In the source, instruction 7 is the array v7[chunk][lane], with one entry along an axis on which
 * it does not change; so what is the same for a whole vector or row is computed once. `c` is the
 * chunk, `e` the lane, and `i` the chunk's position in its row. */
#pragma once

#include "kernels/fusion/emit.h"

typedef struct Emitter {
    const Schedule *schedule;
    const Walk *walk;
    const Program *program;
    Text functions;
    Text body;
    int depth;
    KernelArguments *arguments;
    int word_count;
    bool has_lanes[PROGRAM_MAX_INSTRUCTIONS];
    bool is_read[PROGRAM_MAX_INSTRUCTIONS]; /* by another instruction */
    bool defined[SCALAR_END][3];            /* by form: real, integer, quick */
} Emitter;

/* A short piece of source. */
typedef struct Phrase {
    char text[64];
} Phrase;

/* Adds a line to the body, indented by the braces that open and close lines. */
void emit_line(Emitter *emitter, const char *format, ...) PRINTF_LIKE(2, 3);

/* Passes a number to the kernel, and gives the expression that reads it as an Index. */
Phrase emit_index(Emitter *emitter, int64_t number);

/* Likewise for an instruction's constant. */
Phrase emit_constant(Emitter *emitter, const Instruction *instruction);

/* Defines an instruction's scalar function if it is new, and gives its name. */
Phrase emit_function(Emitter *emitter, const Instruction *instruction);

/* An instruction's value at chunk `c` and lane `e`. */
Phrase emit_reference(const Emitter *emitter, int instruction);

/* "WIDTH" or "1". */
const char *emit_lanes(const Emitter *emitter, int instruction);

/* Declares each access's address in this thread's row, and its offset along the row. */
void emit_addresses(Emitter *emitter);

/* `index` is an instruction's. */
void emit_declaration(Emitter *emitter, int index);

/* Starts a load, whose elements emit_value then unpacks. */
void emit_fetch(Emitter *emitter, int index);
void emit_value(Emitter *emitter, int index);
void emit_store(Emitter *emitter, int access);
