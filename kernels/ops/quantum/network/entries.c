#include "kernels/ops/quantum/network/entries.h"

#include <inttypes.h>

/* The entries of a long formula each count it again. */
#define MOST_TOKENS_READ ((int64_t)1 << 28)

static const Value *build_bytes(Builder *builder, const void *data, int64_t count, size_t size) {
    return build_constant(builder, DTYPE_UINT8, &SHAPE(count * (int64_t)size), data);
}

/* Without `uses`, counts those of each input into starts[input + 2]. With them, fills them in, and
 * moves starts[input + 1] from the input's first use to past its last. */
static void walk_uses(const Circuit *circuit, const Entry *entries, int count, int32_t *starts,
                      int32_t *uses, int32_t *latest) {
    for (int input = 0; input < circuit->input_count; input++)
        latest[input] = -1;
    for (int number = 0; number < count; number++) {
        const Token *tokens = circuit->tokens + entries[number].angle.first;
        for (int i = 0; i < entries[number].angle.count; i++) {
            int input = tokens[i].index;
            if (tokens[i].kind != TOKEN_INPUT || latest[input] == number)
                continue;
            latest[input] = number;
            if (uses)
                uses[starts[input + 1]++] = number;
            else
                starts[input + 2]++;
        }
    }
}

static void build_uses(Builder *builder, const Circuit *circuit, const Entry *entries, int count,
                       const Value **ports) {
    Region region = {0};
    int inputs = circuit->input_count;
    int32_t *starts = REGION_NEW(&region, int32_t, inputs + 2);
    int32_t *latest = REGION_NEW(&region, int32_t, inputs), *uses = NULL;
    if (starts && latest) {
        walk_uses(circuit, entries, count, starts, NULL, latest);
        for (int input = 0; input < inputs; input++)
            starts[input + 2] += starts[input + 1];
        uses = REGION_NEW(&region, int32_t, starts[inputs + 1] + 1);
    }
    if (builder_has(builder, uses) && uses) {
        walk_uses(circuit, entries, count, starts, uses, latest);
        ports[ENTRIES_STARTS] = build_bytes(builder, starts, inputs + 1, sizeof *starts);
        ports[ENTRIES_USES] = build_bytes(builder, uses, starts[inputs] + 1, sizeof *uses);
    }
    region_destroy(&region);
}

static const Value *add_node(Builder *builder, Inputs inputs, ValueType type) {
    Node *node = build_typed(builder, &op_gate_entries, inputs, 1, &type, NULL, 0);
    return node ? node->outputs[0] : inputs.values[0];
}

const Value *entries_build(Builder *builder, const Circuit *circuit, const Entry *entries,
                           int count, const Value *angles, DType real) {
    int64_t tokens_read = 0;
    for (int number = 0; number < count; number++)
        tokens_read += entries[number].angle.count;
    if (tokens_read > MOST_TOKENS_READ)
        return builder_fail(builder, STATUS_TOO_LARGE, "attributes.qasm",
                            "the angles in the light cones have over %" PRId64 " terms in all",
                            MOST_TOKENS_READ);
    const Value *ports[ENTRIES_GRADIENT] = {angles};
    ports[ENTRIES_TABLE] = build_bytes(builder, entries, count, sizeof *entries);
    ports[ENTRIES_TOKENS] =
        build_bytes(builder, circuit->tokens, circuit->token_count, sizeof(Token));
    build_uses(builder, circuit, entries, count, ports);
    return add_node(builder, (Inputs){ENTRIES_GRADIENT, ports},
                    (ValueType){real, SHAPE(count, angles->shape.dims[0], 2)});
}

static void differentiate(Builder *builder, const Node *node, const Backward *backward) {
    const Value *ports[ENTRIES_GRADIENT + 1] = {[ENTRIES_GRADIENT] = backward->output_grads[0]};
    for (int i = 0; i < ENTRIES_GRADIENT; i++)
        ports[i] = node->inputs[i];
    backward->input_grads[ENTRIES_ANGLES] =
        add_node(builder, (Inputs){ENTRIES_GRADIENT + 1, ports},
                 (ValueType){DTYPE_FP64, ports[ENTRIES_ANGLES]->shape});
}

static Status explain_fault(const Node *node, int64_t line, Error *error) {
    (void)node;
    return INVALID(error, "inputs.angles",
                   "with these angles, that of a gate in line %" PRId64 " is NaN or infinite",
                   line);
}

const Op op_gate_entries = {
    .name = "GateEntries",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"angles", .types = TYPE(FP64)}, {"entries", .types = TYPE(UINT8)},
                    {"tokens", .types = TYPE(UINT8)}, {"use_starts", .types = TYPE(UINT8)},
                    {"uses", .types = TYPE(UINT8)},
                    {"gradient", .types = TYPE(FP32) | TYPE(FP64), .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"output", .types = TYPE(FP32) | TYPE(FP64)}),
    .gradient = differentiate,
    .explain_fault = explain_fault,
};
OP_REGISTER(op_gate_entries);

EntryTables entries_tables(const Node *node, const Launch *launch) {
    const Shape *angles = &node->inputs[ENTRIES_ANGLES]->shape;
    return (EntryTables){
        .sets = angles->dims[0],
        .input_count = angles->dims[1],
        .entry_count = (int64_t)(value_bytes(node->inputs[ENTRIES_TABLE]) / sizeof(Entry)),
        .angles = launch->inputs[ENTRIES_ANGLES],
        .entries = launch->inputs[ENTRIES_TABLE],
        .tokens = launch->inputs[ENTRIES_TOKENS],
        .use_starts = launch->inputs[ENTRIES_STARTS],
        .uses = launch->inputs[ENTRIES_USES],
    };
}

Status entries_prepare(const Problem *problem, Kernel *kernel, Error *error) {
    (void)problem, (void)error;
    kernel->compute = kernel->accumulate = PRECISION_FP64;
    return STATUS_OK;
}

static void compute_entries(const EntryTables *tables, DType real, const Launch *launch) {
    for (int64_t i = 0; i < tables->entry_count * tables->sets; i++) {
        Amplitude value = entry_value(tables, i / tables->sets, i % tables->sets);
        if (isnan(value.real))
            launch_raise_fault(launch, tables->entries[i / tables->sets].line);
        dtype_store(real, launch->outputs[0], 2 * i, value.real);
        dtype_store(real, launch->outputs[0], 2 * i + 1, value.imaginary);
    }
}

static double sum_shares(const EntryTables *tables, int64_t set, int input, DType real,
                         const void *gradients) {
    double sum = 0;
    for (int use = tables->use_starts[input]; use < tables->use_starts[input + 1]; use++) {
        int64_t number = tables->uses[use], at = 2 * (number * tables->sets + set);
        Amplitude gradient = {dtype_load(real, gradients, at), dtype_load(real, gradients, at + 1)};
        sum += entry_share(tables, number, set, input, gradient);
    }
    return sum;
}

static Status launch(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    const Value *gradient = kernel->node->inputs[ENTRIES_GRADIENT];
    EntryTables tables = entries_tables(kernel->node, launch);
    if (!gradient)
        compute_entries(&tables, kernel->node->outputs[0]->dtype, launch);
    for (int64_t i = 0; gradient && i < tables.sets * tables.input_count; i++)
        ((double *)launch->outputs[0])[i] =
            sum_shares(&tables, i / tables.input_count, (int)(i % tables.input_count),
                       gradient->dtype, launch->inputs[ENTRIES_GRADIENT]);
    return STATUS_OK;
}

static const Candidate entries_cpu = {
    .op = &op_gate_entries,
    .device = DEVICE_CPU,
    .algorithm = "direct",
    .provider = "tensorpost",
    .prepare = entries_prepare,
    .launch = launch,
};
CANDIDATE_REGISTER(entries_cpu);
