/* Sums over several devices: by NCCL where they are distinct GPUs, and else by copies through the
 * host. One thread asks for all the devices at once, so none can be left waiting for another.
 * Thread-safe. */
#pragma once

#include "kernels/core/summand.h"

/* They are named so in the report. */
#define SUMMED_BY_NCCL "nccl"
#define SUMMED_BY_COPIES "copies"

/* Keeps NCCL's communicators, which take seconds to make. */
typedef struct Collective Collective;

Collective *collective_create(void);             /* NULL when memory is short */
void collective_destroy(Collective *collective); /* before the devices close; NULL is fine */

typedef struct Group {
    int count;
    Device *devices[DEVICES_MAX];
    bool in_order; /* the terms must be added in the order of the devices, which takes copies */
} Group;

/* Replaces each term by the sum, with the same bits on every device, and waits. No work that
 * touches the terms may be in flight. Sets `method` to one of the names above. */
Status collective_sum(Collective *collective, const Group *group, const Summand *summands,
                      int count, const char **method, Error *error);
