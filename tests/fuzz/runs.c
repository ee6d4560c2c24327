/* The targets whose input is also planned and run: requests, ONNX files, circuits and forests. */
#include <string.h>

#include "api/json_write.h"
#include "api/tensor_binary.h"
#include "api/tensor_json.h"
#include "kernels/core/util.h"
#include "kernels/ops/learn/forest/format.h"
#include "kernels/ops/quantum/circuit.h"
#include "tests/fuzz/engine.h"
#include "tests/fuzz/fuzz.h"

static void read_tensor(const RunSource *source) {
    Error error;
    Tensor tensor = {0};
    Status status = source->header_length
                        ? tensor_binary_read(source->body, source->body_bytes,
                                             source->header_length, &tensor, &error)
                        : tensor_json_read(source->body, source->body_bytes, &tensor, &error);
    if (!fuzz_accepted(status, &error))
        return;
    PROMISE(tensor_check(&tensor, &error) == STATUS_OK);
    Text text = {0};
    tensor_json_write(&text, "t", &tensor);
    fuzz_require_json(&text);
    text_destroy(&text);
    tensor_release(&tensor);
}

/* After this the request is made from a template, if it can have one. */
static void learn_template(RunSource *source) {
    source->templates = templates_create();
    RunRequest *request;
    Error error;
    for (int i = 0; i < 3 && run_decode(source, &request, &error) == STATUS_OK; i++)
        run_destroy(request);
}

/* The first line is the route: "graph", "model", "define", "tensor", or else an op's name. A "2"
 * before it means the Open Inference Protocol. */
void fuzz_request(char *data, size_t bytes) {
    const char *route = fuzz_take_line(&data, &bytes);
    if (strcmp(route, "define") == 0) {
        engine_try_model(data, bytes);
        return;
    }
    RunSource source = engine_source(data, bytes);
    source.is_v2 = route[0] == '2';
    route += source.is_v2;
    if (strcmp(route, "tensor") == 0) {
        read_tensor(&source);
        return;
    }
    Error error;
    if (strcmp(route, "model") == 0)
        PROMISE(
            !registry_acquire(source.registry, source.owner, "net", NULL, &source.model, &error));
    else if (source.is_v2 || strcmp(route, "graph") != 0)
        source.op = route;
    if (bytes % 2)
        learn_template(&source);
    engine_run(&source);
    templates_destroy(source.templates);
    model_release(source.model);
}

void fuzz_onnx(char *data, size_t bytes) {
    engine_try_model(data, bytes);
}

/* Takes the text over. */
static void run_op(const char *op, Text *body) {
    PROMISE(!body->failed);
    RunSource source = engine_source(body->data, body->length);
    source.op = op;
    engine_run(&source);
    text_destroy(body);
}

static void write_numbers(Text *text, int count, double first) {
    text_add(text, "[");
    for (int i = 0; i < count; i++)
        text_printf(text, "%s%g", i ? "," : "", first + i);
    text_add(text, "]");
}

static void check_formula(const Circuit *circuit, Formula formula) {
    PROMISE(formula.count == 0 ||
            (formula.first >= 0 && formula.first + formula.count <= circuit->token_count));
    for (int i = 0, depth = 0; i < formula.count; i++) {
        Token token = circuit->tokens[formula.first + i];
        depth += (token.kind < TOKEN_NEGATE) - (token.kind >= TOKEN_ADD);
        PROMISE(depth >= 1 && depth <= FORMULA_DEPTH);
        PROMISE(token.kind != TOKEN_INPUT ||
                (token.index >= 0 && token.index < circuit->input_count));
    }
}

/* The simulators trust all of this. */
static void check_instruction(const Circuit *circuit, const Instruction *instruction) {
    PROMISE(instruction->target >= -1 && instruction->target < circuit->qubit_count);
    PROMISE(instruction->condition < circuit->bit_count + circuit->flag_count);
    PROMISE(instruction->first_control + instruction->control_count <= circuit->control_count);
    for (int i = 0; i < instruction->control_count; i++) {
        int qubit = circuit->controls[instruction->first_control + i].qubit;
        PROMISE(qubit >= 0 && qubit < circuit->qubit_count && qubit != instruction->target);
    }
    check_formula(circuit, instruction->formula);
}

static void run_circuit(const char *program, const Circuit *circuit) {
    Text body = {0};
    text_add(&body, "{\"attributes\":{\"qasm\":");
    json_write_string(&body, program);
    text_add(&body, circuit->bit_count > 0 ? ",\"shots\":4,\"seed\":1}" : "}");
    if (circuit->input_count > 0) {
        text_add(&body, ",\"inputs\":{\"angles\":");
        write_numbers(&body, circuit->input_count, 0.5);
        text_add(&body, "}");
    }
    text_add(&body, "}");
    run_op("Circuit", &body);
}

void fuzz_qasm(char *data, size_t bytes) {
    enum { MOST_QUBITS = 6, MOST_ITEMS = 100 };
    (void)bytes; /* a request cannot hold a program with a NUL */
    Error error;
    Circuit circuit;
    if (!fuzz_accepted(circuit_read(data, &circuit, &error), &error))
        return;
    for (int i = 0; i < circuit.instruction_count; i++)
        check_instruction(&circuit, &circuit.instructions[i]);
    if (circuit.qubit_count <= MOST_QUBITS && circuit.instruction_count <= MOST_ITEMS &&
        circuit.input_count <= MOST_ITEMS)
        run_circuit(data, &circuit);
    circuit_destroy(&circuit);
}

/* No mutation would get past the checksum. The bytes come from malloc, and so are aligned. */
static void mend_checksum(ForestHeader *header, size_t bytes) {
    Forest forest = {.words = (const uint64_t *)header};
    uint64_t checksum = 0;
    for (size_t word = 0; word < bytes / sizeof(uint64_t); word++)
        checksum += forest_checksum_term(&forest, word);
    header->checksum = checksum;
}

void fuzz_forest(char *data, size_t bytes) {
    enum { MOST_FEATURES = 16 };
    ForestHeader header = {0};
    if (bytes >= sizeof header) {
        mend_checksum((ForestHeader *)data, bytes);
        memcpy(&header, data, sizeof header);
    }
    int features = (int)min_i64(header.features, MOST_FEATURES);
    Text body = {0};
    text_add(&body, "{\"inputs\":{\"X\":[");
    write_numbers(&body, features, -2);
    text_add(&body, ",");
    write_numbers(&body, features, 4);
    text_printf(&body,
                "],\"forest\":{\"datatype\":\"UINT8\",\"shape\":[%zu],"
                "\"parameters\":{\"binary_data_size\":%zu}}},\"outputs\":[\"y\"%s]}",
                bytes, bytes, header.classes > 0 ? ",\"probabilities\",\"classes\"" : "");
    text_append(&body, "", 1);
    text_append(&body, data, bytes);
    run_op("ForestPredict", &body);
}
