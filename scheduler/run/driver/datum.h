/* A value's data between segments: on the host, on the device, or in the store. */
#pragma once

#include "kernels/core/graph.h"
#include "scheduler/run/store.h"

/* Start from {0}, which stands for an input that is left out. */
typedef struct Datum {
    Tensor tensor; /* always has the type and shape; its data is the host's unless `stored` */
    StoredTensor *stored; /* a pin */
    bool on_device;       /* a segment left it there, and `tensor` is the device's memory */
} Datum;

/* It borrows the constant's data. */
Datum datum_of_constant(const Value *value);

Datum datum_retain(const Datum *datum);
void datum_release(Datum *datum);
void datum_release_all(Datum *data, int count); /* NULL is fine */

/* The data on the host, in a tensor that the caller releases. */
Status datum_read(const Datum *datum, Tensor *tensor, Error *error);

/* Replaces the datum by its data on the host. */
Status datum_bring_to_host(Datum *datum, Error *error);
