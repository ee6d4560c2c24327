/* Facts about a Program that both back ends need. */
#include "kernels/fusion/program.h"

#include <math.h>

#include "kernels/core/util.h"

DType program_working_type(const Program *program, const Instruction *instruction) {
    return dtype_widened(program->instructions[instruction->operands[0]].dtype);
}

bool instruction_can_fault(const Instruction *instruction) {
    return instruction->function == SCALAR_Div && cell_kind(instruction->dtype) != CELL_REAL;
}

Precision program_precision(const Program *program, bool reductions_only) {
    static const struct {
        DTypeSet types;
        Precision precision;
    } widest_first[] = {
        {TYPE(FP64), PRECISION_FP64},
        {TYPE(FP32), PRECISION_FP32},
        {TYPE(INT64) | TYPE(UINT64), PRECISION_INT64},
        {TYPES_INTEGER, PRECISION_INT32},
    };
    DTypeSet used = 0;
    for (int i = 0; i < program->instruction_count; i++) {
        const Instruction *instruction = &program->instructions[i];
        bool computes = instruction->kind == INSTRUCTION_APPLY && !reductions_only &&
                        instruction->function != SCALAR_Cast;
        if (computes || instruction_reduces(instruction))
            used |= 1U << program_working_type(program, instruction);
    }
    for (int i = 0; i < COUNT_OF(widest_first); i++)
        if (used & widest_first[i].types)
            return widest_first[i].precision;
    return PRECISION_NATIVE;
}

Cell program_identity(ScalarId function, DType dtype) {
    Cell cell = {.real = function == SCALAR_Mul};
    if (function == SCALAR_Min)
        cell.real = INFINITY;
    if (function == SCALAR_Max && dtype != DTYPE_BOOL)
        cell.real = -INFINITY;
    cells_convert(&cell, 1, CELL_REAL, dtype, false);
    return cell;
}
