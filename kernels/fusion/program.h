/* A Program: what one generated kernel computes. It holds no pointers, and is a node's payload.
 *
 * Every instruction has a value at each point of the domain. Tensors meet the domain through
 * strides, which is how broadcasts, reshapes and transposes cost nothing. Points that differ only
 * along reduced axes form a row; a reduction has one value for its whole row. */
#pragma once

#include "kernels/core/options.h"
#include "kernels/core/shape.h"
#include "kernels/fusion/scalar.h"

enum {
    PROGRAM_MAX_INSTRUCTIONS = 96,
    PROGRAM_MAX_LOADS = 16,
    PROGRAM_MAX_STORES = 8,
    PROGRAM_MAX_ACCESSES = PROGRAM_MAX_LOADS + PROGRAM_MAX_STORES,
};

typedef enum InstructionKind {
    INSTRUCTION_CONSTANT,
    INSTRUCTION_LOAD,
    INSTRUCTION_APPLY,
    INSTRUCTION_REDUCE, /* folds a row with `function`, starting from `constant` */
    INSTRUCTION_LOCATE, /* where in its row the SCALAR_Max or SCALAR_Min is */
} InstructionKind;

/* Computes in the widened type of its operands, then converts to `dtype`. */
typedef struct Instruction {
    InstructionKind kind;
    DType dtype;
    ScalarId function;
    bool saturate; /* of a conversion to FP8 */
    bool last;     /* a LOCATE takes the last of equals */
    uint8_t operand_count;
    uint8_t operands[SCALAR_MAX_OPERANDS]; /* earlier instructions */
    uint8_t access;                        /* of a LOAD */
    Cell constant;
} Instruction;

/* A load or a store. A store covers either every point, or every row, exactly once. */
typedef struct Access {
    int port;        /* the node's input or output */
    int instruction; /* whose value is loaded or stored */
    int64_t strides[SHAPE_MAX_RANK];
} Access;

typedef struct Program {
    Shape domain; /* every size is at least 2 */
    bool reduced[SHAPE_MAX_RANK];
    int instruction_count;
    int load_count;
    int access_count; /* the loads, then the stores */
    Instruction instructions[PROGRAM_MAX_INSTRUCTIONS];
    Access accesses[PROGRAM_MAX_ACCESSES];
} Program;

static inline bool instruction_reduces(const Instruction *instruction) {
    return instruction->kind == INSTRUCTION_REDUCE || instruction->kind == INSTRUCTION_LOCATE;
}

/* The type in which an instruction that has operands computes. */
DType program_working_type(const Program *program, const Instruction *instruction);

/* Whether it is an integer division, which raises a Fault with the dividend for a divisor of 0. */
bool instruction_can_fault(const Instruction *instruction);

/* The widest arithmetic among the reductions, or among all instructions. */
Precision program_precision(const Program *program, bool reductions_only);

/* What a fold with SCALAR_Add, SCALAR_Mul, SCALAR_Max or SCALAR_Min gives for no elements. */
Cell program_identity(ScalarId function, DType dtype);
