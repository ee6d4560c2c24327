/* The packing of small and huge plans, and the bound on a pass's time. */
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/passes/effort.h"
#include "scheduler/passes/packing.h"
#include "tests/unit/run_graph.h"
#include "tests/unit/test.h"

enum { UNIT = 256, LONGEST_LIFE = 8 };

/* Walks through the steps, marking each unit of the arena as its block comes to life. */
static void check_packing(const Block *blocks, int count, int steps, const Packing *packing) {
    int *busy_until = calloc(packing->arena_bytes / UNIT + 1, sizeof *busy_until);
    size_t *live = calloc((size_t)steps + LONGEST_LIFE + 1, sizeof *live);
    REQUIRE(busy_until && live);
    size_t peak = 0;
    for (const Block *block = blocks; block < blocks + count; block++) {
        REQUIRE(block->offset + block->bytes <= packing->arena_bytes);
        for (size_t at = block->offset; at < block->offset + block->bytes; at += UNIT) {
            REQUIRE(busy_until[at / UNIT] <= block->first);
            busy_until[at / UNIT] = block->last + 1;
        }
        for (int step = block->first; step <= block->last; step++) {
            live[step] += block->bytes;
            peak = max_size(peak, live[step]);
        }
    }
    CU_ASSERT_EQUAL(packing->live_bytes, peak);
    CU_ASSERT(packing->arena_bytes <= 4 * peak);
    free(busy_until);
    free(live);
}

static void pack_at_random(int count, uint64_t seed) {
    Block *blocks = calloc((size_t)count, sizeof *blocks);
    REQUIRE(blocks);
    int step = 0;
    for (int i = 0; i < count; i++) {
        step += (int)test_random_between(&seed, 0, 1);
        int last = step + (int)test_random_between(&seed, 0, LONGEST_LIFE);
        blocks[i] = (Block){UNIT * (size_t)test_random_between(&seed, 0, 40), step, last};
    }
    Error error;
    Packing packing;
    REQUIRE_OK(packing_place(blocks, count, &packing, &error), error);
    check_packing(blocks, count, step, &packing);
    free(blocks);
}

TEST(packing, blocks_never_overlap_and_their_peak_is_exact) {
    for (uint64_t seed = 0; seed < 50; seed++)
        pack_at_random(60, seed);
}

TEST(packing, so_too_past_the_blocks_that_are_placed_greedily) {
    pack_at_random(40000, 1);
}

TEST(packing, a_chain_needs_two_blocks) {
    Block blocks[60];
    for (int i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = (Block){1024, i, i + 1};
    Error error;
    Packing packing;
    REQUIRE_OK(packing_place(blocks, COUNT_OF(blocks), &packing, &error), error);
    CU_ASSERT_EQUAL(packing.arena_bytes, 2048);
}

TEST(effort, only_the_time_that_a_pass_has_worked_counts) {
    const int64_t too_long = (EFFORT_MOST_SECONDS + 1) * 1000000000LL;
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    Effort effort = effort_begin();
    effort.clock_ns -= too_long;
    CU_ASSERT(effort_check_time(builder, &effort));
    effort.thread_ns -= too_long;
    CU_ASSERT_FALSE(effort_check_time(builder, &effort));
    CU_ASSERT_EQUAL(builder->status, STATUS_TOO_LARGE);
    CU_ASSERT(strstr(test.error.message, "30 seconds") != NULL);
    test_graph_destroy(&test);
}
