#include "scheduler/run/driver/stack.h"

#include <string.h>

#include "kernels/core/util.h"

static Status check_type(DType dtype, Error *error) {
    if (dtype == DTYPE_BYTES)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "a scan input or output cannot be BYTES; scan over indices into the labels");
    return STATUS_OK;
}

/* The bytes that stay together when entries are interleaved along `axis`. */
static size_t run_bytes(const Tensor *whole, int axis) {
    const Shape *shape = &whole->shape;
    return (size_t)shape_span(shape, axis + 1, shape->rank) * dtype_size(whole->dtype);
}

Status stack_slice(const Tensor *whole, int axis, int64_t index, Tensor *slice, Error *error) {
    TRY(check_type(whole->dtype, error));
    Shape shape = whole->shape;
    shape_remove(&shape, axis);
    TRY(tensor_create(whole->dtype, &shape, slice, error));
    size_t length = (size_t)whole->shape.dims[axis];
    size_t run = run_bytes(whole, axis);
    if (length == 0 && slice->bytes > 0)
        memset(slice->data, 0, slice->bytes);
    for (size_t at = 0; length > 0 && at < slice->bytes; at += run)
        memcpy((char *)slice->data + at, (char *)whole->data + at * length + index * run, run);
    return STATUS_OK;
}

Status stack_rows(const Tensor *whole, int64_t first, const Shape *shape, Tensor *rows,
                  Error *error) {
    TRY(check_type(whole->dtype, error));
    TRY(tensor_create(whole->dtype, shape, rows, error));
    size_t from = (size_t)first * run_bytes(whole, 0);
    for (size_t done = 0, run; done < rows->bytes; done += run, from = 0) {
        run = min_size(rows->bytes - done, whole->bytes - from);
        memcpy((char *)rows->data + done, (char *)whole->data + from, run);
    }
    return STATUS_OK;
}

size_t stack_limit(const Device *device) {
    return min_size(2 * GIB, device->memory_limit / 4);
}

static Status refuse_rank(Error *error) {
    return FAIL(error, STATUS_UNSUPPORTED, "a stacked output can have at most %d axes",
                SHAPE_MAX_RANK);
}

static Status make_room(Stack *stack, size_t more, Error *error) {
    if (more <= stack->room - stack->bytes)
        return STATUS_OK;
    size_t room = max_size(stack->bytes + more, 2 * stack->room);
    Buffer *larger;
    TRY(buffer_create(room, &larger, error));
    if (stack->bytes > 0)
        memcpy(buffer_data(larger), buffer_data(stack->buffer), stack->bytes);
    buffer_release(stack->buffer);
    stack->buffer = larger;
    stack->room = room;
    return STATUS_OK;
}

Status stack_push(Stack *stack, const Tensor *entry, Error *error) {
    ValueType *type = &stack->type;
    if (entry->shape.rank == SHAPE_MAX_RANK)
        return refuse_rank(error);
    if (stack->count == 0)
        *type = (ValueType){entry->dtype, entry->shape};
    if (entry->dtype != type->dtype || !shape_equal(&entry->shape, &type->shape))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "a stacked output is %s %s, but was %s %s at first; it must not change",
                    dtype_name(entry->dtype), shape_text(&entry->shape).text,
                    dtype_name(type->dtype), shape_text(&type->shape).text);
    TRY(make_room(stack, entry->bytes, error));
    if (entry->bytes > 0)
        memcpy((char *)buffer_data(stack->buffer) + stack->bytes, entry->data, entry->bytes);
    stack->bytes += entry->bytes;
    stack->count++;
    return STATUS_OK;
}

Status stack_finish(const Stack *stack, int64_t axis, bool reversed, Tensor *whole, Error *error) {
    Shape shape = stack->type.shape;
    int position;
    TRY(shape_axis(axis, shape.rank + 1, "attributes.scan_output_axes", &position, error));
    if (!shape_insert(&shape, position, stack->count))
        return refuse_rank(error);
    char *entries = stack->buffer ? buffer_data(stack->buffer) : NULL;
    if (position == 0 && !reversed && entries) {
        *whole =
            (Tensor){stack->type.dtype, shape, entries, stack->bytes, buffer_retain(stack->buffer)};
        return STATUS_OK;
    }
    TRY(check_type(stack->type.dtype, error));
    TRY(tensor_create(stack->type.dtype, &shape, whole, error));
    size_t length = (size_t)stack->count;
    size_t run = run_bytes(whole, position);
    size_t entry_bytes = shape_bytes(&stack->type.shape, whole->dtype);
    for (size_t i = 0; entries && i < length; i++) {
        const char *entry = entries + (reversed ? length - 1 - i : i) * entry_bytes;
        for (size_t at = 0; at < entry_bytes; at += run)
            memcpy((char *)whole->data + at * length + i * run, entry + at, run);
    }
    return STATUS_OK;
}

void stack_destroy(Stack *stack) {
    buffer_release(stack->buffer);
}
