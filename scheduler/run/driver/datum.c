#include "scheduler/run/driver/datum.h"

Datum datum_of_constant(const Value *value) {
    return (Datum){{value->dtype, value->shape, (void *)value->constant, value_bytes(value)}};
}

Datum datum_retain(const Datum *datum) {
    StoredTensor *stored = datum->stored ? stored_retain(datum->stored) : NULL;
    return (Datum){tensor_retain(&datum->tensor), stored, datum->on_device};
}

void datum_release(Datum *datum) {
    tensor_release(&datum->tensor);
    stored_release(datum->stored);
    *datum = (Datum){0};
}

void datum_release_all(Datum *data, int count) {
    for (int i = 0; data && i < count; i++)
        datum_release(&data[i]);
}

Status datum_read(const Datum *datum, Tensor *tensor, Error *error) {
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
