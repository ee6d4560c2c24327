/* An op's example, and variants of it in other types. */
#include <stdio.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/harness.h"
#include "tests/unit/test.h"

bool example_decode(const Op *op, Example *example) {
    *example = (Example){0};
    RunSource source = {.op = op->name,
                        .body = op->example ? op->example : "",
                        .owner = STORE_DEFAULT_OWNER,
                        .device_count = 1};
    source.body_bytes = strlen(source.body);
    Error error;
    if (run_decode(&source, &example->request, &error) != STATUS_OK) {
        TEST_FAIL("the example of %s does not decode: %s", op->name, error.message);
        return false;
    }
    const Job *job = run_job(example->request);
    example->graph = job->graph;
    example->node = job->graph->nodes[0];
    REQUIRE(example->node->input_count <= HARNESS_MAX_INPUTS);
    for (int port = 0; port < example->node->input_count; port++)
        for (int i = 0; i < job->graph->input_count; i++)
            if (job->graph->inputs[i] == example->node->inputs[port])
                example->inputs[port] = job->inputs[i].tensor;
    return true;
}

void example_destroy(Example *example) {
    run_destroy(example->request);
}

static const Port *port_of(const Example *example, int input) {
    return op_port_at(example->node->op->inputs, input);
}

static bool is_host_input(const Example *example, int input) {
    return port_of(example, input)->flags & PORT_HOST;
}

bool example_is_data_input(const Example *example, int input) {
    return example->inputs[input].dtype != DTYPE_NONE && !is_host_input(example, input);
}

int example_host_count(const Example *example, int input) {
    const Tensor *tensor = &example->inputs[input];
    int64_t count = shape_count(&tensor->shape);
    bool listed = is_host_input(example, input) && tensor->dtype == DTYPE_INT64;
    return listed && count <= SHAPE_MAX_RANK ? (int)count : 0;
}

Variant variant_of_example(const Example *example) {
    Variant variant = {.example = example};
    for (int i = 0; i < example->node->input_count; i++) {
        const Tensor *tensor = &example->inputs[i];
        variant.inputs[i] = (ValueType){tensor->dtype, tensor->shape};
        for (int k = 0; k < example_host_count(example, i); k++)
            variant.host_data[i][k] = dtype_load_integer(DTYPE_INT64, tensor->data, k);
    }
    return variant;
}

static const Value *add_input(Builder *builder, ValueKind kind, DType dtype, Shape shape) {
    Value *value = graph_add_value(builder->graph, NULL, kind);
    if (builder->graph->input_count == HARNESS_MAX_INPUTS || !value ||
        !graph_add_input(builder->graph, value))
        return builder_fail(builder, STATUS_INTERNAL, NULL, "the example has too many inputs");
    value->dtype = dtype;
    value->shape = shape;
    return value;
}

static void add_gradients(TestGraph *test, const Value *const *results, int count) {
    Builder *builder = &test->builder;
    const Value *asked[HARNESS_MAX_INPUTS], *seeds[2 * COUNT_OF(((TestRun *)0)->outputs)];
    int asked_count = 0, seed_count = 0;
    for (int i = 0; i < builder->graph->input_count; i++)
        if (dtype_in(builder->graph->inputs[i]->dtype, TYPES_FLOAT))
            asked[asked_count++] = builder->graph->inputs[i];
    for (int i = 0; i < count; i++) {
        if (!results[i] || !dtype_in(results[i]->dtype, TYPES_FLOAT))
            continue;
        seeds[seed_count++] = results[i];
        seeds[seed_count++] =
            add_input(builder, VALUE_REQUEST, results[i]->dtype, results[i]->shape);
    }
    test_gradients(test, (Inputs){seed_count, seeds}, (Inputs){asked_count, asked});
}

Status variant_build(const Variant *variant, TestGraph *test) {
    const Example *example = variant->example;
    Builder *builder = test_graph_begin(test);
    const Value *inputs[HARNESS_MAX_INPUTS] = {0};
    for (int i = 0; i < example->node->input_count; i++) {
        const ValueType *type = &variant->inputs[i];
        if (example_is_data_input(example, i)) {
            bool stored = variant->shares_operands && builder->graph->input_count > 0;
            inputs[i] =
                add_input(builder, stored ? VALUE_STORED : VALUE_REQUEST, type->dtype, type->shape);
        } else if (type->dtype != DTYPE_NONE) {
            const void *data =
                example_host_count(example, i) ? variant->host_data[i] : example->inputs[i].data;
            inputs[i] = build_constant(builder, type->dtype, &type->shape, data);
        }
    }

    const Node *model = example->node;
    const Value *results[COUNT_OF(((TestRun *)0)->outputs)] = {0};
    if (model->output_count > COUNT_OF(results))
        return FAIL(&test->error, STATUS_INTERNAL, "the example has too many outputs");
    build_like(builder, model, (Inputs){model->input_count, inputs}, NULL, results);
    for (int i = 0; i < model->output_count && builder->status == STATUS_OK; i++)
        if (model->outputs[i] && variant->direction != DIRECTION_BACKWARD)
            test_output(test, results[i]);
    if (variant->direction != DIRECTION_FORWARD && builder->status == STATUS_OK)
        add_gradients(test, results, model->output_count);
    return builder->status;
}

void variant_describe(const Variant *variant, char *text, size_t size) {
    const Node *node = variant->example->node;
    size_t used = (size_t)snprintf(text, size, "%s%s(", node->op->name,
                                   variant->direction == DIRECTION_FORWARD ? "" : ".grad");
    for (int i = 0; i < node->input_count && used < size; i++) {
        const ValueType *type = &variant->inputs[i];
        Shape numbers = {.rank = example_host_count(variant->example, i)};
        memcpy(numbers.dims, variant->host_data[i], sizeof numbers.dims);
        if (type->dtype != DTYPE_NONE)
            used += (size_t)snprintf(text + used, size - used, "%s%s %s", i ? ", " : "",
                                     numbers.rank ? "the list" : dtype_name(type->dtype),
                                     shape_text(numbers.rank ? &numbers : &type->shape).text);
    }
    if (used < size)
        snprintf(text + used, size - used, ")");
}

/* The first input whose port takes several types. */
static int leading_input(const Example *example) {
    for (int i = 0; i < example->node->input_count; i++)
        if (example_is_data_input(example, i) && __builtin_popcount(port_of(example, i)->types) > 1)
            return i;
    return 0;
}

DTypeSet variant_types(const Example *example) {
    /* BYTES elements are handles that only the scheduler makes. */
    return port_of(example, leading_input(example))->types & ~TYPE(BYTES);
}

Variant variant_in_type(Variant variant, DType dtype) {
    const Example *example = variant.example;
    int leader = leading_input(example);
    for (int i = 0; i < example->node->input_count; i++) {
        bool alike = example->inputs[i].dtype == example->inputs[leader].dtype;
        DType own = op_port_type(port_of(example, i), dtype);
        if (example_is_data_input(example, i) && alike && dtype_in(own, port_of(example, i)->types))
            variant.inputs[i].dtype = own;
    }
    return variant;
}

Variant variant_widened(Variant variant) {
    const Example *example = variant.example;
    if (dtype_in(variant.inputs[leading_input(example)].dtype, TYPES_FP8))
        return variant; /* FP8 operands decide the type of a bias */
    for (int i = 0; i < example->node->input_count; i++)
        if (example_is_data_input(example, i) && dtype_in(variant.inputs[i].dtype, TYPES_FLOAT) &&
            dtype_in(DTYPE_FP64, port_of(example, i)->types))
            variant.inputs[i].dtype = DTYPE_FP64;
    return variant;
}
