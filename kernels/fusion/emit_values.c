/* The source of a kernel's arguments, addresses, loads, arithmetic and stores. */
#include <stdio.h>
#include <string.h>

#include "kernels/fusion/emitter.h"

#define TYPES_16_BIT (TYPE(FP16) | TYPE(BF16))

static PRINTF_LIKE(1, 2) Phrase phrase(const char *format, ...) {
    Phrase result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

void emit_line(Emitter *emitter, const char *format, ...) {
    emitter->depth -= format[0] == '}';
    text_printf(&emitter->body, "%*s", 4 * emitter->depth, "");
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&emitter->body, format, arguments);
    va_end(arguments);
    text_add(&emitter->body, "\n");
    emitter->depth += format[strlen(format) - 1] == '{';
}

static int add_word(Emitter *emitter, uint64_t word) {
    emitter->arguments->words[emitter->word_count] = word;
    return emitter->word_count++;
}

Phrase emit_index(Emitter *emitter, int64_t number) {
    return phrase("Index(a.words[%d])", add_word(emitter, (uint64_t)number));
}

Phrase emit_constant(Emitter *emitter, const Instruction *instruction) {
    uint64_t word = instruction->constant.natural;
    if (dtype_widened(instruction->dtype) == DTYPE_FP32)
        dtype_store(DTYPE_FP32, &word, 0, instruction->constant.real);
    return phrase("reinterpret<%s::Value>(a.words[%d])", dtype_name(instruction->dtype),
                  add_word(emitter, word));
}

Phrase emit_function(Emitter *emitter, const Instruction *instruction) {
    enum { REAL, INTEGER, QUICK };
    static const char *const forms[] = {"real", "integer", "short"};
    const Scalar *scalar = scalar_at(instruction->function);
    const char *formulas[] = {scalar->real_text, scalar->integer_text, scalar->quick_text};
    DType working = program_working_type(emitter->program, instruction);
    int form = cell_kind(working) == CELL_REAL ? REAL : INTEGER;
    if (scalar->quick_text && dtype_in(instruction->dtype, TYPES_16_BIT))
        form = QUICK;

    Phrase name = phrase("%s_%s", forms[form], scalar->name);
    if (!emitter->defined[instruction->function][form])
        text_printf(&emitter->functions,
                    "template <class T> INLINE T %s(T x, T y = 0, T z = 0) { return T(%s); }\n",
                    name.text, formulas[form]);
    emitter->defined[instruction->function][form] = true;
    return name;
}

static const char *chunk_of(const Emitter *emitter, int instruction) {
    return emitter->walk->varies[instruction] ? "c" : "0";
}

Phrase emit_reference(const Emitter *emitter, int instruction) {
    return phrase("v%d[%s][%s]", instruction, chunk_of(emitter, instruction),
                  emitter->has_lanes[instruction] ? "e" : "0");
}

const char *emit_lanes(const Emitter *emitter, int instruction) {
    return emitter->has_lanes[instruction] ? "WIDTH" : "1";
}

static const char *type_of(const Emitter *emitter, int instruction) {
    return dtype_name(emitter->program->instructions[instruction].dtype);
}

/* Strides of 0 and 1 are structure, which the compiler folds away. */
static Phrase stride_phrase(Emitter *emitter, int64_t stride) {
    return stride <= 1 ? phrase("%d", (int)stride) : emit_index(emitter, stride);
}

/* The last axes, for division by multiplying: n / size = (n + (n * multiplier >> 32)) >> shift. */
static void emit_axes(Emitter *emitter, const Space *space, const char *name) {
    if (space->shape.rank < 2)
        return;
    emit_line(emitter, "const Axis %s_axes[] = {", name);
    for (int axis = 1; axis < space->shape.rank; axis++) {
        int64_t size = space->shape.dims[axis];
        int shift = 0;
        while (((int64_t)1 << shift) < size)
            shift++;
        uint64_t excess = ((uint64_t)1 << shift) - (uint64_t)size;
        Phrase sized = emit_index(emitter, size);
        Phrase multiplier = emit_index(emitter, (int64_t)((excess << 32) / (uint64_t)size + 1));
        emit_line(emitter, "{%s, %s, %s},", sized.text, multiplier.text,
                  emit_index(emitter, shift).text);
    }
    emit_line(emitter, "};");
}

/* Whether the offset is simply the index times the last stride. */
static bool is_linear(const Space *space, int access) {
    const int64_t *strides = space->strides[access];
    for (int axis = 1; axis < space->shape.rank; axis++)
        if (strides[axis - 1] != strides[axis] * space->shape.dims[axis])
            return false;
    return true;
}

static void emit_offset(Emitter *emitter, const Space *space, const char *name, int access) {
    emit_line(emitter, "auto %s%d = [&](Index i) {", name, access);
    if (is_linear(space, access)) {
        emit_line(emitter, "return i * %s;",
                  stride_phrase(emitter, space_last_stride(space, access)).text);
    } else {
        emit_line(emitter, "const Index strides[] = {");
        for (int axis = 0; axis < space->shape.rank; axis++)
            emit_line(emitter, "%s,", stride_phrase(emitter, space->strides[access][axis]).text);
        emit_line(emitter, "};");
        emit_line(emitter, "return offset_of(i, %s_axes, strides);", name);
    }
    emit_line(emitter, "};");
}

static int64_t lane_stride(const Emitter *emitter, int access) {
    return space_last_stride(walk_dense_space(emitter->walk), access);
}

static bool is_scattered(const Emitter *emitter, int access) {
    return lane_stride(emitter, access) > 1;
}

void emit_addresses(Emitter *emitter) {
    emit_axes(emitter, &emitter->walk->rows, "rows");
    emit_axes(emitter, &emitter->walk->span, "span");
    for (int a = 0; a < emitter->program->access_count; a++) {
        emit_offset(emitter, &emitter->walk->rows, "rows", a);
        emit_offset(emitter, &emitter->walk->span, "span", a);
        emit_line(emitter, "auto *address%d = (%s::Stored *)a.addresses[%d] + rows%d(row);", a,
                  type_of(emitter, emitter->program->accesses[a].instruction), a, a);
        if (is_scattered(emitter, a))
            emit_line(emitter, "const Index gap%d = %s;", a,
                      emit_index(emitter, lane_stride(emitter, a)).text);
    }
}

static Phrase pack_type(const Emitter *emitter, int access) {
    return phrase("Pack<%s, %s>", type_of(emitter, emitter->program->accesses[access].instruction),
                  schedule_packs(emitter->schedule, access) ? "WIDTH" : "1");
}

/* Of the vector, or for a scattered access of lane `e`. */
static Phrase address_of(const Emitter *emitter, int access) {
    const char *position = space_moves(&emitter->walk->span, access) ? "i" : "0";
    if (is_scattered(emitter, access))
        return phrase("address%d + (span%d(%s) + e * gap%d)", access, access, position, access);
    return phrase("address%d + span%d(%s)", access, access, position);
}

static const char *packs_of(const Emitter *emitter, int access) {
    return is_scattered(emitter, access) ? "WIDTH" : "1";
}

void emit_declaration(Emitter *emitter, int index) {
    const Instruction *instruction = &emitter->program->instructions[index];
    const char *chunks = emitter->walk->varies[index] ? "CHUNKS" : "1";
    emit_line(emitter, "%s::Value v%d[%s][%s];", type_of(emitter, index), index, chunks,
              emit_lanes(emitter, index));
    if (instruction->kind == INSTRUCTION_LOAD)
        emit_line(emitter, "%s packs%d[%s][%s];", pack_type(emitter, instruction->access).text,
                  index, chunks, packs_of(emitter, instruction->access));
}

void emit_fetch(Emitter *emitter, int index) {
    int access = emitter->program->instructions[index].access;
    emit_line(emitter, "EACH(e, %s) packs%d[%s][e].load(%s);", packs_of(emitter, access), index,
              chunk_of(emitter, index), address_of(emitter, access).text);
}

/* What turns an instruction's raw result into a value of its type. */
static Phrase conversion_of(const Emitter *emitter, int index) {
    const Instruction *instruction = &emitter->program->instructions[index];
    if (dtype_in(instruction->dtype, TYPES_16_BIT) && !emitter->is_read[index])
        return phrase("sticky"); /* its store rounds it, two at a time */
    bool saturates = instruction->saturate && dtype_in(instruction->dtype, TYPES_FP8);
    return phrase("%s::%s", type_of(emitter, index), saturates ? "saturate" : "cast");
}

static void emit_apply(Emitter *emitter, int index) {
    const Instruction *instruction = &emitter->program->instructions[index];
    const char *lanes = emit_lanes(emitter, index);
    Phrase operands[SCALAR_MAX_OPERANDS] = {0};
    for (int k = 0; k < instruction->operand_count; k++)
        operands[k] = emit_reference(emitter, instruction->operands[k]);
    if (instruction_can_fault(instruction))
        emit_line(emitter, "EACH(e, %s) if (%s == 0) raise_fault(a.fault, a.step, %s);", lanes,
                  operands[1].text, operands[0].text);
    emit_line(emitter, "EACH(e, %s) %s = %s(%s(%s%s%s%s%s));", lanes,
              emit_reference(emitter, index).text, conversion_of(emitter, index).text,
              emit_function(emitter, instruction).text, operands[0].text,
              instruction->operand_count > 1 ? ", " : "", operands[1].text,
              instruction->operand_count > 2 ? ", " : "", operands[2].text);
}

void emit_value(Emitter *emitter, int index) {
    const Instruction *instruction = &emitter->program->instructions[index];
    Phrase target = emit_reference(emitter, index);
    if (instruction->kind == INSTRUCTION_CONSTANT)
        emit_line(emitter, "%s = %s;", target.text, emit_constant(emitter, instruction).text);
    else if (instruction->kind == INSTRUCTION_LOAD)
        emit_line(emitter, "EACH(e, %s) %s = packs%d[%s]%s;", emit_lanes(emitter, index),
                  target.text, index, chunk_of(emitter, index),
                  is_scattered(emitter, instruction->access) ? "[e].get(0)" : "[0].get(e)");
    else
        emit_apply(emitter, index);
}

void emit_store(Emitter *emitter, int access) {
    int index = emitter->program->accesses[access].instruction;
    const char *lanes = lane_stride(emitter, access) != 0 ? "WIDTH" : "1";
    emit_line(emitter, "if (live) {");
    emit_line(emitter, "%s::Value lanes[%s];", type_of(emitter, index), lanes);
    emit_line(emitter, "EACH(e, %s) lanes[e] = %s;", lanes, emit_reference(emitter, index).text);
    emit_line(emitter, "EACH(e, %s) %s::store(%s, lanes + e);", packs_of(emitter, access),
              pack_type(emitter, access).text, address_of(emitter, access).text);
    emit_line(emitter, "}");
}
