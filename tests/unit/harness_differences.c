/* Gradients against central finite differences, in FP64 on the CPU. Each input is moved along a
 * random direction; the change in the outputs, weighted by the seeds, must be what its gradient
 * predicts. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tests/unit/harness.h"
#include "tests/unit/test.h"

/* Data within a step of a kink is rare, so a wrong rule is one that fails on several draws. */
enum { DRAWS = 3 };

static const double STEP = 1e-6;
static const double RELATIVE = 1e-6;
static const double ROUNDING = 1e-14; /* of an output, against its size or 1 */

typedef struct Check {
    TestGraph forward;
    Tensor inputs[HARNESS_MAX_INPUTS]; /* the forward graph's, and then the seeds */
    TestRun both;                      /* the outputs, and then the gradients */
    uint64_t seed;
    Error error;
} Check;

typedef struct Estimate {
    double slope;
    double allowance;
} Estimate;

static double element(const Tensor *tensor, int64_t index) {
    return dtype_load(tensor->dtype, tensor->data, index);
}

/* Runs forward with one input moved by `step` along the direction that the seed draws. */
static Status run_moved(Check *check, int input, double step, TestRun *run) {
    Tensor inputs[HARNESS_MAX_INPUTS];
    memcpy(inputs, check->inputs, sizeof inputs);
    const Tensor *start = &check->inputs[input];
    TRY(tensor_create(start->dtype, &start->shape, &inputs[input], &check->error));
    uint64_t direction = check->seed;
    for (int64_t i = 0; i < shape_count(&start->shape); i++)
        dtype_store(start->dtype, inputs[input].data, i,
                    element(start, i) + step * test_random_real(&direction));
    Status status = test_run(check->forward.builder.graph, inputs, 1, &check->forward.options,
                             test_cpu(), run, &check->error);
    tensor_release(&inputs[input]);
    return status;
}

static Estimate by_gradient(const Check *check, const Tensor *gradient) {
    uint64_t direction = check->seed;
    double slope = 0, squares = 0;
    for (int64_t i = 0; i < shape_count(&gradient->shape); i++) {
        double term = element(gradient, i) * test_random_real(&direction);
        if (isnan(term))
            continue; /* trial_draw allows that only beside an empty input */
        slope += term;
        squares += term * term;
    }
    return (Estimate){slope, RELATIVE * sqrt(squares)};
}

/* Outputs that are not finite, like the mean of nothing, have no slope to compare. */
static Estimate by_difference(const Check *check, const TestRun *below, const TestRun *above) {
    const Graph *graph = check->forward.builder.graph;
    const Tensor *seed = &check->inputs[graph->input_count];
    double change = 0, squares = 0;
    for (int output = 0; output < graph->output_count; output++) {
        if (!dtype_in(graph->outputs[output]->dtype, TYPES_FLOAT))
            continue;
        for (int64_t i = 0; i < shape_count(&seed->shape); i++) {
            double low = element(&below->outputs[output], i);
            if (!isfinite(low))
                continue;
            change += element(seed, i) * (element(&above->outputs[output], i) - low);
            squares += pow(element(seed, i) * fmax(fabs(low), 1), 2);
        }
        seed++;
    }
    return (Estimate){change / (2 * STEP), ROUNDING * sqrt(squares) / STEP};
}

static Status check_input(Check *check, int input, const Tensor *gradient) {
    TestRun below = {0}, above = {0};
    Status status = run_moved(check, input, -STEP, &below);
    if (status == STATUS_OK)
        status = run_moved(check, input, STEP, &above);
    if (status == STATUS_OK) {
        Estimate got = by_gradient(check, gradient), want = by_difference(check, &below, &above);
        if (!(fabs(got.slope - want.slope) <= got.allowance + want.allowance))
            status = FAIL(&check->error, STATUS_INTERNAL,
                          "along input %d the gradient gives %.9g, and differences %.9g", input,
                          got.slope, want.slope);
    }
    test_run_destroy(&below);
    test_run_destroy(&above);
    return status;
}

static Status check_draw(Check *check, const Variant *both) {
    const Graph *graph = check->forward.builder.graph;
    Status status =
        trial_draw(both, test_random(&check->seed), check->inputs, &check->both, &check->error);
    const Tensor *gradient = &check->both.outputs[graph->output_count];
    for (int i = 0; i < graph->input_count && status == STATUS_OK; i++)
        if (dtype_in(graph->inputs[i]->dtype, TYPES_FLOAT))
            status = check_input(check, i, gradient++);
    for (int i = 0; i < HARNESS_MAX_INPUTS; i++)
        tensor_release(&check->inputs[i]);
    test_run_destroy(&check->both);
    return status;
}

Verdict differences_check(const Variant *variant, uint64_t seed) {
    Variant forward = variant_widened(*variant), both = forward;
    forward.direction = DIRECTION_FORWARD;
    both.direction = DIRECTION_BOTH;
    Check check = {.seed = seed};
    Status status = variant_build(&forward, &check.forward);
    check.error = check.forward.error;
    int draws = status == STATUS_OK ? DRAWS : 0;
    for (int draw = 0; draw < draws && (draw == 0 || status != STATUS_OK); draw++)
        status = check_draw(&check, &both);
    test_graph_destroy(&check.forward);
    if (status == STATUS_OK)
        return VERDICT_AGREES;
    if (status == STATUS_INVALID_ARGUMENT && harness_expects_faults(variant->example->node->op))
        return VERDICT_NOT_APPLICABLE;
    char problem[512];
    variant_describe(&both, problem, sizeof problem);
    printf("  %s: %s\n", problem, check.error.message);
    return VERDICT_FAILS;
}
