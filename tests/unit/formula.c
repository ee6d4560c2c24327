/* Checks a graph against a formula written in the test. */
#include "tests/unit/formula.h"

#include <stdio.h>
#include <string.h>

#include "tests/unit/test.h"

enum { MOST_INPUTS = sizeof((TestGraph *)NULL)->inputs / sizeof(Tensor) };

const Value *formula_input(TestGraph *test, DType dtype, Shape shape, bool shared, uint64_t *seed) {
    Graph *graph = test->builder.graph;
    Tensor *tensor = &test->inputs[graph->input_count];
    Value *value = graph_add_value(graph, NULL, shared ? VALUE_STORED : VALUE_REQUEST);
    REQUIRE(value && graph_add_input(graph, value));
    value->dtype = dtype;
    value->shape = shape;
    REQUIRE_OK(tensor_create(dtype, &shape, tensor, &test->error), test->error);

    if (dtype_in(dtype, TYPES_FLOAT)) {
        for (int64_t i = 0, count = shape_count(&shape); i < count; i++)
            dtype_store(dtype, tensor->data, i, (double)test_random_between(seed, -32, 32) / 16);
    } else {
        for (size_t i = 0; i < tensor->bytes; i++)
            ((uint8_t *)tensor->data)[i] = (uint8_t)test_random_between(seed, 0, UINT8_MAX);
    }
    return value;
}

Shape formula_position(const Shape *shape, int64_t index) {
    Shape position = {.rank = shape->rank};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        position.dims[axis] = index % shape->dims[axis];
        index /= shape->dims[axis];
    }
    return position;
}

int64_t formula_index(const Shape *shape, const Shape *position) {
    int64_t index = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t at = position->dims[position->rank - shape->rank + axis];
        index = index * shape->dims[axis] + (shape->dims[axis] == 1 ? 0 : at);
    }
    return index;
}

/* The tensor once for each request, rotated by one more element each time. */
static Tensor for_requests(const Tensor *first, int requests) {
    Shape shape = first->shape;
    if (requests > 1)
        shape_insert(&shape, 0, requests);
    Tensor all;
    Error error;
    REQUIRE_OK(tensor_create(first->dtype, &shape, &all, &error), error);
    for (int request = 0; request < requests && first->bytes > 0; request++) {
        size_t turn = request * dtype_size(first->dtype) % first->bytes;
        char *target = (char *)all.data + request * first->bytes;
        memcpy(target, (char *)first->data + turn, first->bytes - turn);
        memcpy(target + first->bytes - turn, first->data, turn);
    }
    return all;
}

static Tensor of_request(const Tensor *all, const Value *value, int request) {
    size_t bytes = value_bytes(value);
    size_t offset = value->kind == VALUE_STORED ? 0 : request * bytes;
    return (Tensor){value->dtype, value->shape, bytes ? (char *)all->data + offset : NULL, bytes};
}

static bool output_holds(const Tensor *got, const Tensor *inputs, int output, Formula formula,
                         const void *context) {
    Tensor want;
    Error error;
    REQUIRE_OK(tensor_create(got->dtype, &got->shape, &want, &error), error);
    for (int64_t i = 0, count = shape_count(&want.shape); i < count; i++)
        formula(context, inputs, output, &want, i);
    /* The sign of a sum that is zero depends on its order. */
    bool same = dtype_in(got->dtype, TYPES_FLOAT)
                    ? test_close(got, &want, 0, 0)
                    : got->bytes == 0 || memcmp(got->data, want.data, got->bytes) == 0;
    tensor_release(&want);
    return same;
}

static bool request_holds(const Graph *graph, const Tensor *all_inputs, const TestRun *run,
                          int request, Formula formula, const void *context) {
    Tensor inputs[MOST_INPUTS];
    for (int i = 0; i < graph->input_count; i++)
        inputs[i] = of_request(&all_inputs[i], graph->inputs[i], request);
    for (int i = 0; i < graph->output_count; i++) {
        const Value *value = graph->outputs[i];
        REQUIRE(run->outputs[i].dtype == value->dtype);
        REQUIRE(run->outputs[i].bytes >= (request + 1) * value_bytes(value));
        Tensor got = of_request(&run->outputs[i], value, request);
        if (!output_holds(&got, inputs, i, formula, context)) {
            printf("  output %d of request %d is not the formula's\n", i, request);
            return false;
        }
    }
    return true;
}

bool formula_holds(TestGraph *test, Device *device, int requests, Formula formula,
                   const void *context, TestRun *run) {
    const Graph *graph = test->builder.graph;
    Tensor inputs[MOST_INPUTS] = {0};
    for (int i = 0; i < graph->input_count; i++)
        inputs[i] =
            for_requests(&test->inputs[i], graph->inputs[i]->kind == VALUE_STORED ? 1 : requests);

    *run = (TestRun){0};
    bool holds =
        test->builder.status == STATUS_OK &&
        test_run(graph, inputs, requests, &test->options, device, run, &test->error) == STATUS_OK;
    if (!holds)
        printf("  %s\n", test->error.message);
    for (int request = 0; holds && request < requests; request++)
        holds = request_holds(graph, inputs, run, request, formula, context);

    for (int i = 0; i < graph->input_count; i++) {
        if (!holds)
            printf("  input %d: %s %s%s\n", i, dtype_name(inputs[i].dtype),
                   shape_text(&test->inputs[i].shape).text,
                   graph->inputs[i]->kind == VALUE_STORED ? ", shared" : "");
        tensor_release(&inputs[i]);
    }
    return holds;
}
