/* TensorProto, and the numbers of attributes, as Tensors. */
#include <inttypes.h>
#include <string.h>

#include "api/formats/onnx/reader.h"
#include "kernels/core/util.h"

enum { LOCATION_EXTERNAL = 1 };

static const char *const foreign_types[] = {
    [18] = "FLOAT8E4M3FNUZ", [20] = "FLOAT8E5M2FNUZ", [21] = "UINT4", [22] = "INT4",
    [23] = "FLOAT4E2M1",     [24] = "FLOAT8E8M0",     [25] = "UINT2", [26] = "INT2",
};

DType tensors_dtype(Reader *reader, int64_t code) {
    if (code > 0 && code < DTYPE_END && dtype_in((DType)code, TYPES_ALL))
        return (DType)code;
    if (code <= 0)
        READER_INVALID(reader, "%" PRId64 " is not the code of a datatype", code);
    else if (code < COUNT_OF(foreign_types))
        reader_lacks(reader, "the datatype %s", foreign_types[code]);
    else
        reader_lacks(reader, "the datatype with the code %" PRId64, code);
    return DTYPE_NONE;
}

static Status read_shape(Span proto, Shape *shape, Error *error) {
    Numbers sizes = {proto, TENSOR_DIMS, WIRE_VARINT};
    for (uint64_t size; proto_next_number(&sizes, &size);) {
        if (shape->rank == SHAPE_MAX_RANK)
            return FAIL(error, STATUS_UNSUPPORTED, "it has more than %d axes", SHAPE_MAX_RANK);
        shape->dims[shape->rank++] = (int64_t)size;
    }
    return shape_check(shape, error);
}

static Numbers typed_field(Span proto, DType dtype) {
    if (dtype == DTYPE_FP32 || dtype == DTYPE_COMPLEX64)
        return (Numbers){proto, TENSOR_FLOATS, WIRE_32};
    if (dtype == DTYPE_FP64 || dtype == DTYPE_COMPLEX128)
        return (Numbers){proto, TENSOR_DOUBLES, WIRE_64};
    if (dtype == DTYPE_UINT32 || dtype == DTYPE_UINT64)
        return (Numbers){proto, TENSOR_UINT64S, WIRE_VARINT};
    return (Numbers){proto, dtype == DTYPE_INT64 ? TENSOR_INT64S : TENSOR_INT32S, WIRE_VARINT};
}

/* Each number's low bytes are the element, even for the narrow floats. */
static void copy_numbers(Numbers numbers, char *target, size_t size) {
    for (uint64_t bits; proto_next_number(&numbers, &bits); target += size)
        memcpy(target, &bits, size);
}

static void borrow(const Reader *reader, Span bytes, Tensor *tensor) {
    tensor->data = (void *)bytes.at;
    tensor->bytes = bytes.length;
    tensor->buffer = buffer_retain(reader->buffer);
}

static void read_typed(Reader *reader, Span proto, Tensor *tensor) {
    Numbers numbers = typed_field(proto, tensor->dtype);
    Span packed = proto_bytes(proto, numbers.number);
    if (numbers.wire != WIRE_VARINT && packed.at && proto_count(proto, numbers.number) == 1) {
        borrow(reader, packed, tensor);
        return;
    }
    size_t parts = dtype_in(tensor->dtype, TYPES_COMPLEX) ? 2 : 1;
    size_t count = proto_count_numbers(numbers);
    Shape shape = tensor->shape;
    if (count != parts * (size_t)shape_count(&shape)) {
        READER_INVALID(reader, "it has the shape %s, but holds %zu numbers",
                       shape_text(&shape).text, count);
        return;
    }
    reader->status = tensor_create(tensor->dtype, &shape, tensor, reader->error);
    if (reader_ok(reader))
        copy_numbers(numbers, tensor->data, dtype_size(tensor->dtype) / parts);
}

static void read_data(Reader *reader, Span proto, Tensor *tensor) {
    reader->status = read_shape(proto, &tensor->shape, reader->error);
    if (!reader_ok(reader))
        return;
    Span raw = proto_bytes(proto, TENSOR_RAW);
    if (proto_integer(proto, TENSOR_LOCATION, 0) == LOCATION_EXTERNAL)
        external_read(reader, proto, tensor);
    else if (raw.length > 0)
        borrow(reader, raw, tensor);
    else
        read_typed(reader, proto, tensor);
    if (reader_ok(reader))
        reader->status = tensor_check(tensor, reader->error);
}

bool tensors_read(Reader *reader, Span proto, Tensor *tensor) {
    *tensor = (Tensor){0};
    const char *name = reader_field(reader, proto, TENSOR_NAME);
    if (!reader_ok(reader))
        return false;
    tensor->dtype = tensors_dtype(reader, proto_integer(proto, TENSOR_TYPE, 0));
    if (tensor->dtype == DTYPE_BYTES)
        reader_lacks(reader, "constant strings");
    else if (tensor->dtype != DTYPE_NONE)
        read_data(reader, proto, tensor);
    if (!reader_ok(reader))
        error_prefix(reader->error, "the tensor \"%.80s\": ", name);
    if (reader_ok(reader) && dtype_in(tensor->dtype, TYPES_REAL | TYPES_COMPLEX))
        return true;
    tensor_release(tensor);
    return false;
}

bool tensors_from_argument(Reader *reader, const Argument *argument, Tensor *tensor) {
    bool floats = argument->type == GIVES_FLOAT || argument->type == GIVES_FLOATS;
    bool list = argument->type == GIVES_FLOATS || argument->type == GIVES_INTS;
    Numbers numbers = floats ? (Numbers){argument->proto, ARGUMENT_FLOATS, WIRE_32}
                             : (Numbers){argument->proto, ARGUMENT_INTS, WIRE_VARINT};
    *tensor = (Tensor){floats ? DTYPE_FP32 : DTYPE_INT64};
    if (list)
        tensor->shape = SHAPE((int64_t)proto_count_numbers(numbers));
    tensor->bytes = shape_bytes(&tensor->shape, tensor->dtype);
    tensor->data = reader_allocate(reader, tensor->bytes, 1);
    if (!tensor->data)
        return false;
    if (list)
        copy_numbers(numbers, tensor->data, dtype_size(tensor->dtype));
    else if (floats)
        dtype_store(DTYPE_FP32, tensor->data, 0, argument->real);
    else
        dtype_store_integer(DTYPE_INT64, tensor->data, 0, argument->integer);
    return true;
}
