/* Decoding run requests, with no scheduler. */
#include <string.h>

#include "api/run.h"
#include "kernels/core/util.h"
#include "tests/unit/test.h"

static Status decode(const char *op, const char *body, Store *store, RunRequest **request,
                     Error *error) {
    RunSource source = {.op = op,
                        .body = body,
                        .body_bytes = strlen(body),
                        .store = store,
                        .owner = STORE_DEFAULT_OWNER,
                        .device_count = 2,
                        .arrived_ns = 1000};
    return run_decode(&source, request, error);
}

TEST(run_decode, parameters_reach_the_job) {
    const char *body =
        "{\"inputs\": [1], \"parameters\": {\"precision\": \"BF16\", \"strict\": true, "
        "\"autotune\": \"off\", \"deterministic\": 1, \"devices\": [1], \"workspace_limit\": 1e3, "
        "\"timeout_ms\": 2.5, \"priority\": 3, \"fusion\": false, \"cudaGraph\": false, "
        "\"batching\": false, \"report\": \"profile\"}}";
    RunRequest *request;
    Error error;
    REQUIRE_OK(decode("relu", body, NULL, &request, &error), error);
    const Parameters *got = &run_job(request)->parameters;
    CU_ASSERT(got->plan.precision == PRECISION_BF16 && got->plan.autotune == AUTOTUNE_OFF);
    CU_ASSERT(got->plan.strict && got->plan.deterministic && got->plan.workspace_limit == 1000);
    CU_ASSERT(!got->plan.fusion && !got->cuda_graph && !got->batching);
    CU_ASSERT(got->device == 1 && got->priority == 3 && got->report == REPORT_PROFILE);
    CU_ASSERT(got->deadline_ns == 1000 + 2500000);
    run_destroy(request);
}

/* The deepest graph that a request may have. */
TEST(run_decode, sorts_a_long_chain_given_backwards) {
    enum { LENGTH = GRAPH_MAX_NODES };
    Text body = {0};
    text_add(&body, "{\"inputs\": {\"0\": 1}, \"nodes\": [");
    for (int i = LENGTH; i > 0; i--)
        text_printf(&body, "{\"op\": \"Relu\", \"inputs\": [\"%d\"], \"outputs\": [\"%d\"]}%s",
                    i - 1, i, i > 1 ? "," : "]}");
    RunRequest *request;
    Error error;
    REQUIRE_OK(decode(NULL, text_string(&body), NULL, &request, &error), error);
    const Graph *graph = run_job(request)->graph;
    REQUIRE(graph->node_count == LENGTH && graph->output_count == 1);
    for (int i = 1; i < LENGTH; i++) {
        REQUIRE(graph->nodes[i]->inputs[0] == graph->nodes[i - 1]->outputs[0]);
        REQUIRE(graph->nodes[i]->origins[0].index == LENGTH - 1 - i);
    }
    run_destroy(request);
    text_destroy(&body);
}

enum { SLOTS = 6 };

typedef struct Template {
    const char *op;
    const char *parts[2 * SLOTS + 1]; /* fixed text, and between it the values */
} Template;

static const Template TEMPLATES[] = {
    {NULL,
     {"{\"inputs\": {\"x\": ", "[[1, 2]]", "}, \"nodes\": [{\"op\": \"ReduceSum\", \"inputs\": ",
      "[\"x\"]", ", \"outputs\": ", "[\"y\"]", ", \"attributes\": {\"axes\": ", "[0]", "}}, ",
      "{\"op\": \"Add\", \"inputs\": [\"x\", \"y\"], \"outputs\": [\"z\"]}",
      "], \"outputs\": ", "[\"z\"]", "}"}},
    {"Concat",
     {"{\"inputs\": {\"inputs\": [", "[1]", ", {\"shape\": ", "[1]", ", \"data\": ", "[2]",
      "}]}, \"attributes\": ", "{\"axis\": 0}", ", \"outputs\": [", "\"concat_result\"",
      "], \"id\": ", "1", "}"}},
    {"Split",
     {"{\"inputs\": ", "[[1, 2]]", ", \"attributes\": {\"split\": ", "[1, 1]", ", \"axis\": ", "0",
      "}, \"outputs\": [", "\"a\"", ", {\"name\": \"b\", \"store\": ", "\"s\"",
      "}], \"parameters\": ", "{}", "}"}},
};

static const char *const ODD_VALUES[] = {
    "null",
    "true",
    "-1",
    "0",
    "1e300",
    "NaN",
    "\"\"",
    "\"x\"",
    "\"@w\"",
    "\"y.grad\"",
    "[]",
    "{}",
    "[[]]",
    "[null]",
    "[\"\"]",
    "[\"z\"]",
    "[\"x\", \"x\", \"x\"]",
    "[0, 1, 2]",
    "[{}]",
    "{\"data\": 0}",
    "{\"name\": \"x\"}",
    "[{\"name\": \"split\", \"data\": [2]}]",
};

static void write_variant(Text *body, const Template *template, uint64_t *seed) {
    for (int i = 0; i < COUNT_OF(template->parts); i++) {
        bool replaced = i % 2 == 1 && test_random(seed) % 4 == 0;
        text_add(body, replaced ? ODD_VALUES[test_random(seed) % COUNT_OF(ODD_VALUES)]
                                : template->parts[i]);
    }
}

static void check_inputs(const Job *job) {
    Error error;
    for (int i = 0; i < job->graph->input_count; i++) {
        const Tensor *tensor = &job->inputs[i].tensor;
        REQUIRE_OK(tensor_check(tensor, &error), error);
        CU_ASSERT(tensor->dtype == job->graph->inputs[i]->dtype);
        CU_ASSERT(shape_equal(&tensor->shape, &job->graph->inputs[i]->shape));
    }
}

static bool says_where(const Error *error) {
    return error->field[0] || strstr(error->message, "line 1, column");
}

TEST(run_decode, any_value_in_any_place_is_read_or_refused) {
    Store *store;
    Error error;
    REQUIRE_OK(store_open(test_directory(), &store, &error), error);
    uint64_t seed = 3;
    int accepted[COUNT_OF(TEMPLATES)] = {0};
    for (int trial = 0; trial < 6000; trial++) {
        int which = trial % COUNT_OF(TEMPLATES);
        Text body = {0};
        write_variant(&body, &TEMPLATES[which], &seed);
        RunRequest *request;
        Status status = decode(TEMPLATES[which].op, text_string(&body), store, &request, &error);
        if (status == STATUS_OK) {
            accepted[which]++;
            check_inputs(run_job(request));
            run_destroy(request);
        } else if (status != error.status || !says_where(&error) ||
                   status >= STATUS_OUT_OF_MEMORY) {
            TEST_FAIL("%s gave \"%s\" at \"%s\"", text_string(&body), error.message, error.field);
        }
        text_destroy(&body);
    }
    for (int i = 0; i < COUNT_OF(TEMPLATES); i++)
        CU_ASSERT(accepted[i] > 100);
    store_close(store);
}
