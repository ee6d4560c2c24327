/* The network of one expectation: the observable between the gates in its light cone, and their
 * conjugates. Any other gate cancels against its own conjugate. */
#pragma once

#include "kernels/ops/linalg/contract/network.h"
#include "kernels/ops/quantum/network/entry.h"
#include "kernels/ops/quantum/observables.h"

/* The networks' inputs: complex numbers [count], and [count, sets]. The output is
 * [sets, observables]. */
enum { POOL_CONSTANTS, POOL_ENTRIES };

/* The indices at which a qubit enters the part built so far, from the two sides. They are -1 while
 * that part is the identity on the qubit, and equal while it is diagonal there. */
typedef struct Wire {
    int sides[2];
} Wire;

typedef struct Cones {
    const Circuit *circuit;
    const Observables *observables;
    bool big_endian;
    int64_t sets;

    Text constants;  /* of Amplitude */
    Text entries;    /* of Entry */
    Network network; /* the latest */
    int most_operands;
    Wire *wires;
} Cones;

/* Completes one whose first four fields are set. False when memory is short. */
bool cones_start(Cones *cones, Region *region);

/* Makes cones->network that of an observable, and adds its numbers to the pools. False if it has
 * too many tensors. The circuit's measurements and resets are passed over. */
bool cones_trace(Cones *cones, int observable);
