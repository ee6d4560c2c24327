/* A value's data between segments: on the host, on the device, or in the store. */
#pragma once

#include "kernels/core/graph.h"
#include "scheduler/run/split/rows.h"
#include "scheduler/run/store/store.h"

/* Start from {0}, which stands for an input that is left out. */
typedef struct Datum {
    Tensor tensor; /* always has the type and shape; its data is the host's unless `stored` */
    StoredTensor *stored; /* a pin */
    bool on_device;       /* a segment left it there, and `tensor` is the device's memory */
    /* In a split job: */
    bool holds_rows;       /* it is whole, and the devices are to share its first axis */
    struct Spread *spread; /* it is on several devices, and `tensor` has no data */
} Datum;

/* Only the driver's thread retains and releases one. */
typedef struct Spread {
    int references;
    Rows rows; /* ROWS_WHOLE if every part is a replica */
    int count;
    Datum parts[]; /* by the rank of the device */
} Spread;

/* It borrows the constant's data. */
Datum datum_of_constant(const Value *value);

Datum datum_retain(const Datum *datum);
void datum_release(Datum *datum);
void datum_release_all(Datum *data, int count); /* NULL is fine */

/* The data on the host, in a tensor that the caller releases. */
Status datum_read(const Datum *datum, Tensor *tensor, Error *error);

/* Replaces the datum by its data on the host. */
Status datum_bring_to_host(Datum *datum, Error *error);

/* Gives a zeroed datum a Spread. The caller sets the parts, and then has it described. */
Status datum_create_spread(Datum *datum, Rows rows, int count, Error *error);
void datum_describe_spread(Datum *datum);

Rows datum_rows(const Datum *datum);

/* Replaces a spread of replicas by the first device's. Leaves any other datum as it is. */
void datum_take_first_replica(Datum *datum);
