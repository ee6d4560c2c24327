/* One tensor as JSON. */
#include "api/tensor_json.h"

#include <string.h>

#include "api/json/element.h"
#include "api/json/form.h"
#include "api/json/numbers.h"
#include "api/json_write.h"
#include "kernels/core/util.h"

static Status read_document(const Document *document, Tensor *tensor, Error *error) {
    TensorForm form;
    TRY(form_read(document, document->root, &form, error));
    if (form.kind != FORM_DATA)
        return FAIL(
            error, STATUS_INVALID_ARGUMENT,
            "a JSON tensor needs its own data here; send raw bytes as .npy or .safetensors");
    DType dtype = form.dtype == DTYPE_NONE ? DTYPE_FP32 : form.dtype;
    return form_parse(document, &form, dtype, tensor, error);
}

Status tensor_json_read(const char *body, size_t bytes, Tensor *tensor, Error *error) {
    Document document;
    Status status =
        document_read((Span){body, body + bytes}, &(Layout){.is_tensor = true}, &document, error);
    if (status == STATUS_OK)
        status = read_document(&document, tensor, error);
    document_destroy(&document);
    return status;
}

void tensor_json_write_head(Text *text, const char *name, DType dtype, const Shape *shape) {
    text_add(text, "\"name\":");
    json_write_string(text, name);
    text_add(text, ",\"datatype\":\"");
    text_add(text, dtype_name(dtype));
    text_add(text, "\",\"shape\":[");
    for (int i = 0; i < shape->rank; i++) {
        json_write_separator(text, i);
        json_write_integer(text, shape->dims[i]);
    }
    text_add(text, "]");
}

static void write_strings(Text *text, const Tensor *tensor) {
    const char *at = tensor->data;
    int64_t count = shape_count(&tensor->shape);
    for (int64_t i = 0; i < count; i++) {
        uint32_t length;
        memcpy(&length, at, sizeof length);
        json_write_separator(text, i);
        json_write_bytes(text, at + sizeof length, length);
        at += sizeof length + length;
    }
}

static void write_numbers(Text *text, const Tensor *tensor) {
    DType dtype = element_part_type(tensor->dtype);
    int64_t count = shape_count(&tensor->shape) * (dtype == tensor->dtype ? 1 : 2);
    numbers_write(text, count, dtype, tensor->data);
}

size_t tensor_json_bytes(const Tensor *tensor) {
    enum { GROWTH = 4 }; /* "-128," for one byte, "-1.2345678e-10," for four */
    return tensor->dtype == DTYPE_BYTES ? tensor->bytes : tensor->bytes * GROWTH;
}

void tensor_json_write(Text *text, const char *name, const Tensor *tensor) {
    text_add(text, "{");
    tensor_json_write_head(text, name, tensor->dtype, &tensor->shape);
    text_add(text, ",\"data\":[");
    if (tensor->dtype == DTYPE_BYTES)
        write_strings(text, tensor);
    else
        write_numbers(text, tensor);
    text_add(text, "]}");
}
