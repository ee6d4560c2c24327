/* The writers of npy, safetensors, CSV and JSON. */
#include "client/cli/files/write.h"

#include <string.h>
#include <unistd.h>

#include "api/formats/npy.h"
#include "client/cli/files/element.h"
#include "client/cli/process.h"
#include "client/cli/terminal.h"
#include "kernels/core/util.h"

static void check(Status status, const Sink *sink, const Error *error) {
    if (status != STATUS_OK)
        quit(EXIT_UNWRITTEN, "cannot write %s: %s", sink->path, error->message);
}

/* NumPy lacks BF16 and FP8, whose values FP32 holds exactly. */
static Tensor for_numpy(const Sink *sink, const tp_tensor *source) {
    if (source->rank > SHAPE_MAX_RANK)
        quit(EXIT_UNWRITTEN, "cannot write %s: the tensor has %zu axes", sink->path, source->rank);
    Tensor tensor = {
        (DType)source->datatype, {(int)source->rank}, (void *)source->data, source->bytes};
    memcpy(tensor.shape.dims, source->shape, source->rank * sizeof *source->shape);
    if (!dtype_in(tensor.dtype, TYPES_FP8 | TYPE(BF16)))
        return tensor;
    note("%s is written as FP32, as NumPy has no %s; .safetensors has.", source->name,
         dtype_name(tensor.dtype));
    float *wide = allocate(source->count, sizeof *wide);
    dtype_convert(DTYPE_FP32, wide, tensor.dtype, source->data, (int64_t)source->count);
    return (Tensor){DTYPE_FP32, tensor.shape, wide, source->count * sizeof *wide};
}

static void write_npy(Sink *sink, Tensors tensors) {
    Tensor tensor = for_numpy(sink, tensors.items[0]), payload;
    Error error;
    check(tensor_check(&tensor, &error), sink, &error);
    check(npy_write(&tensor, &sink->pending, &payload, &error), sink, &error);
    sink_write(sink, payload.data, payload.bytes);
    tensor_release(&payload);
}

static const char *safetensors_type(const Sink *sink, const tp_tensor *tensor) {
    static const char *const NAMES[DTYPE_END] = {
        [TP_BOOL] = "BOOL",       [TP_INT8] = "I8",         [TP_INT16] = "I16",
        [TP_INT32] = "I32",       [TP_INT64] = "I64",       [TP_UINT8] = "U8",
        [TP_UINT16] = "U16",      [TP_UINT32] = "U32",      [TP_UINT64] = "U64",
        [TP_FP8E4M3] = "F8_E4M3", [TP_FP8E5M2] = "F8_E5M2", [TP_FP16] = "F16",
        [TP_BF16] = "BF16",       [TP_FP32] = "F32",        [TP_FP64] = "F64",
        [TP_COMPLEX64] = "C64",
    };
    if (!NAMES[tensor->datatype])
        quit(EXIT_UNWRITTEN,
             "cannot write %s: safetensors has no %s, which \"%s\" is; use .npy or .json",
             sink->path, tp_datatype_name(tensor->datatype), tensor->name);
    return NAMES[tensor->datatype];
}

/* The widest elements come first, which keeps every tensor aligned. A value that was asked for
 * twice is written once. */
static Tensors in_file_order(Tensors tensors) {
    Tensors ordered = {0, allocate(tensors.count, sizeof(tp_tensor *))};
    json_t *seen = own_json(json_object());
    for (size_t size = 2 * sizeof(double) + 1; size-- > 0;) {
        for (size_t i = 0; i < tensors.count; i++) {
            const tp_tensor *tensor = tensors.items[i];
            if (tp_datatype_size(tensor->datatype) != size || json_object_get(seen, tensor->name))
                continue;
            json_object_set_new(seen, tensor->name, json_true());
            ordered.items[ordered.count++] = tensor;
        }
    }
    return ordered;
}

static void write_safetensors(Sink *sink, Tensors tensors) {
    tensors = in_file_order(tensors);
    Text *header = &sink->pending;
    uint64_t length = 0;
    text_append(header, &length, sizeof length);
    for (size_t i = 0, offset = 0; i < tensors.count; offset += tensors.items[i++]->bytes) {
        const tp_tensor *tensor = tensors.items[i];
        if (strcmp(tensor->name, "__metadata__") == 0)
            quit(EXIT_UNWRITTEN, "cannot write %s: safetensors reserves the name \"%s\"; use .json",
                 sink->path, tensor->name);
        text_add(header, i ? "," : "{");
        write_json_string(header, tensor->name, strlen(tensor->name));
        text_printf(header, ":{\"dtype\":\"%s\",\"shape\":", safetensors_type(sink, tensor));
        write_shape(header, tensor, ",");
        text_printf(header, ",\"data_offsets\":[%zu,%zu]}", offset, offset + tensor->bytes);
    }
    text_printf(header, "}%*s", (int)(align_up(header->length + 1, 8) - header->length - 1), "");
    length = header->length - sizeof length;
    if (!header->failed)
        memcpy(header->data, &length, sizeof length);
    for (size_t i = 0; i < tensors.count; i++)
        sink_write(sink, tensors.items[i]->data, tensors.items[i]->bytes);
}

/* A vector is a column. Otherwise the last axis runs along each line. */
static void write_csv(Sink *sink, Tensors tensors) {
    const tp_tensor *tensor = tensors.items[0];
    size_t columns = tensor->rank < 2 ? 1 : (size_t)tensor->shape[tensor->rank - 1];
    Notation notation = isatty(fileno(sink->stream)) ? NOTATION_CSV_SHOWN : NOTATION_CSV;
    Elements elements = {tensor};
    for (size_t i = 0; i < tensor->count; i++) {
        element_write(&sink->pending, &elements, i, notation);
        text_add(&sink->pending, (i + 1) % columns ? "," : "\n");
        sink_drain(sink);
    }
}

void write_json_head(Text *text, const tp_tensor *tensor) {
    text_add(text, "\"name\":");
    write_json_string(text, tensor->name, strlen(tensor->name));
    text_printf(text, ",\"datatype\":\"%s\",\"shape\":", tp_datatype_name(tensor->datatype));
    write_shape(text, tensor, ",");
}

void write_json_data(Sink *sink, const tp_tensor *tensor) {
    Elements elements = {tensor};
    text_add(&sink->pending, ",\"data\":[");
    for (size_t i = 0; i < tensor->count; i++) {
        text_add(&sink->pending, i ? "," : "");
        element_write(&sink->pending, &elements, i, NOTATION_JSON);
        sink_drain(sink);
    }
    text_add(&sink->pending, "]");
}

static void write_json(Sink *sink, Tensors tensors) {
    bool is_list = tensors.count != 1;
    text_add(&sink->pending, is_list ? "{\"outputs\":[" : "");
    for (size_t i = 0; i < tensors.count; i++) {
        text_add(&sink->pending, i ? ",{" : "{");
        write_json_head(&sink->pending, tensors.items[i]);
        write_json_data(sink, tensors.items[i]);
        text_add(&sink->pending, "}");
    }
    text_add(&sink->pending, is_list ? "]}\n" : "\n");
}

const FileFormat *format_named(const char *name) {
    static const FileFormat formats[] = {
        {"npy", false, false, write_npy},
        {"safetensors", true, false, write_safetensors},
        {"csv", false, true, write_csv},
        {"json", true, true, write_json},
    };
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(name, formats[i].name) == 0)
            return &formats[i];
    return NULL;
}
