/* One trial: seeded data for a variant, its reference, a run, and the comparison. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/harness.h"
#include "tests/unit/test.h"

enum { BATCH = 3 };

/* An output may be off by relative * (|want| + the outputs' root mean square), since a sum that
 * cancels keeps the error of its terms, plus noise * sqrt(the longest axis) for accumulation.
 * Types that are not listed must match exactly, but for complex products, whose parts count. */
typedef struct Tolerance {
    double relative;
    double noise;
} Tolerance;

static const Tolerance tolerances[DTYPE_END] = {
    [DTYPE_FP64] = {1e-13, 1e-14},
    [DTYPE_FP32] = {1e-5, 1e-6}, /* far tighter than TF32 could meet */
    [DTYPE_FP16] = {0x1p-10, 1e-6},
    [DTYPE_BF16] = {0x1p-7, 1e-6},
};

/* Data is drawn from each of these in turn, until it is within the op's domain. */
typedef enum Domain { DOMAIN_SIGNED, DOMAIN_POSITIVE, DOMAIN_EXAMPLE, DOMAIN_COUNT } Domain;

typedef struct Request {
    Tensor inputs[HARNESS_MAX_INPUTS];
    TestRun reference;
} Request;

typedef struct Trial {
    const Variant *variant;
    TestGraph graph;
    TestGraph wide_graph;
    int ports[HARNESS_MAX_INPUTS]; /* of each of the graph's inputs; 0 for a seed */
    int input_count;
    int request_count;
    Request requests[BATCH];
    uint64_t seed;
    Error error;
} Trial;

/* Magnitudes gather round 1 on a log scale, so that neither long products nor quotients leave a
 * type's range. */
static double draw_number(DType dtype, Domain domain, uint64_t *seed) {
    if (dtype == DTYPE_BOOL)
        return (double)test_random_between(seed, 0, 1);
    double magnitude = (double)test_random_between(seed, 1, 5);
    if (!dtype_in(dtype, TYPES_INTEGER)) {
        double exponent = test_random_real(seed);
        magnitude = exp2(exponent + test_random_real(seed));
    }
    bool signs = domain == DOMAIN_SIGNED && !dtype_in(dtype, TYPES_UNSIGNED);
    return signs && test_random_real(seed) < 0 ? -magnitude : magnitude;
}

/* A complex number is two of these. */
static DType part_of(DType dtype) {
    return dtype == DTYPE_COMPLEX64 ? DTYPE_FP32 : dtype == DTYPE_COMPLEX128 ? DTYPE_FP64 : dtype;
}

/* Integers that stay as the example has them are likely indices, so they take its numbers. */
static void fill(Tensor *tensor, const Tensor *example, Domain domain, uint64_t *seed) {
    DType part = part_of(tensor->dtype);
    int64_t choices = shape_count(&example->shape);
    bool indices = tensor->dtype == example->dtype && dtype_in(part, TYPES_INTEGER);
    bool copies = choices > 0 && (indices || domain == DOMAIN_EXAMPLE);
    for (int64_t i = 0; i < (int64_t)(tensor->bytes / dtype_size(part)); i++) {
        double number = copies ? dtype_load(example->dtype, example->data,
                                            test_random_between(seed, 0, choices - 1))
                               : draw_number(part, domain, seed);
        dtype_store(part, tensor->data, i, number);
    }
}

static Status convert(const Tensor *tensor, DType dtype, Tensor *converted, Error *error) {
    if (dtype == tensor->dtype) {
        *converted = tensor_retain(tensor);
        return STATUS_OK;
    }
    TRY(tensor_create(dtype, &tensor->shape, converted, error));
    dtype_convert(dtype, converted->data, tensor->dtype, tensor->data, shape_count(&tensor->shape));
    return STATUS_OK;
}

static void release_all(Tensor tensors[HARNESS_MAX_INPUTS]) {
    for (int i = 0; i < HARNESS_MAX_INPUTS; i++)
        tensor_release(&tensors[i]);
}

static const Graph *graph_of(const Trial *trial) {
    return trial->graph.builder.graph;
}

static bool is_shared(const Trial *trial, int input) {
    return graph_of(trial)->inputs[input]->kind == VALUE_STORED;
}

static Status draw_inputs(Trial *trial, Request *request, Domain domain) {
    release_all(request->inputs);
    for (int i = 0; i < trial->input_count; i++) {
        const Value *value = graph_of(trial)->inputs[i];
        if (is_shared(trial, i) && request != trial->requests) {
            request->inputs[i] = tensor_retain(&trial->requests[0].inputs[i]);
            continue;
        }
        TRY(tensor_create(value->dtype, &value->shape, &request->inputs[i], &trial->error));
        fill(&request->inputs[i], &trial->variant->example->inputs[trial->ports[i]], domain,
             &trial->seed);
    }
    return STATUS_OK;
}

static Status run_reference(Trial *trial, Request *request) {
    const Graph *graph = trial->wide_graph.builder.graph;
    Tensor wide[HARNESS_MAX_INPUTS] = {0};
    Status status = STATUS_OK;
    for (int i = 0; i < trial->input_count && status == STATUS_OK; i++)
        status = convert(&request->inputs[i], graph->inputs[i]->dtype, &wide[i], &trial->error);
    test_run_destroy(&request->reference);
    request->reference = (TestRun){0};
    if (status == STATUS_OK)
        status = test_run(graph, wide, 1, &trial->wide_graph.options, test_cpu(),
                          &request->reference, &trial->error);
    release_all(wide);
    return status;
}

/* NaN would agree with NaN whatever the kernel did. Only an empty input, as in the mean of
 * nothing, is a reason for one. */
static bool has_stray_nan(const Trial *trial, const Request *request) {
    for (int i = 0; i < trial->input_count; i++)
        if (request->inputs[i].bytes == 0)
            return false;
    for (int i = 0; i < graph_of(trial)->output_count; i++) {
        const Tensor *output = &request->reference.outputs[i];
        int64_t count = dtype_in(output->dtype, TYPES_FLOAT) ? shape_count(&output->shape) : 0;
        for (int64_t k = 0; k < count; k++)
            if (isnan(dtype_load(output->dtype, output->data, k)))
                return true;
    }
    return false;
}

static Status draw_requests(Trial *trial) {
    for (Domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        bool clean = true;
        for (int r = 0; r < trial->request_count && clean; r++) {
            TRY(draw_inputs(trial, &trial->requests[r], domain));
            TRY(run_reference(trial, &trial->requests[r]));
            clean = !has_stray_nan(trial, &trial->requests[r]);
        }
        if (clean)
            return STATUS_OK;
    }
    return FAIL(&trial->error, STATUS_INTERNAL, "it gives NaN even on its example's numbers");
}

/* Input `input` of the run: the requests' data one after another, unless they share it. */
static Status gather_input(Trial *trial, int input, Tensor *gathered) {
    const Tensor *first = &trial->requests[0].inputs[input];
    if (trial->request_count == 1 || is_shared(trial, input)) {
        *gathered = tensor_retain(first);
        return STATUS_OK;
    }
    Shape shape = first->shape;
    shape_insert(&shape, 0, trial->request_count);
    TRY(tensor_create(first->dtype, &shape, gathered, &trial->error));
    for (int r = 0; r < trial->request_count && first->bytes > 0; r++)
        memcpy((char *)gathered->data + r * first->bytes, trial->requests[r].inputs[input].data,
               first->bytes);
    return STATUS_OK;
}

static Status run_on(Trial *trial, Device *device, TestRun *run) {
    Tensor inputs[HARNESS_MAX_INPUTS] = {0};
    Status status = STATUS_OK;
    for (int i = 0; i < trial->input_count && status == STATUS_OK; i++)
        status = gather_input(trial, i, &inputs[i]);
    if (status == STATUS_OK)
        status = test_run(graph_of(trial), inputs, trial->request_count, &trial->graph.options,
                          device, run, &trial->error);
    release_all(inputs);
    return status;
}

static double root_mean_square(const Tensor *tensor) {
    DType part = part_of(tensor->dtype);
    int64_t count = (int64_t)(tensor->bytes / dtype_size(part));
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        double number = dtype_load(part, tensor->data, i);
        sum += isfinite(number) ? number * number : 0;
    }
    return count ? sqrt(sum / (double)count) : 0;
}

static bool agrees(const Trial *trial, const Tensor *got, const Tensor *want) {
    bool multiplies = trial->variant->example->node->op->flags & OP_PRODUCT;
    Tolerance tolerance = tolerances[multiplies ? part_of(got->dtype) : got->dtype];
    if (tolerance.relative == 0)
        return test_close(got, want, 0, 0);
    /* Attention's gradient is a chain of products, and rounds its operands to 16 bits at each.
     * That error follows the terms, which are drawn near 1, however small their sum is. */
    bool chains_products = trial->variant->direction != DIRECTION_FORWARD &&
                           op_algorithm(trial->variant->example->node->op, "unfused");
    double typical = root_mean_square(want);
    if (chains_products && dtype_size(got->dtype) == 2)
        typical = 8 * fmax(typical, 1);

    int64_t longest = 1;
    for (int i = 0; i < trial->input_count; i++) {
        const Shape *shape = &graph_of(trial)->inputs[i]->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            longest = max_i64(longest, shape->dims[axis]);
    }
    double absolute = tolerance.relative * typical + tolerance.noise * sqrt((double)longest);
    return test_close(got, want, absolute, tolerance.relative);
}

static Status compare_output(Trial *trial, const Tensor *output, int index, int request) {
    const Value *declared = graph_of(trial)->outputs[index];
    size_t bytes = value_bytes(declared);
    if (output->dtype != declared->dtype || output->bytes != bytes * trial->request_count)
        return FAIL(&trial->error, STATUS_INTERNAL, "output %d is %s %s, not as inferred", index,
                    dtype_name(output->dtype), shape_text(&output->shape).text);

    void *data = bytes ? (char *)output->data + request * bytes : NULL;
    Tensor got = {declared->dtype, declared->shape, data, bytes};
    Tensor want;
    TRY(convert(&trial->requests[request].reference.outputs[index], got.dtype, &want,
                &trial->error));
    bool same = shape_equal(&got.shape, &want.shape) && agrees(trial, &got, &want);
    tensor_release(&want);
    if (same)
        return STATUS_OK;
    return FAIL(&trial->error, STATUS_INTERNAL, "output %d of request %d is not the reference's",
                index, request);
}

/* Tells an op that does not batch from a device that lacks the batched kernel. */
static bool batches_on_the_cpu(Trial *trial) {
    Error refusal = trial->error;
    TestRun run = {0};
    bool batches = run_on(trial, test_cpu(), &run) != STATUS_UNSUPPORTED;
    test_run_destroy(&run);
    trial->error = refusal;
    return batches;
}

static Verdict judge(Trial *trial, Device *device, TestRun *run) {
    Status status = draw_requests(trial);
    if (status == STATUS_INVALID_ARGUMENT &&
        harness_expects_faults(trial->variant->example->node->op))
        return VERDICT_NOT_APPLICABLE;
    if (status != STATUS_OK) {
        error_prefix(&trial->error, "in the reference, ");
        return VERDICT_FAILS;
    }
    status = run_on(trial, device, run);
    if (status == STATUS_UNSUPPORTED && trial->request_count > 1 && !batches_on_the_cpu(trial))
        return VERDICT_NOT_APPLICABLE;
    for (int r = 0; r < trial->request_count; r++)
        for (int i = 0; i < graph_of(trial)->output_count && status == STATUS_OK; i++)
            status = compare_output(trial, &run->outputs[i], i, r);
    return status == STATUS_OK ? VERDICT_AGREES : VERDICT_FAILS;
}

static Status build_graphs(Trial *trial) {
    const Example *example = trial->variant->example;
    for (int port = 0; port < example->node->input_count; port++)
        if (example_is_data_input(example, port))
            trial->ports[trial->input_count++] = port;

    Variant wide = variant_widened(*trial->variant);
    Status status = variant_build(trial->variant, &trial->graph);
    Status wide_status = variant_build(&wide, &trial->wide_graph);
    trial->error = status != STATUS_OK ? trial->graph.error : trial->wide_graph.error;
    trial->input_count = graph_of(trial)->input_count; /* with the seeds */
    return status != STATUS_OK ? status : wide_status;
}

Status trial_draw(const Variant *variant, uint64_t seed, Tensor inputs[HARNESS_MAX_INPUTS],
                  TestRun *reference, Error *error) {
    Trial trial = {.variant = variant, .request_count = 1, .seed = seed};
    Status status = build_graphs(&trial);
    if (status == STATUS_OK)
        status = draw_requests(&trial);
    memcpy(inputs, trial.requests[0].inputs, sizeof trial.requests[0].inputs);
    *reference = trial.requests[0].reference;
    *error = trial.error;
    test_graph_destroy(&trial.graph);
    test_graph_destroy(&trial.wide_graph);
    return status;
}

Verdict trial_run(const Variant *variant, Device *device, bool batched, uint64_t seed) {
    Trial trial = {.variant = variant, .request_count = batched ? BATCH : 1, .seed = seed};
    TestRun run = {0};
    Verdict verdict =
        build_graphs(&trial) == STATUS_OK ? judge(&trial, device, &run) : VERDICT_FAILS;
    if (verdict == VERDICT_FAILS) {
        char problem[512];
        variant_describe(variant, problem, sizeof problem);
        printf("  %s on %s%s%s, by %s: %s\n", problem, device->name, batched ? ", batched" : "",
               variant->shares_operands ? " with stored operands" : "",
               run.provider ? run.provider : "no kernel", trial.error.message);
    }
    test_run_destroy(&run);
    for (int r = 0; r < BATCH; r++) {
        release_all(trial.requests[r].inputs);
        test_run_destroy(&trial.requests[r].reference);
    }
    test_graph_destroy(&trial.graph);
    test_graph_destroy(&trial.wide_graph);
    return verdict;
}
