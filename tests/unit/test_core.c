/* Datatypes, names, errors, pools, packing and the GPU-like mode's own rules. */
#include <math.h>
#include <string.h>

#include "kernels/core/minifloat.h"
#include "kernels/core/names.h"
#include "kernels/core/op.h"
#include "kernels/core/util.h"
#include "kernels/cpu/cpu.h"
#include "tests/unit/run_graph.h"
#include "tests/unit/test.h"

static const DType minifloats[] = {DTYPE_FP16, DTYPE_BF16, DTYPE_FP8E4M3, DTYPE_FP8E5M2};

TEST(core, minifloats_have_their_standard_landmarks) {
    CU_ASSERT_EQUAL(minifloat_decode(DTYPE_FP16, 0x3C00), 1);
    CU_ASSERT_EQUAL(minifloat_decode(DTYPE_FP16, 0x7BFF), 65504);
    CU_ASSERT_EQUAL(minifloat_decode(DTYPE_FP16, 0x8001), -0x1p-24);
    CU_ASSERT_EQUAL(minifloat_decode(DTYPE_BF16, 0x4049), 3.140625);
    CU_ASSERT_EQUAL(minifloat_decode(DTYPE_FP8E4M3, 0x7E), 448);
    CU_ASSERT_EQUAL(minifloat_decode(DTYPE_FP8E5M2, 0x7B), 57344);
    CU_ASSERT_EQUAL(dtype_round(DTYPE_FP16, 65520), INFINITY);
    CU_ASSERT_EQUAL(dtype_round(DTYPE_FP8E4M3, -INFINITY), -448);
    CU_ASSERT(isnan(minifloat_decode(DTYPE_FP8E4M3, minifloat_encode(DTYPE_FP8E4M3, 1e3, false))));
}

TEST(core, every_minifloat_rounds_to_nearest_even) {
    for (int i = 0; i < COUNT_OF(minifloats); i++) {
        DType dtype = minifloats[i];
        int wrong = 0;
        for (uint16_t bits = 0; isfinite(minifloat_decode(dtype, bits + 1)); bits++) {
            double low = minifloat_decode(dtype, bits);
            double middle = (low + minifloat_decode(dtype, bits + 1)) / 2;
            wrong += minifloat_encode(dtype, low, false) != bits;
            wrong += minifloat_encode(dtype, nextafter(middle, 0), false) != bits;
            wrong += minifloat_encode(dtype, middle, false) != bits + bits % 2;
            wrong += minifloat_encode(dtype, nextafter(middle, INFINITY), false) != bits + 1;
        }
        CU_ASSERT_EQUAL(wrong, 0);
    }
}

TEST(core, floats_saturate_into_integers) {
    int64_t element;
    dtype_store(DTYPE_INT64, &element, 0, 1e19);
    CU_ASSERT_EQUAL(element, INT64_MAX);
    dtype_store(DTYPE_INT64, &element, 0, -INFINITY);
    CU_ASSERT_EQUAL(element, INT64_MIN);
    CU_ASSERT_EQUAL(dtype_round(DTYPE_INT8, -7.9), -7);
    CU_ASSERT_EQUAL(dtype_round(DTYPE_UINT8, 300), 255);
    CU_ASSERT_EQUAL(dtype_round(DTYPE_INT32, NAN), 0);
}

TEST(core, ops_are_found_as_people_type_them) {
    const Op *op;
    int rank;
    Error error;
    REQUIRE_OK(op_find("layer_norm", &op, &rank, &error), error);
    CU_ASSERT(op == op_named("LayerNormalization") && rank == 0);
    REQUIRE_OK(op_find("Conv2D", &op, &rank, &error), error);
    CU_ASSERT(op == op_named("Conv") && rank == 2);
    CU_ASSERT_EQUAL(op_find("Copy", &op, &rank, &error), STATUS_NOT_FOUND);
    CU_ASSERT_EQUAL(op_find("matmlu", &op, &rank, &error), STATUS_NOT_FOUND);
    CU_ASSERT_PTR_NOT_NULL(strstr(error.message, "MatMul"));
    CU_ASSERT(names_match_any("weight kernel_size", "KernelSize"));
    CU_ASSERT_FALSE(names_match_any("weight bias", "weight bias"));
}

TEST(core, a_long_message_is_cut_between_characters) {
    char euros[3 * 400 + 1] = "";
    for (int i = 0; i < 400; i++)
        memcpy(euros + 3 * i, "\xE2\x82\xAC", 4);
    Error error;
    error_format(&error, STATUS_INTERNAL, "x%s", euros);
    CU_ASSERT(strlen(error.message) > 600);
    CU_ASSERT_EQUAL(strlen(error.message) % 3, 1);
}

TEST(core, shapes_past_the_bound_are_refused_even_when_empty) {
    Error error;
    CU_ASSERT_EQUAL(shape_check(&SHAPE(1 << 22, 1 << 22), &error), STATUS_OK);
    CU_ASSERT_NOT_EQUAL(shape_check(&SHAPE(0, INT64_MAX, 2), &error), STATUS_OK);
    CU_ASSERT_NOT_EQUAL(shape_check(&SHAPE(1LL << 32, 1LL << 32), &error), STATUS_OK);
}

TEST(core, a_pool_reuses_blocks_and_keeps_its_limit) {
    Device *device;
    Error error;
    REQUIRE_OK(cpu_open(&(DeviceSettings){.memory_limit = 4 * MIB}, &device, &error), error);
    Buffer *first = buffer_pool_take(device->pool, MIB);
    void *address = buffer_data(first);
    buffer_release(first);
    first = buffer_pool_take(device->pool, MIB - 100);
    CU_ASSERT_PTR_EQUAL(buffer_data(first), address);
    CU_ASSERT_PTR_NULL(buffer_pool_take(device->pool, 3 * MIB + 1));
    buffer_release(first);
    first = buffer_pool_take(device->pool, 4 * MIB);
    CU_ASSERT_PTR_NOT_NULL(first);
    CU_ASSERT_EQUAL(buffer_pool_use(device->pool).kept, 0);
    buffer_release(first);
    device_close(device);
}

static size_t stocked_after(BufferPool *pool, size_t bytes, int misses) {
    for (int i = 0; i < misses; i++)
        CU_ASSERT_PTR_NULL(buffer_pool_take_idle(pool, bytes));
    buffer_pool_stock(pool);
    return buffer_pool_use(pool).kept;
}

TEST(core, a_pool_stocks_what_is_missed_again_and_displaces_nothing) {
    Device *device;
    Error error;
    REQUIRE_OK(cpu_open(&(DeviceSettings){.memory_limit = 8 * MIB}, &device, &error), error);
    BufferPool *pool = device->pool;
    CU_ASSERT_EQUAL(stocked_after(pool, 2 * MIB, 2), 0);
    CU_ASSERT_EQUAL(stocked_after(pool, 2 * MIB, 1), 2 * MIB);
    CU_ASSERT_EQUAL(stocked_after(pool, 7 * MIB, 3), 2 * MIB);
    CU_ASSERT_EQUAL(stocked_after(pool, 9 * MIB, 3), 2 * MIB);
    Buffer *taken = buffer_pool_take_idle(pool, 2 * MIB - 100);
    REQUIRE(taken != NULL);
    const char *data = buffer_data(taken);
    CU_ASSERT(buffer_holds(taken, data) && !buffer_holds(taken, data + 2 * MIB));
    CU_ASSERT_EQUAL(stocked_after(pool, 2 * MIB, 1), 0);
    buffer_release(taken);
    CU_ASSERT_EQUAL(buffer_pool_use(pool).in_use, 0);
    device_close(device);
}

TEST(core, the_gpu_like_mode_defers_work_and_polices_captures) {
    Device *device;
    Error error;
    REQUIRE_OK(cpu_open_simulated(&(DeviceSettings){0}, &device, &error), error);
    const Backend *backend = device->backend;
    Stream *stream = device->transfer_stream;
    int source = 7;
    int target = 0;
    REQUIRE_OK(backend->copy(stream, &target, &source, sizeof source, &error), error);
    CU_ASSERT_EQUAL(target, 0);
    REQUIRE_OK(stream_finish(stream, &error), error);
    CU_ASSERT_EQUAL(target, 7);

    Replay *replay = NULL;
    bool updated;
    REQUIRE_OK(backend->capture_begin(stream, &error), error);
    CU_ASSERT_NOT_EQUAL(stream_finish(stream, &error), STATUS_OK);
    CU_ASSERT_NOT_EQUAL(backend->capture_end(stream, &replay, &updated, &error), STATUS_OK);
    CU_ASSERT_PTR_NULL(replay);
    device_close(device);
}

TEST(core, a_complex_scalar_is_real) {
    TestGraph test;
    Builder *b = test_graph_begin(&test);
    const float *narrow = build_scalar(b, DTYPE_COMPLEX64, 1.5)->constant;
    const double *wide = build_scalar(b, DTYPE_COMPLEX128, -2)->constant;
    CU_ASSERT(narrow[0] == 1.5F && narrow[1] == 0 && wide[0] == -2 && wide[1] == 0);
    test_graph_destroy(&test);
}
