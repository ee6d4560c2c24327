/* Cutting a graph into as few segments as its dependencies allow.
 *
 * Work is done in turns. In an even turn the host runs nodes one by one; an odd turn is one segment
 * on the device. */
#pragma once

#include "scheduler/run/driver/datum.h"

/* An input up to this size may decide a shape within a segment, by joining the key of its plan. */
enum { CUT_KEYED_BYTES = 1024 };

/* The lists live in the region that cut_graph was given. */
typedef struct Cut {
    int turn_count;
    const Node **nodes; /* those that the outputs need, by turn and then in the graph's order */
    int *starts;        /* by turn, and one more: where its nodes start */
    /* By value id. */
    int *last_turn;   /* in which it is read; turn_count for an output, and -1 for never */
    bool *host_reads; /* so it is not worth keeping on the device */
    bool *is_veiled;  /* its shape may depend on data that the graph computes */
} Cut;

/* Whether a job's graph needs cutting. `deciding` is from pass_mark_deciding. */
bool cut_is_needed(const Graph *graph, const bool *deciding);

/* Reads only the sizes of `inputs`. */
Status cut_graph(const Graph *graph, const Datum *inputs, Region *region, Cut *cut, Error *error);
