/* Asks cuDNN, with no GPU, whether it knows our graphs as attention. It has no other engine for a
 * graph of two products round a softmax, so any offer is a fused one. */
#include <limits.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/attention/flash_graph_cuda.h"
#include "tests/unit/hopper_cuda.h"

static HeadStrides strides(bool packed, int64_t heads, int64_t length, int64_t size) {
    return (HeadStrides){heads * length * size, packed ? size : length * size,
                         packed ? heads * size : size};
}

/* Skipping every engine counts them without compiling any. */
static void expect_offers(Flash flash, bool packed, bool backward) {
    flash.q = strides(packed, flash.heads, flash.queries, flash.head_size);
    flash.k = strides(packed, flash.key_heads, flash.keys, flash.head_size);
    flash.v = strides(packed, flash.key_heads, flash.keys, flash.value_size);
    flash.y = strides(packed, flash.heads, flash.queries, flash.value_size);
    Error error;
    CudnnBuilder builder = {.error = &error};
    FlashSlot slots[CUDNN_BUILDER_MAX_ARGUMENTS];
    (backward ? flash_graph_backward : flash_graph_forward)(&builder, &flash, slots);
    PlanOptions options = plan_options_default();
    CudnnQuery query = hopper_query(&options, flash.dtype);
    query.skip = INT_MAX;
    CudnnPlan *plan = NULL;
    REQUIRE(cudnn_plan_create(&builder, &query, &plan, &(CudnnEngine){0}) != STATUS_OK);
    if (strstr(error.message, "cuDNN offers") == NULL || strstr(error.message, "offers 0") != NULL)
        TEST_FAIL("%s, %d queries, packed %d, backward %d: %s", dtype_name(flash.dtype),
                  (int)flash.queries, packed, backward, error.message);
}

TEST(cudnn, offers_fused_attention_forward_and_backward) {
    static const Flash problems[] = {
        {DTYPE_BF16, DTYPE_NONE, 4, 16, 16, 4096, 4096, 128, 128},
        {DTYPE_FP16, DTYPE_NONE, 2, 8, 2, 100, 150, 64, 32, .diagonal = 50},
        {DTYPE_BF16, DTYPE_NONE, 1, 8, 1, 1, 700, 256, 256, .diagonal = 700},
        {DTYPE_FP16, DTYPE_NONE, 1, 2, 1, 5, 7, 8, 8},
        {DTYPE_BF16, DTYPE_BF16, 2, 4, 4, 70, 77, 64, 64, 1, 1, 70},
        {DTYPE_FP16, DTYPE_FP16, 2, 12, 12, 128, 128, 64, 64, 2, 1, 1, .diagonal = 128},
        {DTYPE_FP16, DTYPE_FP32, 2, 4, 4, 90, 80, 64, 64, 2, 4, 90, .diagonal = 80},
    };
    if (!hopper_has_driver())
        return;
    for (int i = 0; i < 4 * COUNT_OF(problems); i++)
        expect_offers(problems[i / 4], i & 1, i & 2);
}

TEST(cudnn, offers_fused_attention_in_fp8) {
    Flash flash = {DTYPE_FP8E4M3, DTYPE_NONE, 2, 4, 2, 200, 300, 64, 128};
    if (!hopper_has_driver())
        return;
    expect_offers(flash, false, false);
    flash.diagonal = flash.keys;
    expect_offers(flash, true, false);
}
