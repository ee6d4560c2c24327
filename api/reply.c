/* HTTP replies, and the interface's form of an error. */
#include "api/reply.h"

#include <stdlib.h>
#include <string.h>

#include "api/json_write.h"
#include "kernels/core/util.h"

static const int HTTP_STATUSES[] = {
    [STATUS_OK] = 500, /* an error that was never filled */
    [STATUS_INVALID_ARGUMENT] = 400,
    [STATUS_UNSUPPORTED] = 400,
    [STATUS_UNAUTHENTICATED] = 401,
    [STATUS_FORBIDDEN] = 403,
    [STATUS_NOT_FOUND] = 404,
    [STATUS_METHOD_NOT_ALLOWED] = 405,
    [STATUS_CONFLICT] = 409,
    [STATUS_TOO_LARGE] = 413,
    [STATUS_BUSY] = 429,
    [STATUS_UNAVAILABLE] = 503,
    [STATUS_DEADLINE_EXCEEDED] = 504,
    [STATUS_OUT_OF_MEMORY] = 507,
    [STATUS_INTERNAL] = 500,
};

Status reply_reserve_text(Reply *reply, size_t bytes, Error *error) {
    if (bytes < MIB)
        return text_reserve(&reply->text, bytes) ? STATUS_OK : FAIL_NO_MEMORY(error);
    if (buffer_create(bytes, &reply->allowance, error) != STATUS_OK)
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "the reply would take about %zu bytes as JSON, which the server cannot spare; "
                    "ask for raw bytes (binary_data_output, or ?format=binary)",
                    bytes);
    /* Text gives back pages that it outgrows, so this must never be pinned memory. */
    if (reply->text.length < bytes)
        text_borrow(&reply->text, buffer_data(reply->allowance), bytes);
    return reply->text.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

Status reply_add_tensor(Reply *reply, const Tensor *tensor, Error *error) {
    size_t count = (size_t)reply->tensor_count;
    /* The array's capacity is the count rounded up to a power of two. */
    if ((count & (count - 1)) == 0) {
        Tensor *tensors = realloc(reply->tensors, (count ? 2 * count : 1) * sizeof(Tensor));
        if (!tensors)
            return FAIL_NO_MEMORY(error);
        reply->tensors = tensors;
    }
    reply->tensors[reply->tensor_count++] = tensor_retain(tensor);
    return STATUS_OK;
}

void reply_error(Reply *reply, const Error *error) {
    reply_destroy(reply);
    reply->http_status = HTTP_STATUSES[error->status];
    reply->content_type = "application/json";
    reply->problem = strdup(error->message);
    Text *text = &reply->text;
    text_add(text, "{\"error\":");
    json_write_string(text, error->message);
    text_add(text, ",\"code\":");
    json_write_string(text, status_name(error->status));
    if (error->field[0]) {
        text_add(text, ",\"field\":");
        json_write_string(text, error->field);
    }
    text_add(text, "}\n");
}

size_t reply_bytes(const Reply *reply) {
    if (reply->compressed)
        return reply->compressed_bytes;
    size_t bytes = reply->text.length;
    for (int i = 0; i < reply->tensor_count; i++)
        bytes += reply->tensors[i].bytes;
    return bytes;
}

void reply_destroy(Reply *reply) {
    for (int i = 0; i < reply->tensor_count; i++)
        tensor_release(&reply->tensors[i]);
    free(reply->tensors);
    free(reply->problem);
    text_destroy(&reply->text);
    buffer_release(reply->allowance);
    buffer_release(reply->compressed);
    *reply = (Reply){0};
}
