/* Tensors as JSON text: what is read, what is printed, and what is refused. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/formats/chars.h"
#include "api/json/element.h"
#include "api/json/numbers.h"
#include "api/json_write.h"
#include "api/tensor_json.h"
#include "kernels/core/util.h"
#include "tests/unit/test.h"

/* The body gets memory of its exact size, so that the sanitizer sees a read past its NUL. */
static Status read_text(const char *text, size_t length, Tensor *tensor, Error *error) {
    char *body = malloc(length + 1);
    REQUIRE(body);
    memcpy(body, text, length);
    body[length] = '\0';
    Status status = tensor_json_read(body, length, tensor, error);
    free(body);
    return status;
}

static Status read_typed(const char *type, const char *data, Tensor *tensor, Error *error) {
    char body[512];
    snprintf(body, sizeof body, "{\"datatype\": \"%s\", \"data\": %s}", type, data);
    return read_text(body, strlen(body), tensor, error);
}

typedef struct Case {
    const char *type;
    const char *data;
    const char *expected; /* in what is printed, or in the message */
} Case;

static const Case ACCEPTED[] = {
    {"FP32", "[[1, 2.5], [-0, 1e-60]]", "[2,2],\"data\":[1,2.5,-0.0,0]"},
    {"FP32", "[0.1, 16777217, 3.4028235e38, 1e-45]", "[0.1,16777216,3.4028235e+38,1e-45]"},
    {"FP32", "[NaN, \"NaN\", -Infinity, \"inf\"]", "[\"NaN\",\"NaN\",\"-Infinity\",\"Infinity\"]"},
    {"FP32", "[1.00000005960464477539062500001]", "[1.0000001]"},
    {"float64", "[0.1, 12345678901234567890, -1e-999]", "[0.1,1.2345678901234567e+19,-0.0]"},
    {"FP16", "[0.1, 65519, 6e-8, 2049, 2051]", "[0.1,65500,6e-08,2048,2052]"},
    {"FP16", "[2049.0000000000000001, 2050.9999999999999999]", "[2050,2050]"},
    {"BF16", "[3.14159, -1e38]", "[3.14,-1e+38]"},
    {"FP8E4M3", "[448, 0.3, NaN]", "[450,0.3,\"NaN\"]"},
    {"FP8E5M2", "[57344, Infinity]", "[60000,\"Infinity\"]"},
    {"INT8", "[-128, 127, 1.0, 1.2e2, 500e-2, -0.0, 0e99]", "[-128,127,1,120,5,0,0]"},
    {"INT64", "[9007199254740993.0, -9223372036854775808]",
     "[9007199254740993,-9223372036854775808]"},
    {"UINT64", "[18446744073709551615, 1e19]", "[18446744073709551615,10000000000000000000]"},
    {"UINT64", "[9999999999999999999, 100, 1E2, -0]", "[9999999999999999999,100,100,0]"},
    {"BOOL", "[true, false, 1, 0]", "[true,false,true,false]"},
    {"COMPLEX64", "[1, 2, 3, 4]", "[2],\"data\":[1,2,3,4]"},
    {"COMPLEX128", "[[1, 2], [3, 4], [5, 6]]", "[3],\"data\":[1,2,3,4,5,6]"},
    {"BYTES", "[[\"a,]\\\"\", \"\"], [\"\\u00e9\", \"\\u0000\"]]",
     "[2,2],\"data\":[\"a,]\\\"\",\"\",\"\xC3\xA9\",\"\\u0000\"]"},
    {"BYTES", "\"one\"", "[],\"data\":[\"one\"]"},
    {"FP32", "2.5", "[],\"data\":[2.5]"},
    {"FP32", "[[], []]", "[2,0],\"data\":[]"},
    {"FP32", "[], \"shape\": [3, 0, 2]", "[3,0,2],\"data\":[]"},
    {"FP32", "[1, 2, 3, 4], \"shape\": [2, 1, 2]", "[2,1,2],\"data\":[1,2,3,4]"},
};

static const Case REFUSED[] = {
    {"FP32", "[3.5e38]", "3.5e38 is out of range for FP32"},
    {"FP64", "[-1e999]", "out of range"},
    {"FP16", "[65520]", "out of range for FP16"},
    {"FP8E4M3", "[Infinity]", "out of range"},
    {"INT8", "[128]", "out of range for INT8"},
    {"UINT8", "[-1]", "out of range"},
    {"INT64", "[9223372036854775808]", "out of range"},
    {"UINT64", "[18446744073709551616]", "out of range"},
    {"INT32", "[1e99999999999999999999]", "out of range"},
    {"INT32", "[1.5]", "1.5 is not an integer"},
    {"INT64", "[1.0000000000000000000000001]", "not an integer"},
    {"INT32", "[-01]", "not -01"},
    {"INT32", "[-]", "not -"},
    {"INT32", "[NaN]", "not NaN"},
    {"BOOL", "[2]", "out of range"},
    {"FP32", "[true]", "not true"},
    {"FP32", "[1, null]", "NaN"},
    {"FP32", "[\"1\"]", "quotes"},
    {"BYTES", "[1]", "a string"},
    {"FP32", "[1,05]", "not 05"},
    {"FP32", "[.5]", "not .5"},
    {"FP32", "[1.]", "not 1."},
    {"FP32", "[1 2]", "','"},
    {"FP32", "1.5x", "1.5x"},
    {"FP32", "[1, 2,]", "trailing comma"},
    {"FP32", "[1, 2,], \"shape\": [2]", "trailing comma"},
    {"FP32", "[[1], [2],]", "trailing comma"},
    {"FP32", "[[1], [2,]]", "trailing comma"},
    {"FP32", "[1],", "trailing comma"},
    {"FP32", "[[1, 2], [3]]", "ragged"},
    {"FP32", "[[1], [2, 3]]", "ragged"},
    {"FP32", "[[], [1]]", "ragged"},
    {"FP32", "[[1], 2]", "ragged"},
    {"FP32", "[1, [2]]", "ragged"},
    {"FP32", "[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]", "16 axes"},
    {"FP32", "[1], \"shape\": [1000000, 1000000]", "data has 1"},
    {"FP32", "[[1, 2, 3], [4, 5, 6]], \"shape\": [3, 2]", "nested as [2, 3]"},
    {"FP32", "[1], \"shape\": [-1]", "shape"},
    {"COMPLEX64", "[1, 2, 3]", "pairs"},
    {"FP33", "[1]", "FP32"},
    {"FP32", "[1], \"dtype\": \"FP16\"", "twice"},
    {"FP32", "[1], \"shap\": [1]", "\"shape\""},
    {"FP32", "[1000000],\n \"data\": [2]", "line 2, column 7: duplicate"},
    {"FP32", "[1,\n 2,\n  x]", "line 3, column 3"},
};

TEST(tensor_json, reads_and_prints_every_type) {
    for (const Case *each = ACCEPTED; each < ACCEPTED + COUNT_OF(ACCEPTED); each++) {
        Tensor tensor;
        Error error;
        if (read_typed(each->type, each->data, &tensor, &error) != STATUS_OK) {
            TEST_FAIL("%s %s: %s", each->type, each->data, error.message);
            continue;
        }
        Text text = {0};
        tensor_json_write(&text, "t", &tensor);
        if (!strstr(text_string(&text), each->expected))
            TEST_FAIL("%s %s became %s", each->type, each->data, text_string(&text));
        CU_ASSERT(tensor_check(&tensor, &error) == STATUS_OK);
        text_destroy(&text);
        tensor_release(&tensor);
    }
}

TEST(tensor_json, says_why_it_refuses) {
    for (const Case *each = REFUSED; each < REFUSED + COUNT_OF(REFUSED); each++) {
        Tensor tensor;
        Error error = {0};
        Status status = read_typed(each->type, each->data, &tensor, &error);
        if (status != STATUS_INVALID_ARGUMENT || !strstr(error.message, each->expected))
            TEST_FAIL("%s %s gave \"%s\"", each->type, each->data, error.message);
    }
}

static void check_round_trip(const Tensor *tensor) {
    Text text = {0};
    tensor_json_write(&text, "t", tensor);
    Tensor back;
    Error error;
    REQUIRE_OK(read_text(text.data, text.length, &back, &error), error);
    REQUIRE(back.dtype == tensor->dtype && shape_equal(&back.shape, &tensor->shape));
    size_t size = dtype_size(tensor->dtype);
    for (int64_t i = 0; i < shape_count(&tensor->shape); i++) {
        bool both_nan = isnan(dtype_load(tensor->dtype, tensor->data, i)) &&
                        isnan(dtype_load(back.dtype, back.data, i));
        char text_of_one[CHARS_MAX];
        char *end = element_print(text_of_one, tensor->dtype, tensor->data, i);
        REQUIRE((size_t)(end - text_of_one) <= element_most_chars(tensor->dtype));
        REQUIRE(both_nan ||
                memcmp((char *)tensor->data + i * size, (char *)back.data + i * size, size) == 0);
    }
    tensor_release(&back);
    text_destroy(&text);
}

/* Every pattern of the types of one and two bytes, and random ones of the wider. */
TEST(tensor_json, bits_survive_a_round_trip) {
    uint64_t seed = 1;
    for (DType dtype = DTYPE_NONE; dtype < DTYPE_END; dtype++) {
        if (!dtype_in(dtype, TYPES_NUMBER | TYPES_FP8))
            continue;
        size_t size = dtype_size(dtype);
        int64_t count = size <= 2 ? 1 << (8 * size) : 4096;
        Tensor tensor;
        Error error;
        REQUIRE_OK(tensor_create(dtype, &SHAPE(count), &tensor, &error), error);
        for (int64_t i = 0; i < count; i++) {
            uint64_t bits = size <= 2 ? (uint64_t)i : test_random(&seed);
            memcpy((char *)tensor.data + i * size, &bits, size);
        }
        check_round_trip(&tensor);
        tensor_release(&tensor);
    }
}

TEST(tensor_json, damaged_text_is_read_or_refused) {
    static const char *const BODIES[] = {
        "{\"dtype\": \"BYTES\", \"shape\": [2, 2], \"data\": [[\"a\\\"\", \"]\"], [\"\", \"b\"]]}",
        "{\"datatype\": \"INT16\", \"d\\u0061ta\": [[[1, 2e1], [3.0, -4]], [[5, 6], [7, 8]]]}",
        "{\"datatype\": \"COMPLEX64\", \"data\": [[1.5, NaN], [\"-Infinity\", 1e-3]]}",
        "[[[], []], [[], []]]",
    };
    static const char ALPHABET[] = "[[]]{},,:\"\\ 0019.-eN\0\xFF";
    uint64_t seed = 2;
    int accepted = 0;
    for (int trial = 0; trial < 20000; trial++) {
        char body[128];
        size_t length = (size_t)snprintf(body, sizeof body, "%s", BODIES[trial % COUNT_OF(BODIES)]);
        for (int edits = trial % 3; edits >= 0; edits--)
            body[test_random(&seed) % length] = ALPHABET[test_random(&seed) % sizeof ALPHABET];
        if (trial % 7 == 0)
            length = test_random(&seed) % length;
        Tensor tensor;
        Error error;
        Status status = read_text(body, length, &tensor, &error);
        REQUIRE(status == STATUS_OK || status == STATUS_INVALID_ARGUMENT);
        if (status != STATUS_OK)
            continue;
        accepted++;
        REQUIRE_OK(tensor_check(&tensor, &error), error);
        tensor_release(&tensor);
    }
    CU_ASSERT(accepted > 100);
}

/* Lists of 7 * i for element i, with spaces here and there. */
static void write_nested(Text *text, const Shape *shape, int axis, int *next, uint64_t *seed) {
    text_add(text, test_random(seed) % 8 == 0 ? " \n[ " : "[");
    for (int64_t i = 0; i < shape->dims[axis]; i++) {
        text_add(text, i == 0 ? "" : test_random(seed) % 8 == 0 ? " , " : ",");
        if (axis + 1 < shape->rank)
            write_nested(text, shape, axis + 1, next, seed);
        else
            text_printf(text, "%d", 7 * (*next)++);
    }
    text_add(text, "]");
}

static void require_damage_is_refused(Text *text, uint64_t *seed) {
    for (int trial = 0; trial < 4; trial++) {
        char *at = text->data + test_random(seed) % text->length;
        at += strcspn(at, trial % 2 ? "[]" : ",]");
        char sign = *at;
        *at = sign == ',' ? ' ' : ',';
        Tensor tensor;
        Error error;
        REQUIRE(read_text(text->data, text->length, &tensor, &error) == STATUS_INVALID_ARGUMENT);
        *at = sign;
    }
}

TEST(tensor_json, long_text_is_read_and_printed_in_parts) {
    const Shape shapes[] = {SHAPE(600001), SHAPE(90001, 1, 1), SHAPE(3, 41, 29, 37)};
    uint64_t seed = 3;
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        Text text = {0}, expected = {0}, printed = {0};
        int count = 0;
        write_nested(&text, &shapes[i], 0, &count, &seed);
        Tensor tensor;
        Error error;
        REQUIRE_OK(read_text(text.data, text.length, &tensor, &error), error);
        CU_ASSERT(shape_equal(&tensor.shape, &shapes[i]));
        for (int element = 0; element < count; element++) {
            REQUIRE(dtype_load(tensor.dtype, tensor.data, element) == 7 * element);
            text_printf(&expected, "%s%d", element ? "," : "", 7 * element);
        }
        int32_t *integers = calloc((size_t)count + 1, sizeof *integers);
        REQUIRE(integers);
        dtype_convert(DTYPE_INT32, integers, tensor.dtype, tensor.data, count);
        numbers_write(&printed, count, DTYPE_INT32, integers);
        CU_ASSERT_STRING_EQUAL(text_string(&printed), text_string(&expected));
        require_damage_is_refused(&text, &seed);
        free(integers);
        tensor_release(&tensor);
        text_destroy(&text), text_destroy(&expected), text_destroy(&printed);
    }
}

TEST(tensor_json, strings_are_escaped_into_valid_utf8) {
    Text text = {0};
    json_write_string(&text, "a\"\\\n\xF0\x9F\x99\x82\xC0\x80\xE2\x82");
    CU_ASSERT_STRING_EQUAL(text_string(&text),
                           "\"a\\\"\\\\\\u000a\xF0\x9F\x99\x82\\ufffd\\ufffd\\ufffd\\ufffd\"");
    text_destroy(&text);
}
