#include "scheduler/run/driver/datum.h"

#include <stdlib.h>

#include "scheduler/run/devices.h"

Datum datum_of_constant(const Value *value) {
    return (Datum){{value->dtype, value->shape, (void *)value->constant, value_bytes(value)}};
}

Datum datum_retain(const Datum *datum) {
    Datum copy = *datum;
    copy.tensor = tensor_retain(&datum->tensor);
    if (datum->stored)
        stored_retain(datum->stored);
    if (datum->spread)
        datum->spread->references++;
    return copy;
}

void datum_release(Datum *datum) {
    tensor_release(&datum->tensor);
    stored_release(datum->stored);
    if (datum->spread && --datum->spread->references == 0) {
        datum_release_all(datum->spread->parts, datum->spread->count);
        free(datum->spread);
    }
    *datum = (Datum){0};
}

void datum_release_all(Datum *data, int count) {
    for (int i = 0; data && i < count; i++)
        datum_release(&data[i]);
}

static Status read_spread(const Datum *datum, Tensor *tensor, Error *error) {
    const Spread *spread = datum->spread;
    if (spread->rows.axis == ROWS_NONE)
        return datum_read(&spread->parts[0], tensor, error);
    Tensor parts[DEVICES_MAX] = {0};
    Status status = STATUS_OK;
    for (int i = 0; i < spread->count && status == STATUS_OK; i++)
        status = datum_read(&spread->parts[i], &parts[i], error);
    if (status == STATUS_OK)
        status = rows_join(parts, spread->count, &datum->tensor.shape, spread->rows, tensor, error);
    for (int i = 0; i < spread->count; i++)
        tensor_release(&parts[i]);
    return status;
}

Status datum_read(const Datum *datum, Tensor *tensor, Error *error) {
    if (datum->spread)
        return read_spread(datum, tensor, error);
    if (datum->stored)
        return stored_read(datum->stored, tensor, error);
    *tensor = tensor_retain(&datum->tensor);
    return STATUS_OK;
}

Status datum_bring_to_host(Datum *datum, Error *error) {
    Tensor tensor;
    TRY(datum_read(datum, &tensor, error));
    datum_release(datum);
    datum->tensor = tensor;
    return STATUS_OK;
}

Status datum_create_spread(Datum *datum, Rows rows, int count, Error *error) {
    datum->spread = calloc(1, sizeof(Spread) + (size_t)count * sizeof(Datum));
    if (!datum->spread)
        return FAIL_NO_MEMORY(error);
    *datum->spread = (Spread){1, rows, count};
    return STATUS_OK;
}

void datum_describe_spread(Datum *datum) {
    const Spread *spread = datum->spread;
    const Tensor *first = &spread->parts[0].tensor;
    datum->tensor = (Tensor){first->dtype, first->shape, .bytes = first->bytes};
    for (int i = 1; spread->rows.axis != ROWS_NONE && i < spread->count; i++) {
        const Tensor *part = &spread->parts[i].tensor;
        datum->tensor.shape.dims[spread->rows.axis] += part->shape.dims[spread->rows.axis];
        datum->tensor.bytes += part->bytes;
    }
}

Rows datum_rows(const Datum *datum) {
    return datum->spread ? datum->spread->rows : datum->holds_rows ? ROWS_FIRST : ROWS_WHOLE;
}

void datum_take_first_replica(Datum *datum) {
    if (!datum->spread || datum->spread->rows.axis != ROWS_NONE)
        return;
    Datum first = datum_retain(&datum->spread->parts[0]);
    datum_release(datum);
    *datum = first;
}
