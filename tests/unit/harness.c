/* The sweep: every public op, in every type, on awkward shapes, alone and batched, and the same for
 * its gradients. It is spread over threads because on a GPU nearly all of its time goes into
 * compiling generated kernels. */
#include "tests/unit/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/core/names.h"
#include "kernels/core/util.h"
#include "scheduler/passes/passes.h"
#include "tests/unit/test.h"

enum { MAX_THREADS = 16, MIN_SHAPES = 4 };

/* These meet every shape, and so do all types of an op that takes none of these. Each other type
 * meets two, which differ from type to type. */
#define MAIN_TYPES (TYPE(FP32) | TYPE(FP16) | TYPE(BF16))

typedef struct Subject {
    Example example;
    Variant variants[HARNESS_MAX_VARIANTS];
    int variant_count;
    atomic_uint shapes_agreed; /* a bit for each variant */
    atomic_uint types_agreed;
    atomic_int failures;
} Subject;

typedef struct Sweep {
    Device *device;
    Direction direction;
    Subject *subjects;
    int subject_count;
    atomic_int next_task; /* a task is one subject in one type */
    atomic_int singles;
    atomic_int batches;
    atomic_int differences;
} Sweep;

static DTypeSet types_to_try(const Sweep *sweep, const Subject *subject) {
    DTypeSet types = variant_types(&subject->example);
    return sweep->direction == DIRECTION_FORWARD ? types : types & TYPES_FLOAT;
}

static int main_type_rank(DType dtype) {
    return __builtin_popcount(MAIN_TYPES & ((1U << dtype) - 1));
}

static void try_variant(Sweep *sweep, Subject *subject, DType dtype, int index) {
    Variant variant = variant_in_type(subject->variants[index], dtype);
    variant.direction = sweep->direction;
    uint64_t seed = (uint64_t)dtype * HARNESS_MAX_VARIANTS + (uint64_t)index;
    Verdict verdict = trial_run(&variant, sweep->device, false, seed);
    subject->failures += verdict == VERDICT_FAILS;
    if (verdict != VERDICT_AGREES)
        return;
    sweep->singles++;
    subject->shapes_agreed |= 1U << index;
    subject->types_agreed |= 1U << dtype;

    /* The three main types take turns, so that each shape is batched once with each request's own
     * operands and once with stored ones. */
    int turn = (index + main_type_rank(dtype)) % 3;
    variant.shares_operands = turn == 1;
    if (turn == 2 || (variant.shares_operands && subject->example.graph->input_count < 2))
        return;
    verdict = trial_run(&variant, sweep->device, true, seed);
    subject->failures += verdict == VERDICT_FAILS;
    sweep->batches += verdict == VERDICT_AGREES;
}

static void try_type(Sweep *sweep, Subject *subject, DType dtype) {
    int count = subject->variant_count;
    bool thorough = dtype_in(dtype, MAIN_TYPES) || !(variant_types(&subject->example) & MAIN_TYPES);
    for (int index = 0; index < count; index++)
        if (thorough || index == 1 % count || index == (int)dtype % count)
            try_variant(sweep, subject, dtype, index);
}

/* FP64 meets finite differences on every shape, and is then the reference for the main types. On a
 * GPU those take turns at the shapes, which keeps the number of kernels to compile down. */
static void try_gradients(Sweep *sweep, Subject *subject, DType dtype) {
    bool on_cpu = sweep->device->kind == DEVICE_CPU;
    for (int index = 0; index < subject->variant_count; index++) {
        if (dtype == DTYPE_FP32 && on_cpu) {
            Verdict verdict = differences_check(&subject->variants[index], (uint64_t)index);
            subject->failures += verdict == VERDICT_FAILS;
            sweep->differences += verdict == VERDICT_AGREES;
        }
        bool has_turn = dtype == DTYPE_FP64 ? index < 2 : index % 3 == main_type_rank(dtype);
        if (has_turn || !dtype_in(dtype, subject->types_agreed) || (on_cpu && dtype != DTYPE_FP64))
            try_variant(sweep, subject, dtype, index);
    }
}

static void *work(void *context) {
    Sweep *sweep = context;
    for (int task = sweep->next_task++; task < sweep->subject_count * DTYPE_END;
         task = sweep->next_task++) {
        Subject *subject = &sweep->subjects[task / DTYPE_END];
        DType dtype = (DType)(task % DTYPE_END);
        if (!dtype_in(dtype, types_to_try(sweep, subject)))
            continue;
        if (sweep->direction == DIRECTION_FORWARD)
            try_type(sweep, subject, dtype);
        else
            try_gradients(sweep, subject, dtype);
    }
    return NULL;
}

static bool is_differentiable(const Example *example) {
    Variant variant = variant_of_example(example);
    TestGraph test;
    DTypeSet inputs = 0, outputs = 0;
    REQUIRE_OK(variant_build(&variant, &test), test.error);
    const Graph *graph = test.builder.graph;
    for (int i = 0; i < graph->input_count; i++)
        inputs |= 1U << graph->inputs[i]->dtype;
    for (int i = 0; i < graph->output_count; i++)
        outputs |= 1U << graph->outputs[i]->dtype;
    test_graph_destroy(&test);
    return inputs & TYPES_FLOAT && outputs & TYPES_FLOAT;
}

/* Fails the test once, rather than in every trial, unless the lack is known. */
static bool lacks_gradient(const Example *example) {
    Variant variant = variant_of_example(example);
    variant.direction = DIRECTION_BACKWARD;
    TestGraph test;
    Target target = {test_cpu(), plan_options_default()};
    Graph *graph = NULL;
    bool lacks = variant_build(&variant, &test) == STATUS_OK &&
                 pass_gradient(test.builder.graph, &target, &graph, &test.error) != STATUS_OK;
    if (lacks && harness_expects_gradient(example->node->op))
        TEST_FAIL("%s", test.error.message);
    graph_destroy(graph);
    test_graph_destroy(&test);
    return lacks;
}

static void gather_subjects(Sweep *sweep) {
    const char *only = getenv("HARNESS_OPS");
    sweep->subjects = calloc((size_t)op_count(), sizeof *sweep->subjects);
    REQUIRE(sweep->subjects);
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        Subject *subject = &sweep->subjects[sweep->subject_count];
        bool wanted = !(op->flags & OP_INTERNAL) && (!only || names_match_any(only, op->name));
        if (!wanted || !harness_sweeps(op, sweep->direction) ||
            !example_decode(op, &subject->example))
            continue;
        if (sweep->direction != DIRECTION_FORWARD &&
            (!is_differentiable(&subject->example) || lacks_gradient(&subject->example))) {
            example_destroy(&subject->example);
            continue;
        }
        subject->variant_count = variant_list(&subject->example, subject->variants);
        sweep->subject_count++;
    }
}

static void check_subject(const Sweep *sweep, const Subject *subject) {
    const char *name = subject->example.node->op->name;
    int shapes = __builtin_popcount(subject->shapes_agreed);
    DTypeSet untried = types_to_try(sweep, subject) & ~subject->types_agreed;
    if (subject->failures > 0)
        TEST_FAIL("%s failed %d trials, listed above", name, subject->failures);
    else if (shapes < MIN_SHAPES)
        TEST_FAIL("%s ran on only %d shapes; give it an example whose sizes can vary", name,
                  shapes);
    else if (untried)
        TEST_FAIL("%s never ran in %s", name, dtype_set_text(untried).text);
}

static void sweep_on(Device *device, Direction direction) {
    Sweep sweep = {.device = device, .direction = direction};
    REQUIRE(test_cpu()); /* opened here, since only this thread may assert */
    gather_subjects(&sweep);

    pthread_t helpers[MAX_THREADS];
    int64_t wanted = min_i64(sysconf(_SC_NPROCESSORS_ONLN), MAX_THREADS) - 1;
    int started = 0;
    while (started < wanted && pthread_create(&helpers[started], NULL, work, &sweep) == 0)
        started++;
    work(&sweep);
    for (int i = 0; i < started; i++)
        pthread_join(helpers[i], NULL);

    printf("  %d ops on %s: %d single and %d batched runs agree with the reference\n",
           sweep.subject_count, device->name, sweep.singles, sweep.batches);
    if (sweep.differences > 0)
        printf("  %d problems agree with finite differences\n", sweep.differences);
    CU_ASSERT(sweep.singles > 0 && sweep.batches > 0);
    for (int i = 0; i < sweep.subject_count; i++) {
        check_subject(&sweep, &sweep.subjects[i]);
        example_destroy(&sweep.subjects[i].example);
    }
    free(sweep.subjects);
}

TEST(harness, every_op_on_the_cpu) {
    sweep_on(test_cpu(), DIRECTION_FORWARD);
}

TEST(harness, every_op_on_the_gpu) {
    if (test_gpu())
        sweep_on(test_gpu(), DIRECTION_FORWARD);
    else
        test_skip("no GPU");
}

TEST(harness, every_gradient_on_the_cpu) {
    sweep_on(test_cpu(), DIRECTION_BACKWARD);
}

TEST(harness, every_gradient_on_the_gpu) {
    if (test_gpu())
        sweep_on(test_gpu(), DIRECTION_BACKWARD);
    else
        test_skip("no GPU");
}
