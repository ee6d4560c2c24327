/* Generated kernels: that they compile with no GPU, and on a GPU agree with the evaluator. */
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/cuda/nvrtc_cubin.h"
#include "kernels/fusion/emit.h"
#include "tests/unit/fusion_graphs.h"
#include "tests/unit/test.h"

static void check_compiles(const char *name, const Schedule *schedule, int architecture) {
    Text source = {0}, cubin = {0};
    KernelArguments arguments;
    Error error;
    REQUIRE_OK(emit_kernel(schedule, &source, &arguments, &error), error);
    if (nvrtc_compile(source.data, architecture, &cubin, &error) != STATUS_OK)
        TEST_FAIL("%s: %s", name, error.message);
    else
        CU_ASSERT(cubin.length > 4 && memcmp(cubin.data, "\177ELF", 4) == 0);
    text_destroy(&source);
    text_destroy(&cubin);
}

TEST(fusion_cuda, every_schedule_compiles) {
    static const struct {
        const char *name;
        WalkKind kind;
        bool loops;
        bool splits;
    } cases[] = {
        {"batch norm", WALK_POINTWISE},
        {"gelu, several vectors", WALK_POINTWISE},
        {"norm", WALK_ROWS},
        {"norm, many rows", WALK_ROWS},
        {"softmax, split", WALK_ROWS, true, true},
        {"mean of columns", WALK_COLUMNS, true},
        {"searches, columns", WALK_COLUMNS, true, true},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        TestGraph test;
        fusion_sample_begin(&test, fusion_sample_named(cases[i].name));
        Graph *graph = fusion_apply(&test);
        Schedule schedule;
        fusion_schedule(graph, &schedule);
        CU_ASSERT_EQUAL(schedule.walk.kind, cases[i].kind);
        CU_ASSERT_EQUAL(schedule.loops, cases[i].loops);
        CU_ASSERT_EQUAL(schedule.splits > 1, cases[i].splits);
        check_compiles(cases[i].name, &schedule, 90);
        schedule.long_indices = true;
        check_compiles(cases[i].name, &schedule, 75);
        graph_destroy(graph);
        test_graph_destroy(&test);
    }
}

/* Applies as many functions as fit, from *id on, each to the result of the last. */
static void chain_formulas(Program *program, DType dtype, int *id) {
    *program = (Program){.instruction_count = 1, .load_count = 1, .access_count = 2};
    program->instructions[0] = (Instruction){INSTRUCTION_LOAD, dtype};
    for (; *id < SCALAR_END && program->instruction_count < PROGRAM_MAX_INSTRUCTIONS; ++*id) {
        if (!scalar_at((ScalarId)*id)->loops[cell_kind(dtype)])
            continue;
        uint8_t last = (uint8_t)(program->instruction_count - 1);
        program->instructions[program->instruction_count++] = (Instruction){
            INSTRUCTION_APPLY, dtype, (ScalarId)*id, .operand_count = 3, .operands = {last}};
    }
    program->accesses[1].instruction = program->instruction_count - 1;
}

TEST(fusion_cuda, every_formula_compiles) {
    static const DType types[] = {DTYPE_BF16, DTYPE_FP32, DTYPE_FP64, DTYPE_INT8, DTYPE_UINT64};
    for (int t = 0; t < COUNT_OF(types); t++) {
        for (int id = SCALAR_NONE + 1; id < SCALAR_END;) {
            Program program;
            Walk walk;
            Schedule schedule;
            chain_formulas(&program, types[t], &id);
            walk_plan(&program, &walk);
            schedule_plan(&walk, 1, &schedule);
            check_compiles(dtype_name(types[t]), &schedule, t % 2 ? 75 : 90);
        }
    }
}

/* Destroys the graph. */
static void check_against_cpu(TestGraph *test, double tolerance, const char *name, int number) {
    TestRun want, got;
    REQUIRE_OK(test_graph_run(test, test_cpu(), &want), test->error);
    if (test_graph_run(test, test_gpu(), &got) != STATUS_OK)
        TEST_FAIL("%s (%d): %s", name, number, test->error.message);
    else if (!fusion_runs_agree(test, &got, &want, tolerance))
        TEST_FAIL("%s (%d): the GPU differs from the CPU", name, number);
    test_run_destroy(&want);
    test_run_destroy(&got);
    test_graph_destroy(test);
}

/* A sum in another order can move a rounding to a 16-bit type by one place, and then another. */
static double tolerance_of(DType dtype) {
    if (dtype == DTYPE_BF16)
        return 1.0 / 64;
    if (dtype == DTYPE_FP16)
        return 1.0 / 512;
    return dtype == DTYPE_FP32 ? 1e-5 : 1e-12;
}

TEST(fusion_cuda, samples_agree_with_the_cpu) {
    if (!test_gpu()) {
        test_skip("no GPU");
        return;
    }
    for (int i = 0; i < fusion_sample_count; i++) {
        TestGraph test;
        fusion_sample_begin(&test, &fusion_samples[i]);
        check_against_cpu(&test, tolerance_of(fusion_samples[i].dtype), fusion_samples[i].name, i);
    }
}

/* These share kernels with the samples, so they cost few compilations. */
TEST(fusion_cuda, every_team_size_agrees_with_the_cpu) {
    if (!test_gpu()) {
        test_skip("no GPU");
        return;
    }
    static const int64_t sizes[] = {3, 5, 9, 17, 31, 33, 65, 255, 257, 1025, 4097, 8191};
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        FusionSample sample = *fusion_sample_named("softmax, short");
        int64_t length = sizes[i / 2];
        int64_t rows = 70001 / length | 1;
        sample.shape = i % 2 ? SHAPE(length, rows) : SHAPE(rows, length);
        sample.axes = i % 2 ? 1 : 2;
        TestGraph test;
        fusion_sample_begin(&test, &sample);
        check_against_cpu(&test, tolerance_of(sample.dtype), "softmax", i);
    }
}

TEST(fusion_cuda, random_graphs_agree_with_the_cpu) {
    if (!test_gpu()) {
        test_skip("no GPU");
        return;
    }
    for (int seed = 0; seed < 16; seed++) {
        TestGraph test;
        fusion_random_begin(&test, (uint64_t)seed, 12);
        check_against_cpu(&test, 0, "random graph", seed);
    }
}
