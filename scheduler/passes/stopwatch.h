/* Timing a node's kernels on scratch memory, on a stream of their own. No request's data is read or
 * written, and the lanes go on meanwhile. */
#pragma once

#include "kernels/core/candidate.h"

typedef struct Stopwatch {
    Stream *stream;
    const Node *node;
    Buffer *scratch;
    void **addresses; /* the node's inputs, then its outputs */
    Fault *fault;
} Stopwatch;

/* Makes up inputs for the node. On failure there is nothing to close. */
Status stopwatch_open(Stopwatch *watch, Stream *stream, const Node *node, Error *error);
void stopwatch_close(Stopwatch *watch);

enum { SAMPLE_ELEMENTS = 2048 };

/* Some of an output: its beginning and its end. */
typedef struct Sample {
    int count;
    double numbers[SAMPLE_ELEMENTS];
} Sample;

/* Reads what the kernel that was timed last has written to output `index`, and spoils that for the
 * next. */
Status stopwatch_sample(Stopwatch *watch, int index, Sample *sample, Error *error);

/* The time of one launch. A kernel that is far slower than `best_ns` gets only a rough timing. */
Status stopwatch_time(Stopwatch *watch, const Kernel *kernel, int64_t best_ns, int64_t *ns,
                      Error *error);
