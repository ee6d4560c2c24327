/* Writes a group's terms as a Program. */
#include <string.h>

#include "kernels/ops/fused/fused.h"
#include "scheduler/passes/fuse_group.h"

typedef struct Writer {
    const Terms *terms;
    FusedNode *fused;
    int written[TERMS_MAX]; /* by term: its instruction, or -1 */
} Writer;

static bool is_operand(const AttributeSpec *spec) {
    return spec->kind == ATTRIBUTE_REAL;
}

int fuse_instruction_bound(const Term *term) {
    if (term->role != ROLE_ELEMENTWISE)
        return 1;
    const Op *op = term->value->producer->op;
    int count = 1 + (term->operand_count == SCALAR_MAX_OPERANDS); /* Where casts its condition */
    for (int i = 0; i < op_attribute_count(op); i++)
        count += is_operand(&op->attributes[i]);
    return count;
}

static uint8_t append(Writer *writer, Instruction instruction) {
    Program *program = &writer->fused->program;
    program->instructions[program->instruction_count] = instruction;
    return (uint8_t)program->instruction_count++;
}

static uint8_t append_constant(Writer *writer, DType dtype, Cell constant) {
    return append(writer, (Instruction){INSTRUCTION_CONSTANT, dtype, .constant = constant});
}

static void append_access(Writer *writer, const Term *term, int port, int instruction) {
    Program *program = &writer->fused->program;
    Access *access = &program->accesses[program->access_count++];
    access->port = port;
    access->instruction = instruction;
    memcpy(access->strides, term->strides, sizeof access->strides);
}

static int write_outside(Writer *writer, const Term *term) {
    const Value *value = term->value;
    if (term_is_constant(term)) {
        Cell constant;
        cells_load(&constant, 1, value->dtype, value->constant, 0, 0);
        return append_constant(writer, value->dtype, constant);
    }
    FusedNode *fused = writer->fused;
    uint8_t access = (uint8_t)fused->program.load_count++;
    int load = append(writer, (Instruction){INSTRUCTION_LOAD, value->dtype, .access = access});
    append_access(writer, term, fused->input_count, load);
    fused->inputs[fused->input_count++] = value;
    return load;
}

static int write_elementwise(Writer *writer, const Term *term, const uint8_t *operands) {
    const Node *node = term->value->producer;
    Instruction apply = {INSTRUCTION_APPLY, term->value->dtype, scalar_named(node->op->name),
                         .operand_count = (uint8_t)term->operand_count};
    memcpy(apply.operands, operands, sizeof apply.operands);
    if (apply.function == SCALAR_Cast)
        apply.saturate = node_int(node, "saturate") != 0;
    if (apply.function == SCALAR_Where)
        apply.operands[0] =
            append(writer, (Instruction){INSTRUCTION_APPLY, apply.dtype, SCALAR_Cast,
                                         .operand_count = 1, .operands = {operands[0]}});
    for (int i = 0; i < op_attribute_count(node->op); i++) {
        if (!is_operand(&node->op->attributes[i]))
            continue;
        DType dtype = dtype_widened(apply.dtype);
        Cell number = {.real = dtype_round(dtype, node->attributes[i].real)};
        apply.operands[apply.operand_count++] = append_constant(writer, dtype, number);
    }
    return append(writer, apply);
}

static int write_reduction(Writer *writer, const Term *term, uint8_t operand) {
    const Node *node = term->value->producer;
    Instruction reduce = reduce_instruction(node);
    bool single = shape_count(&node->inputs[0]->shape) == shape_count(&term->value->shape);
    if (term->operand_count == 0 || (single && reduce.kind == INSTRUCTION_LOCATE))
        return append_constant(writer, reduce.dtype, reduce.constant);
    if (single)
        return operand;
    reduce.operand_count = 1;
    reduce.operands[0] = operand;
    return append(writer, reduce);
}

/* Recurses at most once for each term. */
static int write_term(Writer *writer, int index) {
    if (writer->written[index] >= 0)
        return writer->written[index];
    const Term *term = &writer->terms->list[index];
    uint8_t operands[SCALAR_MAX_OPERANDS] = {0};
    for (int i = 0; i < term->operand_count; i++)
        operands[i] = (uint8_t)write_term(writer, term->operands[i]);

    int instruction = operands[0];
    if (term->role == ROLE_OTHER)
        instruction = write_outside(writer, term);
    else if (term->role == ROLE_ELEMENTWISE)
        instruction = write_elementwise(writer, term, operands);
    else if (term->role == ROLE_REDUCE)
        instruction = write_reduction(writer, term, operands[0]);
    return writer->written[index] = instruction;
}

void fuse_write_program(const Terms *terms, FusedNode *fused) {
    Writer writer = {.terms = terms, .fused = fused};
    memset(writer.written, -1, sizeof writer.written);
    fused->program.domain = terms->domain;
    memcpy(fused->program.reduced, terms->reduced, sizeof terms->reduced);

    bool runs = shape_count(&terms->list[0].value->shape) > 0;
    for (int t = 0; runs && t < terms->count; t++)
        if (terms->list[t].stored)
            write_term(&writer, t);
    for (int t = 0; t < terms->count; t++) {
        const Term *term = &terms->list[t];
        if (term->role != ROLE_OTHER)
            fused->members[fused->member_count++] = term->value->producer;
        if (runs && term->stored)
            append_access(&writer, term, fused->output_count, writer.written[t]);
        if (term->stored)
            fused->outputs[fused->output_count++] = term->value;
    }
}
