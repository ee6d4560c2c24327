/* A segment's shards, one for each device. They are remembered, since a loop needs them at every
 * step, and working them out takes several passes over the graph. */
#pragma once

#include "scheduler/run/devices.h"
#include "scheduler/run/driver/recents.h"
#include "scheduler/run/split/shard.h"

typedef struct Partition {
    Keyed keyed; /* release that */
    Shard shards[DEVICES_MAX];
    Rows *outputs; /* by output: where its rows are */
} Partition;

/* The lists are by input. */
typedef struct PartitionRequest {
    const Graph *graph;
    const Rows *rows;        /* where the rows are, if it has them */
    const Rows *given;       /* the same if each device has only its own; else ROWS_WHOLE */
    const void *const *data; /* of those that decide shapes; else NULL */
    int64_t total;
    int devices;
    const char *owner; /* owners share nothing, since a graph holds their names */
    Target target;
} PartitionRequest;

Status partition_find(Recents *recents, const PartitionRequest *request, Partition **partition,
                      Error *error);
