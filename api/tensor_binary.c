/* One tensor in the binary extension's form. What it writes, it reads back. */
#include "api/tensor_binary.h"

#include <stdlib.h>
#include <string.h>

#include "api/formats/json_shape.h"
#include "api/tensor_json.h"
#include "kernels/core/util.h"

#define HEAD_MAX_BYTES (64 * KIB)
#define HEAD_EXAMPLE "{\"datatype\": \"BF16\", \"shape\": [2, 3]}"

static Status read_head(json_t *head, Tensor *tensor, Error *error) {
    const char *name, *datatype;
    json_t *shape;
    json_int_t size = (json_int_t)tensor->bytes;
    json_error_t problem;
    const char *type_key = json_object_get(head, "dtype") ? "dtype" : "datatype";
    if (json_unpack_ex(head, &problem, JSON_STRICT, "{s:s, s:o, s?s, s?{s:I}}", type_key, &datatype,
                       "shape", &shape, "name", &name, "parameters", "binary_data_size", &size))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the JSON before the raw bytes must be like " HEAD_EXAMPLE ": %s",
                    problem.text);
    if (size != (json_int_t)tensor->bytes)
        return INVALID(error, "parameters.binary_data_size",
                       "binary_data_size is %lld, and %zu bytes follow the JSON", (long long)size,
                       tensor->bytes);
    tensor->dtype = dtype_from_name(datatype);
    if (tensor->dtype == DTYPE_NONE)
        return INVALID(error, type_key, "there is no datatype \"%.40s\"; use %s", datatype,
                       dtype_set_text(TYPES_ALL).text);
    TRY(json_shape_read(shape, &tensor->shape, error));
    return tensor_check(tensor, error);
}

Status tensor_binary_read(const char *body, size_t bytes, const char *header_length, Tensor *tensor,
                          Error *error) {
    char *end;
    size_t head_bytes = strtoull(header_length, &end, 10);
    if (*end != '\0' || head_bytes == 0 || head_bytes > min_size(bytes, HEAD_MAX_BYTES))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "Inference-Header-Content-Length is \"%.40s\"; it must count the bytes of the "
                    "JSON that opens the body, from 1 to %zu",
                    header_length, min_size(bytes, HEAD_MAX_BYTES));
    json_error_t problem;
    json_t *head = json_loadb(body, head_bytes, JSON_REJECT_DUPLICATES, &problem);
    if (!head)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the body's first %zu bytes (Inference-Header-Content-Length) must be JSON "
                    "like " HEAD_EXAMPLE ": %s",
                    head_bytes, problem.text);
    *tensor = (Tensor){.data = (char *)body + head_bytes, .bytes = bytes - head_bytes};
    Status status = read_head(head, tensor, error);
    json_decref(head);
    return status;
}

Status tensor_binary_write(Reply *reply, const char *name, const Tensor *tensor, Error *error) {
    text_add(&reply->text, "{");
    tensor_json_write_head(&reply->text, name, tensor->dtype, &tensor->shape);
    text_printf(&reply->text, ",\"parameters\":{\"binary_data_size\":%zu}}", tensor->bytes);
    reply->names_text_size = true;
    return reply_add_tensor(reply, tensor, error);
}
