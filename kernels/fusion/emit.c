/* The source of a kernel's frame: which row and points a thread has, its passes over them, and the
 * reductions between those. */
#include "kernels/fusion/emitter.h"

__asm__(".pushsection .rodata\n"
        "emit_prelude: .incbin \"kernels/fusion/prelude.cuh\"\n"
        ".byte 0\n"
        ".popsection");
extern const char emit_prelude[] __attribute__((visibility("hidden")));

static bool by_columns(const Emitter *emitter) {
    return emitter->walk->kind == WALK_COLUMNS;
}

static void classify(Emitter *emitter) {
    const Space *dense = walk_dense_space(emitter->walk);
    for (int i = 0; i < emitter->program->instruction_count; i++) {
        const Instruction *instruction = &emitter->program->instructions[i];
        if (instruction->kind == INSTRUCTION_LOAD)
            emitter->has_lanes[i] = space_last_stride(dense, instruction->access) != 0;
        for (int k = 0; k < instruction->operand_count; k++) {
            emitter->has_lanes[i] |= emitter->has_lanes[instruction->operands[k]];
            emitter->is_read[instruction->operands[k]] = true;
        }
        if (instruction_reduces(instruction))
            emitter->has_lanes[i] = by_columns(emitter);
    }
}

/* Declares the thread's `row`, and that it is `member` of a `team` that covers the positions from
 * `first` to `end`. Threads past the last row repeat it, so that all reach every barrier, but are
 * not `live` and store nothing. */
static void emit_place(Emitter *emitter) {
    const Schedule *schedule = emitter->schedule;
    Phrase length = emit_index(emitter, emitter->walk->span.count);
    if (emitter->walk->kind == WALK_POINTWISE) {
        Phrase share =
            emit_index(emitter, SCHEDULE_BLOCK * schedule->used_chunks * schedule->width);
        emit_line(emitter, "const Index row = 0, member = threadIdx.x, team = %d;", SCHEDULE_BLOCK);
        emit_line(emitter, "const Index first = blockIdx.x * %s;", share.text);
        emit_line(emitter, "const Index end = min(first + %s, %s);", share.text, length.text);
        emit_line(emitter, "const bool live = true;");
        return;
    }
    char along = by_columns(emitter) ? 'y' : 'x';
    char across = by_columns(emitter) ? 'x' : 'y';
    emit_line(emitter, "const Index member = threadIdx.%c, team = blockDim.%c;", along, along);
    emit_line(emitter, "const Index first = %s, end = %s;",
              schedule->loops ? "blockIdx.y * team * CHUNKS * STEP" : "0", length.text);
    emit_line(emitter, "const Index rows = %s;",
              emit_index(emitter, emitter->walk->rows.count).text);
    emit_line(emitter,
              "const Index wanted = (Index(blockIdx.x) * blockDim.%c + threadIdx.%c) * ROWS;",
              across, across);
    emit_line(emitter, "const bool live = wanted < rows;");
    emit_line(emitter, "const Index row = live ? wanted : rows - ROWS;");
    if (schedule->loops) {
        emit_line(emitter, "const Index splits = %s;", emit_index(emitter, schedule->splits).text);
        emit_line(emitter, "char *workspace = a.workspace;");
        emit_line(emitter, "const Index partials_bytes = %s;",
                  emit_index(emitter, (int64_t)schedule_partials_bytes(schedule)).text);
    }
}

/* Computes what is the same along the row, once, and takes it out of `needs`. */
static void emit_row_values(Emitter *emitter, Needs *needs, Needs *known) {
    for (int i = 0; i < emitter->program->instruction_count; i++) {
        if (!needs->has[i] || emitter->walk->varies[i])
            continue;
        emit_declaration(emitter, i);
        if (emitter->program->instructions[i].kind == INSTRUCTION_LOAD)
            emit_fetch(emitter, i);
        emit_value(emitter, i);
        needs->has[i] = false;
        known->has[i] = true;
    }
}

static void emit_reduction_start(Emitter *emitter, int index) {
    const Instruction *instruction = &emitter->program->instructions[index];
    const char *type = dtype_name(program_working_type(emitter->program, instruction));
    if (instruction->kind == INSTRUCTION_LOCATE) {
        emit_line(emitter, "typedef Found<%s::Value> Total%d;", type, index);
        emit_line(emitter, "auto merge%d = [](auto x, auto y) { return better<%d, %d>(x, y); };",
                  index, instruction->function == SCALAR_Max, instruction->last);
    } else {
        emit_line(emitter, "typedef %s::Value Total%d;", type, index);
        emit_line(emitter, "auto merge%d = [](auto x, auto y) { return %s(x, y); };", index,
                  emit_function(emitter, instruction).text);
    }
    emit_line(emitter, "const Total%d identity%d = %s;", index, index,
              instruction->kind == INSTRUCTION_LOCATE ? "{0, NOWHERE}"
                                                      : emit_constant(emitter, instruction).text);
    emit_line(emitter, "Total%d total%d[ROWS];", index, index);
    emit_line(emitter, "EACH(e, ROWS) total%d[e] = identity%d;", index, index);
    emit_line(emitter, "__shared__ Total%d slots%d[%d];", index, index,
              by_columns(emitter) ? SCHEDULE_BLOCK : SCHEDULE_MAX_TEAM / 32);
    if (emitter->schedule->loops) {
        emit_line(emitter, "auto *partials%d = (Total%d *)workspace;", index, index);
        emit_line(emitter, "workspace += partials_bytes;");
    }
}

static void emit_feed(Emitter *emitter, int index) {
    const Instruction *instruction = &emitter->program->instructions[index];
    Phrase value = emit_reference(emitter, instruction->operands[0]);
    emit_line(emitter, "EACH(e, WIDTH) {");
    emit_line(emitter, "auto &total = total%d[e %% ROWS];", index);
    if (instruction->kind == INSTRUCTION_LOCATE)
        emit_line(emitter, "total = merge%d(total, Total%d{%s, i + e %% STEP});", index, index,
                  value.text);
    else
        emit_line(emitter, "total = merge%d(total, %s);", index, value.text);
    emit_line(emitter, "}");
}

static void emit_gather(Emitter *emitter, int index) {
    emit_line(emitter, "for (Index s = member; s < splits; s += team) {");
    emit_line(emitter,
              "EACH(e, ROWS) total%d[e] = merge%d(total%d[e], partials%d[s * rows + row + e]);",
              index, index, index, index);
    emit_line(emitter, "}");
}

static void emit_merge(Emitter *emitter, int index) {
    emit_line(emitter,
              "EACH(e, ROWS) total%d[e] = merge_%s(total%d[e], identity%d, slots%d, merge%d);",
              index, by_columns(emitter) ? "column" : "row", index, index, index, index);
}

static void emit_hand_on(Emitter *emitter, int index) {
    emit_line(emitter, "if (live && member == 0) {");
    emit_line(emitter, "EACH(e, ROWS) partials%d[blockIdx.y * rows + row + e] = total%d[e];", index,
              index);
    emit_line(emitter, "}");
}

static void emit_reduction_result(Emitter *emitter, int index) {
    const Instruction *instruction = &emitter->program->instructions[index];
    emit_declaration(emitter, index);
    emit_line(emitter, "EACH(e, ROWS) v%d[0][e] = %s::cast(total%d[e]%s);", index,
              dtype_name(instruction->dtype), index,
              instruction->kind == INSTRUCTION_LOCATE ? ".position" : "");
}

static void for_each_reduction(Emitter *emitter, int pass, void (*emit)(Emitter *, int)) {
    for (int i = 0; i < emitter->program->instruction_count; i++)
        if (walk_pass_feeds(emitter->walk, pass, i))
            emit(emitter, i);
}

static void emit_stores(Emitter *emitter, int pass) {
    for (int a = 0; a < emitter->program->access_count; a++)
        if (walk_pass_stores(emitter->walk, pass, a))
            emit_store(emitter, a);
}

static void open_chunks(Emitter *emitter) {
    emit_line(emitter,
              "EACH(c, CHUNKS) if (const Index i = %s + (c * team + member) * STEP; i < end) {",
              emitter->schedule->loops ? "start" : "first");
}

static void emit_fetches(Emitter *emitter, const Needs *needs, bool streamed) {
    for (int a = 0; a < emitter->program->load_count; a++) {
        int load = emitter->program->accesses[a].instruction;
        if (needs->has[load] && schedule_streams(emitter->schedule, a) == streamed)
            emit_fetch(emitter, load);
    }
}

/* All chunks' streamed loads start before any is used. Broadcast loads, such as a norm's scale, hit
 * the cache, so they wait for their chunk and hold no registers meanwhile. */
static void emit_chunks(Emitter *emitter, int pass, const Needs *needs) {
    const Program *program = emitter->program;
    for (int i = 0; i < program->instruction_count; i++)
        if (needs->has[i])
            emit_declaration(emitter, i);
    open_chunks(emitter);
    emit_fetches(emitter, needs, true);
    emit_line(emitter, "}");
    open_chunks(emitter);
    emit_fetches(emitter, needs, false);
    for (int i = 0; i < program->instruction_count; i++)
        if (needs->has[i])
            emit_value(emitter, i);
    for_each_reduction(emitter, pass, emit_feed);
    emit_stores(emitter, pass);
    emit_line(emitter, "}");
}

/* Of a split row, launch p makes pass p and ends; it finds earlier passes' totals in the workspace.
 * A row that is not split has only launch 0, which makes every pass. */
static void emit_looping_pass(Emitter *emitter, int pass, const Needs *needs) {
    emit_line(emitter, "if (a.launch <= %d) {", pass);
    emit_line(emitter, "_Pragma(\"unroll 1\")");
    emit_line(emitter,
              "for (Index start = first; start < end; start += splits * team * CHUNKS * STEP) {");
    emit_chunks(emitter, pass, needs);
    emit_line(emitter, "}");
    emit_line(emitter, "} else {");
    for_each_reduction(emitter, pass, emit_gather);
    emit_line(emitter, "}");
    if (pass == emitter->walk->rounds)
        return;
    for_each_reduction(emitter, pass, emit_merge);
    emit_line(emitter, "if (splits > 1 && a.launch == %d) {", pass);
    for_each_reduction(emitter, pass, emit_hand_on);
    emit_line(emitter, "return;");
    emit_line(emitter, "}");
}

static void emit_pass(Emitter *emitter, int pass, Needs *known) {
    Needs needs = walk_needs(emitter->walk, pass, known);
    emit_row_values(emitter, &needs, known);
    for_each_reduction(emitter, pass, emit_reduction_start);
    if (emitter->schedule->loops) {
        emit_looping_pass(emitter, pass, &needs);
    } else {
        emit_chunks(emitter, pass, &needs);
        for_each_reduction(emitter, pass, emit_merge);
        for (int i = 0; i < emitter->program->instruction_count; i++)
            known->has[i] |= needs.has[i];
    }
    for_each_reduction(emitter, pass, emit_reduction_result);
}

static void emit_body(Emitter *emitter) {
    const Walk *walk = emitter->walk;
    emit_place(emitter);
    emit_addresses(emitter);
    emit_line(emitter, "await_earlier_kernels();");
    Needs known = {0};
    for (int pass = 0; pass <= walk->rounds; pass++)
        if (pass < walk->rounds || walk_pass_has_stores(walk, pass))
            emit_pass(emitter, pass, &known);

    int last = walk_row_pass(walk);
    if (!walk_pass_has_stores(walk, last))
        return;
    emit_line(emitter, "if (member == 0 && blockIdx.y == 0) {");
    Needs needs = walk_needs(walk, last, &known);
    emit_row_values(emitter, &needs, &known);
    emit_stores(emitter, last);
    emit_line(emitter, "}");
}

/* The bounds cap a thread at 64 registers, or at 128 where it has a total for each lane. */
static void write_source(const Emitter *emitter, Text *source) {
    const Schedule *schedule = emitter->schedule;
    int threads = emitter->walk->kind == WALK_ROWS ? SCHEDULE_MAX_TEAM : SCHEDULE_BLOCK;
    int blocks = by_columns(emitter) ? 2 : SCHEDULE_MAX_TEAM / threads;
    text_printf(source, "typedef unsigned%s Index;\n%s\n%s\n",
                schedule->long_indices ? " long long" : "", emit_prelude,
                text_string(&emitter->functions));
    text_printf(source,
                "// A vector's lanes are STEP positions of one row, or one position of ROWS rows.\n"
                "constexpr int WIDTH = %d, CHUNKS = %d, ROWS = %s, STEP = WIDTH / ROWS;\n\n"
                "struct Arguments {\n"
                "    char *workspace;\n"
                "    Fault *fault;\n"
                "    i64 step, launch;\n"
                "    char *addresses[%d];\n"
                "    u64 words[%d];\n"
                "};\n\n"
                "extern \"C\" __global__ void __launch_bounds__(%d, %d) %s(const Arguments a) {\n"
                "%s}\n",
                schedule->width, schedule->chunks, by_columns(emitter) ? "WIDTH" : "1",
                PROGRAM_MAX_ACCESSES, emitter->word_count, threads, blocks, EMIT_KERNEL_NAME,
                text_string(&emitter->body));
}

Status emit_kernel(const Schedule *schedule, Text *source, KernelArguments *arguments,
                   Error *error) {
    Emitter emitter = {
        .schedule = schedule,
        .walk = &schedule->walk,
        .program = schedule->walk.program,
        .depth = 1,
        .arguments = arguments,
    };
    classify(&emitter);
    emit_body(&emitter);
    write_source(&emitter, source);
    bool failed = emitter.functions.failed || emitter.body.failed || source->failed;
    text_destroy(&emitter.functions);
    text_destroy(&emitter.body);
    return failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

void emit_bind(const Program *program, const Launch *launch, KernelArguments *arguments) {
    arguments->workspace = launch->workspace;
    arguments->fault = launch->fault;
    arguments->step = launch->step;
    for (int a = 0; a < program->access_count; a++) {
        int port = program->accesses[a].port;
        arguments->addresses[a] =
            a < program->load_count ? launch->inputs[port] : launch->outputs[port];
    }
}
