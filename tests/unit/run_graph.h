/* Runs a graph from a test with no scheduler: every value gets memory of its own between guard
 * bytes, so a kernel that writes outside its outputs or workspace, or into an input, is caught. */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/core/candidate.h"
#include "kernels/core/device.h"
#include "kernels/core/tensor.h"

/* Devices that stay open for the whole program. test_gpu is NULL without a GPU. */
Device *test_cpu(void);
Device *test_gpu(void);

/* A graph being written with the Builder's calls. It must not move after test_graph_begin. */
typedef struct TestGraph {
    Builder builder;
    PlanOptions options;        /* the defaults; change them before running */
    const Candidate *candidate; /* if set, it runs the steps of its op, whatever was chosen */
    Error error;
    Tensor inputs[32];
} TestGraph;

Builder *test_graph_begin(TestGraph *test);
void test_graph_destroy(TestGraph *test);

/* Adds an input with these numbers, in row-major order. */
const Value *test_input(TestGraph *test, DType dtype, Shape shape, const double *numbers);

/* Adds an input of seeded random numbers: in [-2, 2) for floats, small for integers. */
const Value *test_random_input(TestGraph *test, DType dtype, Shape shape, uint64_t *seed);

void test_output(TestGraph *test, const Value *value);

/* Asks for gradients. `seeds` pairs each seeded value with its seed, which broadcasts to it; the
 * gradients of `asked` become the graph's next outputs. Call it once for a graph:
 *
 *     test_gradients(&test, INPUTS(y, dy), INPUTS(x, w));   // run.outputs[0] and [1] */
void test_gradients(TestGraph *test, Inputs seeds, Inputs asked);

typedef struct TestStep {
    const Op *op;
    const char *algorithm, *provider;
    Precision compute;
} TestStep;

/* What a run did. */
typedef struct TestRun {
    Tensor outputs[16];
    int step_count;
    TestStep steps[64];    /* the first of them */
    const char *algorithm; /* of the first step of an OP_PRODUCT, else of the first step */
    const char *provider;
    Precision compute;
    const char *last_provider; /* of the last step of an OP_PRODUCT, such as a backward one */
} TestRun;

/* Plans and runs. A builder's error, a Fault or a damaged guard comes back in test->error. */
Status test_graph_run(TestGraph *test, Device *device, TestRun *run);

/* The same for a graph from elsewhere, with one tensor for each input. With `requests` above 1 it
 * runs the batched plan: each VALUE_REQUEST input's tensor then holds that many requests' data. */
Status test_run(const Graph *graph, const Tensor *inputs, int requests, const PlanOptions *options,
                Device *device, TestRun *result, Error *error);

/* Only plans. The caller destroys the plan. */
typedef struct Plan Plan;
Status test_graph_plan(TestGraph *test, Device *device, Plan **plan);

void test_run_destroy(TestRun *run);

/* Whether two tensors have one type and shape, and |got - want| <= absolute + relative * |want|
 * everywhere. Infinities and NaNs must match. Prints the first difference. */
bool test_close(const Tensor *got, const Tensor *want, double absolute, double relative);
