/* Prepares a simulator: schedules the program, and puts its tables on the device. Nothing here
 * depends on the values of the angles. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/quantum/state/simulator.h"

/* A run's launches are captured as one graph. */
enum { MOST_LAUNCHES = 1 << 17, LAUNCHES_PER_STRETCH = 6 };

/* What the tables are made from. */
typedef struct Draft {
    Program program;
    Schedule schedule;
    Text terms, groups, use_starts, uses;
} Draft;

/* Branches serve only samples. Each looks at every shot, which must not cost more than it saves. */
static void count_rows(Simulator *simulator, const Node *node, int measurements) {
    Chunk *chunk = &simulator->chunk;
    int64_t shots = max_i64(node_int(node, "shots"), 1);
    bool only_samples = !node->outputs[CIRCUIT_STATE] && !node->outputs[CIRCUIT_PROBABILITIES] &&
                        !node->outputs[CIRCUIT_EXPECTATIONS];
    bool branches = measurements == 0 || (only_samples && measurements <= chunk->qubits &&
                                          (int64_t)1 << measurements < shots);
    chunk->fork_count = branches ? measurements : 0;
    chunk->rows_per_set = branches ? (int64_t)1 << measurements : shots;
    chunk->shots_per_row = branches ? shots : 1;
    simulator->all_rows = circuit_sets(node) * chunk->rows_per_set;
}

static void describe_sizes(Simulator *simulator, const Node *node, const Program *program) {
    const Circuit *circuit = &program->circuit;
    const Value *initial = node->inputs[CIRCUIT_INITIAL_STATE];
    int tests = LIST_COUNT(int32_t, &program->tests);
    bool collapses = program_collapses(program);
    int first_result = circuit->bit_count + circuit->flag_count;
    simulator->chunk = (Chunk){
        .qubits = circuit->qubit_count,
        .input_count = circuit->input_count,
        .instruction_count = circuit->instruction_count,
        .columns = program_columns(circuit),
        .first_result = first_result,
        .record_bytes = collapses || tests > 0 ? (int)max_i64(first_result + tests, 1) : 0,
        .term_count = ((const StateSizes *)node->payload)->observables,
        .size = (int64_t)1 << circuit->qubit_count,
        .wide = circuit_real_type(node) == DTYPE_FP64,
        .initial_is_wide = initial && dtype_in(initial->dtype, TYPE(FP64) | TYPE(COMPLEX128)),
        .initial_is_real = initial && !dtype_in(initial->dtype, TYPES_COMPLEX),
        .initial_stride = initial && initial->shape.rank == 2 ? initial->shape.dims[1] : 0,
        .seed = draw_seed(node),
    };
    count_rows(simulator, node, collapses ? LIST_COUNT(Stretch, &program->stretches) - 1 : 0);
}

/* The gates in reverse, back to the first that varies. */
static void schedule_backward(Simulator *simulator, Draft *draft) {
    const Gate *gates = LIST_ITEMS(Gate, &draft->program.gates);
    int count = LIST_COUNT(Gate, &draft->program.gates);
    int first = 0;
    while (first < count && !factor_varies(gates[first].factor))
        first++;
    Text reversed = {0};
    for (int i = count - 1; i >= first; i--)
        LIST_ADD(&reversed, gates[i]);
    draft->schedule.gates.failed |= reversed.failed;
    simulator->backward =
        schedule_add(&draft->schedule, &simulator->engine.backward, simulator->chunk.qubits,
                     LIST_ITEMS(Gate, &reversed), LIST_COUNT(Gate, &reversed), false);
    text_destroy(&reversed);
    program_list_uses(&draft->program, &draft->use_starts, &draft->uses);
}

static void schedule_forward(Simulator *simulator, const Node *node, Draft *draft) {
    const Program *program = &draft->program;
    for (int i = 0; i < LIST_COUNT(Stretch, &program->stretches); i++) {
        Stretch stretch = LIST_ITEMS(Stretch, &program->stretches)[i];
        Gate *gates =
            stretch.gate_count ? LIST_ITEMS(Gate, &program->gates) + stretch.first_gate : NULL;
        Course course =
            schedule_add(&draft->schedule, &simulator->engine.forward, simulator->chunk.qubits,
                         gates, stretch.gate_count, i == 0 && !node->inputs[CIRCUIT_INITIAL_STATE]);
        LIST_ADD(&simulator->stretches, stretch);
        LIST_ADD(&simulator->courses, course);
    }
}

/* Appends a table to `packed`, and returns its address once that is at `base`. */
static const void *pack(Text *packed, uintptr_t base, const void *data, size_t bytes) {
    static const char padding[16];
    text_append(packed, padding, align_up(packed->length, sizeof padding) - packed->length);
    uintptr_t address = base + packed->length;
    if (bytes > 0)
        text_append(packed, data, bytes);
    return (const void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static const void *pack_list(Text *packed, uintptr_t base, const Text *list) {
    packed->failed |= list->failed;
    return pack(packed, base, list->data, list->length);
}

static Tables pack_tables(const Draft *draft, uintptr_t base, Text *packed) {
    const Circuit *circuit = &draft->program.circuit;
    Tables tables;
    packed->length = 0;
    tables.instructions = pack(packed, base, circuit->instructions,
                               (size_t)circuit->instruction_count * sizeof(Instruction));
    tables.tokens =
        pack(packed, base, circuit->tokens, (size_t)circuit->token_count * sizeof(Token));
    tables.sources = pack(packed, base, draft->program.sources,
                          (size_t)program_columns(circuit) * sizeof(int32_t));
    tables.tests = pack_list(packed, base, &draft->program.tests);
    tables.factors = pack_list(packed, base, &draft->schedule.factors);
    tables.gates = pack_list(packed, base, &draft->schedule.gates);
    tables.register_gates = pack_list(packed, base, &draft->schedule.register_gates);
    tables.stages = pack_list(packed, base, &draft->schedule.stages);
    tables.terms = pack_list(packed, base, &draft->terms);
    tables.groups = pack_list(packed, base, &draft->groups);
    tables.use_starts = pack_list(packed, base, &draft->use_starts);
    tables.uses = pack_list(packed, base, &draft->uses);
    return tables;
}

static Status upload_tables(Simulator *simulator, const Draft *draft, Device *device,
                            Error *error) {
    Text packed = {0};
    pack_tables(draft, 0, &packed);
    Status status = packed.failed
                        ? FAIL_NO_MEMORY(error)
                        : device_allocate(device, packed.length, &simulator->tables, error);
    if (status == STATUS_OK) {
        void *base = buffer_data(simulator->tables);
        simulator->chunk.tables = pack_tables(draft, (uintptr_t)base, &packed);
        status = device_transfer(device, base, packed.data, packed.length, error);
    }
    text_destroy(&packed);
    return status;
}

static Status check_launches(const Simulator *simulator, Error *error) {
    int64_t chunks = divide_up(simulator->all_rows, simulator->workspace.rows);
    int64_t each = LIST_COUNT(Pass, &simulator->passes) +
                   LAUNCHES_PER_STRETCH * LIST_COUNT(Stretch, &simulator->stretches);
    if (chunks <= MOST_LAUNCHES / each)
        return STATUS_OK;
    return FAIL(error, STATUS_TOO_LARGE,
                "the run would take %" PRId64 " rounds of %" PRId64
                " kernels, and the most is %d in "
                "all; send fewer shots or sets of angles at once, or a shorter circuit. A circuit "
                "that measures in mid-circuit is run anew for each shot",
                chunks, each, MOST_LAUNCHES);
}

static Status build(Simulator *simulator, const Problem *problem, Draft *draft, Error *error) {
    const Node *node = problem->node;
    TRY(state_read_program(node, &draft->program, error));
    describe_sizes(simulator, node, &draft->program);
    TRY(simulator_list_terms(node, simulator->chunk.qubits, &draft->terms, &draft->groups,
                             &simulator->chunk.group_count, error));
    if (node->outputs[STATE_GRADIENT]) /* first, since scheduling rearranges the gates */
        schedule_backward(simulator, draft);
    schedule_forward(simulator, node, draft);
    if (schedule_failed(&draft->schedule) || simulator->stretches.failed ||
        simulator->courses.failed)
        return FAIL_NO_MEMORY(error);
    simulator->passes = draft->schedule.passes;
    draft->schedule.passes = (Text){0};
    size_t budget = min_size(simulator->engine.chunk_bytes, problem->device->memory_limit / 8);
    simulator->workspace =
        simulator_lay_out(simulator, node, min_size(budget, problem->options->workspace_limit));
    TRY(check_launches(simulator, error));
    return upload_tables(simulator, draft, problem->device, error);
}

Status simulator_prepare(const Problem *problem, const Engine *engine, Kernel *kernel,
                         Error *error) {
    Simulator *simulator = calloc(1, sizeof *simulator);
    if (!simulator)
        return FAIL_NO_MEMORY(error);
    simulator->engine = *engine;
    Draft draft = {0};
    Status status = build(simulator, problem, &draft, error);
    program_destroy(&draft.program);
    schedule_destroy(&draft.schedule);
    text_destroy(&draft.terms);
    text_destroy(&draft.groups);
    text_destroy(&draft.use_starts);
    text_destroy(&draft.uses);
    if (status != STATUS_OK) {
        simulator_destroy(simulator);
        return status;
    }
    kernel->state = simulator;
    kernel->workspace_bytes = simulator->workspace.bytes;
    kernel->compute = precision_of(circuit_real_type(problem->node));
    kernel->accumulate = PRECISION_FP64;
    return STATUS_OK;
}

void simulator_destroy(void *state) {
    Simulator *simulator = state;
    text_destroy(&simulator->stretches);
    text_destroy(&simulator->courses);
    text_destroy(&simulator->passes);
    buffer_release(simulator->tables);
    free(simulator);
}

bool simulator_works_in_place(const Kernel *kernel, int output, int input) {
    const Node *node = kernel->node;
    return output == CIRCUIT_STATE && input == CIRCUIT_INITIAL_STATE &&
           simulator_uses_output(kernel->state, node) &&
           node->inputs[input]->dtype == node->outputs[output]->dtype &&
           value_bytes(node->inputs[input]) == value_bytes(node->outputs[output]);
}
