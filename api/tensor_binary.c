/* One tensor in the binary extension's form. What it writes, it reads back. */
#include "api/tensor_binary.h"

#include <stdlib.h>

#include "api/json/form.h"
#include "api/tensor_json.h"

Status tensor_binary_measure_json(const char *header_length, size_t body_bytes, size_t *json_bytes,
                                  Error *error) {
    *json_bytes = body_bytes;
    if (!header_length)
        return STATUS_OK;
    char *end;
    unsigned long long length = strtoull(header_length, &end, 10);
    if (!syntax_is_digit(header_length[0]) || *end || length == 0 || length > body_bytes)
        return INVALID(error, HEADER_JSON_LENGTH,
                       HEADER_JSON_LENGTH " must be the length of the body's JSON, from 1 to the "
                                          "body's %zu bytes, not \"%.40s\"",
                       body_bytes, header_length);
    *json_bytes = length;
    return STATUS_OK;
}

static Status read_head(const Document *document, Tensor *tensor, Error *error) {
    TensorForm form;
    TRY(form_read_head(document, tensor->bytes, &form, error));
    if (form.binary_bytes != tensor->bytes)
        return INVALID(error, "parameters.binary_data_size",
                       "binary_data_size is %zu, and %zu bytes follow the JSON", form.binary_bytes,
                       tensor->bytes);
    tensor->dtype = form.dtype;
    tensor->shape = form.shape;
    return tensor_check(tensor, error);
}

Status tensor_binary_read(const char *body, size_t bytes, const char *header_length, Tensor *tensor,
                          Error *error) {
    size_t json_bytes;
    TRY(tensor_binary_measure_json(header_length, bytes, &json_bytes, error));
    *tensor = (Tensor){.data = (char *)body + json_bytes, .bytes = bytes - json_bytes};
    Document document;
    Status status = document_read((Span){body, body + json_bytes}, &(Layout){.is_tensor = true},
                                  &document, error);
    if (status == STATUS_OK)
        status = read_head(&document, tensor, error);
    document_destroy(&document);
    return status;
}

Status tensor_binary_write(Reply *reply, const char *name, const Tensor *tensor, Error *error) {
    text_add(&reply->text, "{");
    tensor_json_write_head(&reply->text, name, tensor->dtype, &tensor->shape);
    text_printf(&reply->text, ",\"parameters\":{\"binary_data_size\":%zu}}", tensor->bytes);
    reply->names_text_size = true;
    return reply_add_tensor(reply, tensor, error);
}
