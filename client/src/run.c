/* The ways to send a request, apart from jobs. */
#include "client/src/client.h"
#include "client/src/request.h"

tp_status tp_submit(tp_client *client, tp_request *request, void *context, tp_call **call) {
    if (call)
        *call = NULL;
    if (!client)
        return TP_ERROR_MEMORY;
    Message message;
    tp_status status = request_message(request, &message, &client->failure);
    return status == TP_OK ? client_submit(client, &message, context, call) : status;
}

tp_status tp_run(tp_client *client, tp_request *request, tp_result **result) {
    if (result)
        *result = NULL;
    tp_call *call;
    tp_status status = tp_submit(client, request, NULL, &call);
    return status == TP_OK ? tp_wait(call, result) : status;
}

tp_status tp_stream(tp_client *client, tp_request *request, tp_step_handler on_step, void *context,
                    tp_result **result) {
    if (result)
        *result = NULL;
    if (!client)
        return TP_ERROR_MEMORY;
    if (!on_step)
        return failure_set(&client->failure, TP_ERROR_ARGUMENT, "tp_stream needs a handler");
    request_set_streaming(request, true);
    Message message;
    tp_status status = request_message(request, &message, &client->failure);
    message.on_step = on_step;
    message.context = context;
    if (status == TP_OK)
        status = client_exchange(client, &message, result);
    request_set_streaming(request, false);
    return status;
}

tp_status tp_calibrate(tp_client *client, tp_request *samples, const char *method,
                       tp_result **result) {
    if (result)
        *result = NULL;
    if (!client)
        return TP_ERROR_MEMORY;
    request_set_method(samples, method);
    Message message;
    tp_status status = request_message(samples, &message, &client->failure);
    message.query = "/calibrate";
    message.reply = REPLY_JSON;
    message.repetition = REPEAT_NEVER; /* calls accumulate */
    if (status == TP_OK)
        status = client_exchange(client, &message, result);
    request_set_method(samples, NULL);
    return status;
}
