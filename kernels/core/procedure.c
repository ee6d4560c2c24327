#include "kernels/core/procedure.h"

#include <stdlib.h>

#include "kernels/core/util.h"

typedef struct Scratch {
    struct Scratch *next;
    Buffer *buffer;
    size_t bytes;
} Scratch;

/* The linker defines these round the section that CONDUCTOR_REGISTER fills. */
extern const Conductor *const __start_tensorpost_conductors[] __attribute__((weak));
extern const Conductor *const __stop_tensorpost_conductors[] __attribute__((weak));

const Conductor *conductor_find(const Op *op, DeviceKind device) {
    const Conductor *const *entry = __start_tensorpost_conductors;
    for (; entry != __stop_tensorpost_conductors; entry++)
        if ((*entry)->op == op && (*entry)->device == device)
            return *entry;
    return NULL;
}

static Status take_memory(Procedure *procedure, size_t bytes, Buffer **buffer) {
    TRY(procedure->allocate(procedure->context, max_size(bytes, 1), buffer));
    procedure->held_bytes += bytes;
    procedure->peak_bytes = max_size(procedure->peak_bytes, procedure->held_bytes);
    return STATUS_OK;
}

Status procedure_allocate(Procedure *procedure, size_t count, size_t size, void **address) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        bytes = SIZE_MAX;
    Buffer *buffer;
    TRY(take_memory(procedure, bytes, &buffer));
    Scratch *scratch = malloc(sizeof *scratch);
    if (!scratch) {
        buffer_release(buffer);
        return FAIL_NO_MEMORY(procedure->error);
    }
    *scratch = (Scratch){procedure->scratch, buffer, bytes};
    procedure->scratch = scratch;
    *address = buffer_data(buffer);
    return STATUS_OK;
}

static void drop_scratch(Procedure *procedure, Scratch **link) {
    Scratch *scratch = *link;
    *link = scratch->next;
    procedure->held_bytes -= scratch->bytes;
    buffer_release(scratch->buffer);
    free(scratch);
}

Status procedure_free(Procedure *procedure, void *address) {
    Scratch **link = &procedure->scratch;
    while (*link && buffer_data((*link)->buffer) != address)
        link = &(*link)->next;
    if (!*link)
        return STATUS_OK;
    TRY(stream_finish(procedure->stream, procedure->error));
    drop_scratch(procedure, link);
    return STATUS_OK;
}

Status procedure_output(Procedure *procedure, int port, DType dtype, const Shape *shape,
                        void **address) {
    TRY(shape_check(shape, procedure->error));
    Tensor *output = &procedure->outputs[port];
    if (output->buffer)
        return FAIL(procedure->error, STATUS_INTERNAL, "it made its output %d twice", port);
    size_t bytes = shape_bytes(shape, dtype);
    Buffer *buffer;
    TRY(take_memory(procedure, bytes, &buffer));
    *address = buffer_data(buffer);
    *output = (Tensor){dtype, *shape, *address, bytes, buffer};
    return STATUS_OK;
}

Status procedure_copy(Procedure *procedure, void *target, const void *source, size_t bytes) {
    Stream *stream = procedure->stream;
    /* A copy from or to pageable memory would wait inside the driver, holding up other threads. */
    TRY(stream_finish(stream, procedure->error));
    TRY(stream->device->backend->copy(stream, target, source, bytes, procedure->error));
    return stream_finish(stream, procedure->error);
}

Status procedure_checkpoint(Procedure *procedure, double progress) {
    return procedure->checkpoint(procedure->context, progress);
}

static Status check_outputs(const Procedure *procedure) {
    const Node *node = procedure->node;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !procedure->outputs[i].buffer)
            return FAIL(procedure->error, STATUS_INTERNAL, "it did not make its output %d", i);
    return STATUS_OK;
}

Status procedure_run(Procedure *procedure, const Conductor *conductor) {
    procedure->algorithm = conductor->algorithm;
    procedure->provider = conductor->provider;
    device_attach(procedure->device);
    Status status = conductor->run(procedure);
    /* Even after a failure, enqueued work must end before its memory goes. */
    Error later;
    Status finished =
        stream_finish(procedure->stream, status == STATUS_OK ? procedure->error : &later);
    while (procedure->scratch)
        drop_scratch(procedure, &procedure->scratch);
    TRY(status);
    TRY(finished);
    return check_outputs(procedure);
}
