/* Fine-tuning the model in $MODEL_FILE, which is y = x [[3], [4]]. */
#include <stdlib.h>

#include "tests/client/suite.h"

static tp_request *call_of_model(const char *model) {
    tp_request *request = tp_request_graph();
    tp_input_json(request, "x", "[[1, 2]]");
    tp_node_model(request, model, TP_NAMES("x", "x"), TP_NAMES("y", "y"));
    tp_output(request, "y");
    return request;
}

static bool answers(tp_request *request, float expected) {
    tp_result *result = suite_run(request);
    bool is_right = suite_close(tp_result_find(result, "y"), &expected, 1);
    tp_result_destroy(result);
    return is_right;
}

TEST(training, a_step_changes_the_folder_and_not_the_model) {
    REQUIRE_OK(tp_put_model_file(client, "c/base", getenv("MODEL_FILE"), NULL));
    tp_request *request = call_of_model("c/base");
    tp_input_number(request, "y.grad", 1);
    tp_node_weights(request, "c/tuned");
    tp_node_train(request, "Momentum", 0.5);
    tp_node_json(request, "{\"train\": {\"attributes\": {\"alpha\": 0, \"beta\": 1,"
                          "\"mode\": \"standard\", \"norm_coefficient\": 1}}}");
    CU_ASSERT(answers(request, 11));

    /* The weights are now w - 0.5 (x + w), which is [1, 1]. */
    request = call_of_model("c/base");
    tp_node_weights(request, "c/tuned");
    CU_ASSERT(answers(request, 3));
    REQUIRE_OK(tp_put_tuned_model(client, "c/better", "c/base", "c/tuned", NULL));
    CU_ASSERT(answers(call_of_model("c/better"), 3));
    CU_ASSERT(answers(call_of_model("c/base"), 11));
}
