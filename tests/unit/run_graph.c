#include "tests/unit/run_graph.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/passes/plan.h"
#include "scheduler/run/devices.h"
#include "tests/unit/test.h"

/* The filling reads as NaN in every floating type, so memory that is read before it is written,
 * or an output that is never written, shows in the results. */
enum { GUARD_BYTES = DEVICE_ALIGNMENT, FILLING = 0xFF };

static DeviceList cpus;
static DeviceList gpus;

static void open_devices(void) {
    Error error;
    DeviceSettings settings = {.cache_dir = getenv("TEST_KERNEL_CACHE")};
    if (devices_open("cpu", &settings, &cpus, &error) != STATUS_OK)
        abort();
    if (devices_open("cuda:0", &settings, &gpus, &error) != STATUS_OK)
        printf("no GPU: %s\n", error.message);
}

Device *test_cpu(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_devices);
    return cpus.devices[0];
}

Device *test_gpu(void) {
    test_cpu();
    return gpus.count > 0 ? gpus.devices[0] : NULL;
}

Builder *test_graph_begin(TestGraph *test) {
    *test = (TestGraph){.options = plan_options_default()};
    test->builder = (Builder){graph_create(), test_cpu(), &test->options, .error = &test->error};
    REQUIRE(test->builder.graph);
    return &test->builder;
}

void test_graph_destroy(TestGraph *test) {
    for (int i = 0; i < COUNT_OF(test->inputs); i++)
        tensor_release(&test->inputs[i]);
    graph_destroy(test->builder.graph);
    test->builder.graph = NULL;
}

static const Value *add_input(TestGraph *test, DType dtype, Shape shape, Tensor **tensor) {
    Graph *graph = test->builder.graph;
    REQUIRE(graph->input_count < COUNT_OF(test->inputs));
    *tensor = &test->inputs[graph->input_count];
    REQUIRE_OK(tensor_create(dtype, &shape, *tensor, &test->error), test->error);
    Value *value = graph_add_value(graph, NULL, VALUE_REQUEST);
    REQUIRE(value && graph_add_input(graph, value));
    value->dtype = dtype;
    value->shape = shape;
    return value;
}

/* Complex elements count as two numbers, and BYTES handles as integers. */
static DType number_type(DType dtype) {
    if (dtype_in(dtype, TYPES_COMPLEX))
        return dtype == DTYPE_COMPLEX64 ? DTYPE_FP32 : DTYPE_FP64;
    return dtype == DTYPE_BYTES ? DTYPE_INT64 : dtype;
}

static int64_t number_count(const Tensor *tensor) {
    return (int64_t)(tensor->bytes / dtype_size(number_type(tensor->dtype)));
}

const Value *test_input(TestGraph *test, DType dtype, Shape shape, const double *numbers) {
    Tensor *tensor;
    const Value *value = add_input(test, dtype, shape, &tensor);
    dtype_convert(number_type(dtype), tensor->data, DTYPE_FP64, numbers, number_count(tensor));
    return value;
}

static double random_number(DType dtype, uint64_t *seed) {
    if (dtype == DTYPE_BOOL)
        return (double)test_random_between(seed, 0, 1);
    if (dtype_in(dtype, TYPES_INTEGER))
        return (double)test_random_between(seed, dtype_in(dtype, TYPES_SIGNED) ? -9 : 0, 9);
    return 2 * test_random_real(seed);
}

const Value *test_random_input(TestGraph *test, DType dtype, Shape shape, uint64_t *seed) {
    Tensor *tensor;
    const Value *value = add_input(test, dtype, shape, &tensor);
    DType numbers = number_type(dtype);
    for (int64_t i = 0, count = number_count(tensor); i < count; i++)
        dtype_store(numbers, tensor->data, i, random_number(numbers, seed));
    return value;
}

void test_output(TestGraph *test, const Value *value) {
    REQUIRE(graph_add_output(test->builder.graph, value));
}

void test_gradients(TestGraph *test, Inputs seeds, Inputs asked) {
    Builder *builder = &test->builder;
    const Value *chain = NULL;
    for (int i = 0; i + 1 < seeds.count; i += 2)
        chain = BUILD(builder, "Seed", seeds.values[i], seeds.values[i + 1], chain);
    for (int i = 0; i < asked.count; i++)
        test_output(test, BUILD(builder, "Grad", asked.values[i], chain));
}

/* A run in which every value and workspace has its own stretch of one block, between guards. */
typedef struct GuardedRun {
    Plan *plan;
    size_t bytes;
    unsigned char *before; /* the block as it goes to the device */
    unsigned char *after;
} GuardedRun;

static size_t reserve(GuardedRun *run, size_t bytes) {
    size_t offset = run->bytes;
    run->bytes += align_up(bytes, DEVICE_ALIGNMENT) + GUARD_BYTES;
    return offset;
}

static void spread_out(GuardedRun *run) {
    Plan *plan = run->plan;
    run->bytes = GUARD_BYTES + GUARD_BYTES; /* the first half of these holds the Fault */
    for (int id = 0; id < plan->graph->value_count; id++) {
        const Value *value = plan->graph->values[id];
        bool view = value->producer && value->producer->op->flags & OP_VIEW;
        size_t offset = view ? plan->places[value->producer->inputs[0]->id].offset
                             : reserve(run, value_bytes(value));
        plan->places[id] = (Place){SPACE_ARENA, offset};
    }
    for (int i = 0; i < plan->step_count; i++)
        plan->steps[i].workspace_offset = reserve(run, plan->steps[i].kernel.workspace_bytes);
}

static void fill_block(GuardedRun *run, const Tensor *inputs) {
    const Plan *plan = run->plan;
    memset(run->before, FILLING, run->bytes);
    memset(run->before, 0, sizeof(Fault));
    for (int id = 0; id < plan->graph->value_count; id++) {
        const Value *value = plan->graph->values[id];
        if (value->kind == VALUE_CONSTANT)
            memcpy(run->before + plan->places[id].offset, value->constant, value_bytes(value));
    }
    for (int i = 0; i < plan->graph->input_count; i++) {
        const Value *input = plan->graph->inputs[i];
        if (value_bytes(input) > 0)
            memcpy(run->before + plan->places[input->id].offset, inputs[i].data,
                   value_bytes(input));
    }
}

static Status run_on_device(GuardedRun *run, Error *error) {
    Device *device = run->plan->device;
    /* Streams are slow to make on a GPU, so runs take turns on the device's own. */
    Buffer *block;
    TRY(device_allocate(device, run->bytes, &block, error));
    PlanMemory memory = {.arena = buffer_data(block), .fault = buffer_data(block)};
    Status status = device_transfer(device, memory.arena, run->before, run->bytes, error);
    if (device->kind == DEVICE_CUDA)
        pthread_mutex_lock(&device->transfer_lock);
    if (status == STATUS_OK)
        status = plan_launch(run->plan, 0, run->plan->step_count, device->transfer_stream, &memory,
                             error);
    if (device->kind == DEVICE_CUDA)
        pthread_mutex_unlock(&device->transfer_lock);
    if (status == STATUS_OK)
        status = device_transfer(device, run->after, memory.arena, run->bytes, error);
    buffer_release(block);
    return status;
}

/* Copies what steps may write into `before`; then any difference is a stray write. */
static Status check_guards(GuardedRun *run, Error *error) {
    const Plan *plan = run->plan;
    for (int i = 0; i < plan->step_count; i++) {
        const Step *step = &plan->steps[i];
        size_t offset = step->workspace_offset;
        memcpy(run->before + offset, run->after + offset, step->kernel.workspace_bytes);
        for (int port = 0; port < step->kernel.node->output_count; port++) {
            const Value *output = step->kernel.node->outputs[port];
            offset = output ? plan->places[output->id].offset : 0;
            memcpy(run->before + offset, run->after + offset, output ? value_bytes(output) : 0);
        }
    }
    size_t checked = run->bytes - sizeof(Fault);
    if (memcmp(run->before + sizeof(Fault), run->after + sizeof(Fault), checked) != 0)
        return FAIL(error, STATUS_INTERNAL, "a kernel wrote outside its outputs and workspace");
    return STATUS_OK;
}

static Status collect(const GuardedRun *run, TestRun *result, Error *error) {
    const Plan *plan = run->plan;
    if (plan->graph->output_count > COUNT_OF(result->outputs))
        return FAIL(error, STATUS_INTERNAL, "too many outputs for a TestRun");
    for (int i = 0; i < plan->graph->output_count; i++) {
        const Value *output = plan->graph->outputs[i];
        Tensor *tensor = &result->outputs[i];
        TRY(tensor_create(output->dtype, &output->shape, tensor, error));
        memcpy(tensor->data, run->after + plan->places[output->id].offset, tensor->bytes);
    }
    result->step_count = plan->step_count;
    for (int i = 0; i < plan->step_count; i++)
        if (plan->steps[i].kernel.node->op->flags & OP_PRODUCT)
            result->last_provider = plan->steps[i].kernel.provider;
    for (int i = plan->step_count - 1, product = 0; i >= 0; i--) {
        const Kernel *kernel = &plan->steps[i].kernel;
        if (i < COUNT_OF(result->steps))
            result->steps[i] =
                (TestStep){kernel->node->op, kernel->algorithm, kernel->provider, kernel->compute};
        if (product && !(kernel->node->op->flags & OP_PRODUCT))
            continue;
        product = (kernel->node->op->flags & OP_PRODUCT) != 0;
        result->algorithm = kernel->algorithm;
        result->provider = kernel->provider;
        result->compute = kernel->compute;
    }
    return STATUS_OK;
}

static Status run_guarded(GuardedRun *run, const Tensor *inputs, TestRun *result, Error *error) {
    spread_out(run);
    run->before = malloc(run->bytes);
    run->after = malloc(run->bytes);
    if (!run->before || !run->after)
        return FAIL_NO_MEMORY(error);
    fill_block(run, inputs);
    TRY(run_on_device(run, error));
    TRY(check_guards(run, error));
    TRY(plan_check_fault(run->plan, (const Fault *)run->after, error));
    return collect(run, result, error);
}

static Status impose(const Candidate *candidate, Plan *plan, const PlanOptions *options,
                     Error *error) {
    for (int i = 0; i < plan->step_count; i++) {
        Kernel *kernel = &plan->steps[i].kernel;
        Problem problem = {kernel->node, plan->device, options};
        if (problem.node->op != candidate->op)
            continue;
        kernel_destroy(kernel);
        TRY(kernel_prepare(candidate, &problem, kernel, error));
    }
    return STATUS_OK;
}

static Status make_plan(const Graph *graph, const Tensor *inputs, int requests,
                        const Target *target, Plan **plan, Error *error) {
    const void **data = calloc((size_t)graph->input_count + 1, sizeof *data);
    if (!data)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < graph->input_count; i++)
        data[i] = inputs[i].data;
    Graph *inferred = NULL;
    Graph *expanded = NULL;
    Status status = pass_infer(graph, data, target, &inferred, error);
    if (status == STATUS_OK)
        status = pass_expand(inferred, target, &expanded, error);
    if (status == STATUS_OK)
        status = plan_create(expanded, requests, NULL, target, plan, error);
    graph_destroy(expanded);
    graph_destroy(inferred);
    free(data);
    return status;
}

Status test_graph_plan(TestGraph *test, Device *device, Plan **plan) {
    TRY(test->builder.status);
    Target target = {device, test->options};
    return make_plan(test->builder.graph, test->inputs, 1, &target, plan, &test->error);
}

static Status run_with(const Candidate *candidate, const Graph *graph, const Tensor *inputs,
                       int requests, const PlanOptions *options, Device *device, TestRun *result,
                       Error *error) {
    *result = (TestRun){0};
    Target target = {device, *options};
    GuardedRun run = {0};
    Status status = make_plan(graph, inputs, requests, &target, &run.plan, error);
    if (status == STATUS_OK && candidate)
        status = impose(candidate, run.plan, options, error);
    if (status == STATUS_OK)
        status = run_guarded(&run, inputs, result, error);
    if (status != STATUS_OK)
        test_run_destroy(result);
    free(run.before);
    free(run.after);
    plan_destroy(run.plan);
    return status;
}

Status test_run(const Graph *graph, const Tensor *inputs, int requests, const PlanOptions *options,
                Device *device, TestRun *result, Error *error) {
    return run_with(NULL, graph, inputs, requests, options, device, result, error);
}

Status test_graph_run(TestGraph *test, Device *device, TestRun *run) {
    *run = (TestRun){0};
    TRY(test->builder.status);
    return run_with(test->candidate, test->builder.graph, test->inputs, 1, &test->options, device,
                    run, &test->error);
}

void test_run_destroy(TestRun *run) {
    for (int i = 0; i < COUNT_OF(run->outputs); i++)
        tensor_release(&run->outputs[i]);
}

static bool element_close(const Tensor *got, const Tensor *want, int64_t i, double absolute,
                          double relative) {
    DType dtype = number_type(want->dtype);
    if (dtype_in(dtype, TYPES_INTEGER))
        return dtype_load_integer(dtype, got->data, i) == dtype_load_integer(dtype, want->data, i);
    double a = dtype_load(dtype, got->data, i);
    double b = dtype_load(dtype, want->data, i);
    if (!isfinite(b))
        return isnan(b) ? isnan(a) : a == b;
    return fabs(a - b) <= absolute + relative * fabs(b);
}

bool test_close(const Tensor *got, const Tensor *want, double absolute, double relative) {
    if (got->dtype != want->dtype || !shape_equal(&got->shape, &want->shape)) {
        printf("  got %s %s, not %s %s\n", dtype_name(got->dtype), shape_text(&got->shape).text,
               dtype_name(want->dtype), shape_text(&want->shape).text);
        return false;
    }
    DType dtype = number_type(want->dtype);
    for (int64_t i = 0, count = number_count(want); i < count; i++) {
        if (element_close(got, want, i, absolute, relative))
            continue;
        printf("  element %" PRId64 " of %s %s is %.9g, not %.9g\n", i, dtype_name(want->dtype),
               shape_text(&want->shape).text, dtype_load(dtype, got->data, i),
               dtype_load(dtype, want->data, i));
        return false;
    }
    return true;
}
