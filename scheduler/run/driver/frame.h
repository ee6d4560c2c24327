/* One pass through a graph, for a caller that takes the turns itself. frame_run does it all. */
#pragma once

#include "scheduler/run/driver/cut.h"
#include "scheduler/run/driver/segment.h"

/* Start from {0}, with the first two fields set. */
typedef struct Frame {
    Run *run;
    const Graph *graph;
    Region region;
    Cut cut;
    Slots slots;
    bool *keep; /* by value id: it may stay on the device */
} Frame;

/* The arguments are frame_run's. frame_close follows, even on failure. */
Status frame_open(Frame *frame, const Datum *inputs, const bool *keep);
void frame_close(Frame *frame);

/* Sets the nodes of a turn, and returns how many they are: none for a turn past the last. */
int frame_nodes(const Frame *frame, int turn, const Node *const **nodes);

/* The work of an odd turn. */
Status frame_segment(Frame *frame, int turn, Segment *segment);

/* Lets go of the values that no later turn reads. */
void frame_end_turn(Frame *frame, int turn);
