/* The autotuner, on an op of the test's own whose candidates differ in known ways. */
#include <string.h>
#include <unistd.h>

#include "scheduler/passes/autotune.h"
#include "tests/unit/run_graph.h"
#include "tests/unit/test.h"

static const Op echo = {
    .name = "Echo",
    .inputs = PORTS({.name = "X", .types = TYPE(FP32), .group = 1}),
    .outputs = PORTS({.name = "Y", .types = TYPE(FP32), .group = 1}),
    .infer = op_infer_same,
};

static Status launch_slow(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    usleep(1000);
    memcpy(launch->outputs[0], launch->inputs[0], value_bytes(kernel->node->inputs[0]));
    return STATUS_OK;
}

static Status launch_lazy(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)kernel, (void)launch, (void)error;
    return STATUS_OK;
}

static size_t slow_workspace_bytes;

static Status prepare_slow(const Problem *problem, Kernel *kernel, Error *error) {
    (void)problem, (void)error;
    kernel->workspace_bytes = slow_workspace_bytes;
    return STATUS_OK;
}

static const Candidate slow = {
    &echo, DEVICE_CPU, "slow", "test", 1, .prepare = prepare_slow, .launch = launch_slow};
static const Candidate lazy = {&echo, DEVICE_CPU, "lazy", "test", 0, .launch = launch_lazy};
CANDIDATE_REGISTER(slow);
CANDIDATE_REGISTER(lazy);

static void check_slow_stays(size_t workspace_bytes, int measurements) {
    slow_workspace_bytes = workspace_bytes;
    TestGraph test;
    uint64_t seed = 1;
    Builder *b = test_graph_begin(&test);
    const Value *x = test_random_input(&test, DTYPE_FP32, SHAPE(5000), &seed);
    const Node *node = build_typed(b, &echo, INPUTS(x), 1, &(ValueType){x->dtype, x->shape}, "", 0);
    REQUIRE(node);
    Target target = {test_cpu(), test.options, test_cpu()->transfer_stream};
    Problem problem = {node, target.device, &target.options};
    Kernel kernel;
    REQUIRE(autotune_applies(&problem));
    REQUIRE_OK(kernel_prepare(&slow, &problem, &kernel, &test.error), test.error);

    Tuning tuning;
    CU_ASSERT_EQUAL(autotune_measure(&problem, &target, &kernel, &tuning), measurements > 0);
    CU_ASSERT_STRING_EQUAL(kernel.algorithm, "slow");
    CU_ASSERT_EQUAL(tuning.count, measurements);
    kernel_destroy(&kernel);
    test_graph_destroy(&test);
}

TEST(autotune, a_faster_kernel_with_a_wrong_answer_is_left_out) {
    check_slow_stays(0, 1);
}

TEST(autotune, no_rival_wins_because_the_first_kernel_got_no_workspace) {
    check_slow_stays((size_t)1 << 50, 0);
}
