/* When a request is made from a template. tests/http/test_same_request.py checks the answers. */
#include <stdio.h>
#include <string.h>

#include "api/run.h"
#include "tests/unit/test.h"

static const char RELU[] = "{\"inputs\": [[1, 2]], \"parameters\": {\"timeout_ms\": 2}}";

static RunRequest *decode_at(Templates *templates, const char *body, int64_t arrived_ns) {
    RunSource source = {.op = "relu",
                        .body = body,
                        .body_bytes = strlen(body),
                        .templates = templates,
                        .owner = STORE_DEFAULT_OWNER,
                        .device_count = 1,
                        .arrived_ns = arrived_ns};
    RunRequest *request;
    Error error;
    REQUIRE_OK(run_decode(&source, &request, &error), error);
    return request;
}

static bool is_recalled(Templates *templates, const char *body) {
    RunRequest *request = decode_at(templates, body, 1);
    bool shares = run_job(request)->shared != NULL;
    run_destroy(request);
    return shares;
}

static Templates *knowing(const char *body) {
    Templates *templates = templates_create();
    REQUIRE(templates != NULL);
    for (int i = 0; i < 3; i++)
        CU_ASSERT_FALSE(is_recalled(templates, body));
    CU_ASSERT_TRUE(is_recalled(templates, body));
    return templates;
}

TEST(templates, a_request_has_its_own_deadline_and_outlives_the_table) {
    Templates *templates = knowing(RELU);
    RunRequest *request = decode_at(templates, RELU, 5000);
    templates_destroy(templates);
    const Job *job = run_job(request);
    CU_ASSERT_EQUAL(job->parameters.deadline_ns, 5000 + 2000000);
    CU_ASSERT_EQUAL(((const float *)job->inputs[0].tensor.data)[1], 2);
    CU_ASSERT_STRING_EQUAL(job->graph->nodes[0]->op->name, "Relu");
    run_destroy(request);
}

TEST(templates, requests_that_never_repeat_displace_none) {
    Templates *templates = knowing(RELU);
    int recalled = 0;
    for (int i = 0; i < 5000; i++) {
        char body[64];
        snprintf(body, sizeof body, "{\"inputs\": [[%d]]}", i);
        recalled += is_recalled(templates, body);
    }
    CU_ASSERT_EQUAL(recalled, 0);
    CU_ASSERT_TRUE(is_recalled(templates, RELU));
    templates_destroy(templates);
}
