/* A reply's text counts against the host's memory. */
#include <string.h>

#include "api/reply.h"
#include "kernels/core/host.h"
#include "tests/unit/test.h"

TEST(reply, long_texts_share_the_limit_on_host_memory) {
    size_t limit = host_memory_bytes() / 2;
    size_t text_bytes = 64 << 20;
    Error error;
    Reply first = {0};
    Reply second = {0};
    REQUIRE_OK(reply_reserve_text(&first, text_bytes, &error), error);
    CU_ASSERT_EQUAL(reply_reserve_text(&second, limit - text_bytes / 2, &error),
                    STATUS_OUT_OF_MEMORY);
    CU_ASSERT_PTR_NOT_NULL(strstr(error.message, "binary_data_output"));
    reply_destroy(&first);
    reply_destroy(&second);
}

TEST(reply, a_long_text_lives_in_its_allowance_until_it_outgrows_it) {
    enum { BYTES = 1 << 20 };
    Error error;
    Reply reply = {0};
    text_add(&reply.text, "head");
    REQUIRE_OK(reply_reserve_text(&reply, BYTES, &error), error);
    while (reply.text.length < BYTES - 1)
        text_add(&reply.text, "x");
    CU_ASSERT(buffer_holds(reply.allowance, reply.text.data));
    text_add(&reply.text, "y");
    CU_ASSERT(!buffer_holds(reply.allowance, reply.text.data));
    CU_ASSERT(strncmp(reply.text.data, "head", 4) == 0);
    CU_ASSERT_STRING_EQUAL(reply.text.data + 4 + strspn(reply.text.data + 4, "x"), "y");
    CU_ASSERT_EQUAL(reply.text.length, BYTES);
    reply_destroy(&reply);
}
