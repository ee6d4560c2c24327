/* The reader of replies, beside jansson, on seeded changes to a text that has every form. */
#include "client/src/value.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/client/suite.h"

static bool agrees(const Value *ours, const json_t *theirs) {
    if (json_is_string(theirs))
        return strcmp(value_text(ours, "(none)"), json_string_value(theirs)) == 0;
    if (json_is_integer(theirs))
        return value_is(ours, VALUE_INTEGER) && ours->integer == json_integer_value(theirs);
    if (json_is_real(theirs))
        return value_is(ours, VALUE_REAL) &&
               fabs(ours->real - json_real_value(theirs)) <= 1e-13 * fabs(ours->real) + 1e-290;
    if (!json_is_array(theirs) && !json_is_object(theirs))
        return theirs && value_is(ours, json_is_null(theirs)   ? VALUE_NULL
                                        : json_is_true(theirs) ? VALUE_TRUE
                                                               : VALUE_FALSE);
    size_t index = 0;
    for (const Value *item = ours->first; item; item = item->next, index++)
        if (!agrees(item,
                    item->key ? json_object_get(theirs, item->key) : json_array_get(theirs, index)))
            return false;
    return value_is(ours, json_is_array(theirs) ? VALUE_LIST : VALUE_OBJECT) &&
           index == ours->count && index == json_array_size(theirs) + json_object_size(theirs);
}

static const char SAMPLE[] =
    "{\"a\": [0, -12, 9007199254740993, 75.3, -1.5e-3, 2E+2, true, false],\n"
    " \"bb\": {\"\": null, \"ccc\": [[], {}]},"
    " \"text\": \"q\\\"\\\\\\/\\b\\n\\u0041\\u00e9\\u20ac\\ud83d\\ude00\"}";

TEST(values, both_take_the_same_texts_for_the_same_values) {
    static const char LETTERS[] = "{}[]\",:\\/u0189-+.eE dDtfn\t";
    unsigned short state[3] = {1, 2, 3};
    int valid = 0;
    for (int round = 0; round < 20000; round++) {
        char text[sizeof SAMPLE];
        memcpy(text, SAMPLE, sizeof text);
        for (int change = 0; change < round % 3; change++)
            text[(size_t)nrand48(state) % (sizeof text - 1)] =
                LETTERS[(size_t)nrand48(state) % sizeof LETTERS];
        size_t bytes = strlen(text), fault;
        json_error_t error;
        json_t *theirs = json_loadb(text, bytes, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);
        Arena arena = {0};
        const Value *ours = value_parse(text, bytes, &arena, &fault);
        bool is_open = !theirs && (json_error_code(&error) == json_error_numeric_overflow ||
                                   json_error_code(&error) == json_error_duplicate_key ||
                                   json_error_code(&error) == json_error_null_character ||
                                   strstr(error.text, "invalid Unicode"));
        bool is_right =
            is_open || (theirs ? ours && agrees(ours, theirs) : !ours && fault <= bytes);
        valid += theirs != NULL;
        arena_destroy(&arena);
        json_decref(theirs);
        if (!is_right)
            puts(text);
        REQUIRE(is_right);
    }
    REQUIRE(valid > 7000 && valid < 19000);
}

#define REPLACED "\xef\xbf\xbd"

TEST(values, what_a_string_cannot_hold_is_replaced) {
    const char text[] = "\"\\u0000 \\ud83d \\ude00 \\ud83d\\u0041\"";
    Arena arena = {0};
    size_t fault;
    CU_ASSERT_STRING_EQUAL(value_text(value_parse(text, strlen(text), &arena, &fault), ""),
                           REPLACED " " REPLACED " " REPLACED " " REPLACED "A");
    arena_destroy(&arena);
}

TEST(values, a_text_that_is_cut_off_anywhere_is_refused) {
    for (size_t bytes = 0, fault; bytes < strlen(SAMPLE); bytes++) {
        Arena arena = {0};
        CU_ASSERT(!value_parse(SAMPLE, bytes, &arena, &fault) && fault <= bytes);
        arena_destroy(&arena);
    }
}

TEST(values, nesting_is_bounded) {
    static char text[100000];
    memset(text, '[', sizeof text);
    Arena arena = {0};
    size_t fault;
    CU_ASSERT(!value_parse(text, sizeof text, &arena, &fault) && fault < 100);
    arena_destroy(&arena);
}
