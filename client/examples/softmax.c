/* A first request: one op, on the server at $TENSORPOST_URL or else http://127.0.0.1:8000. */
#include <stdio.h>
#include <tensorpost.h>

int main(void) {
    const float x[] = {1, 2, 3};
    tp_client *client = tp_client_create(NULL);
    tp_request *request = tp_request_op("Softmax");
    tp_input(request, "x", TP_FP32, TP_SHAPE(1, 3), x, sizeof x);
    tp_attribute_int(request, "axis", -1);

    tp_result *result;
    tp_status status = tp_run(client, request, &result);
    if (status == TP_OK) {
        const float *y = tp_result_tensor(result, 0)->data;
        printf("%.4f %.4f %.4f on %s\n", y[0], y[1], y[2], tp_result_report(result)->device);
    } else {
        fprintf(stderr, "%s\n", tp_last_error(client)->message);
    }
    tp_result_destroy(result);
    tp_request_destroy(request);
    tp_client_destroy(client);
    return status != TP_OK;
}
