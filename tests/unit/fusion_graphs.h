/* Graphs for the tests of fusion. */
#pragma once

#include "kernels/fusion/schedule.h"
#include "tests/unit/run_graph.h"

/* A graph of some kind on an input of this type and shape. `axes` is a set of bits. */
typedef struct FusionSample {
    const char *name;
    void (*build)(TestGraph *test, const struct FusionSample *sample, uint64_t *seed);
    DType dtype;
    Shape shape;
    unsigned axes;
} FusionSample;

/* Between them they reach every schedule, on awkward sizes. Each is one kernel. */
extern const FusionSample fusion_samples[];
extern const int fusion_sample_count;

const FusionSample *fusion_sample_named(const char *name);

/* Begins the graph and builds the sample. */
void fusion_sample_begin(TestGraph *test, const FusionSample *sample);

/* Begins the graph and builds a random one, of ops that round alike on every device. */
void fusion_random_begin(TestGraph *test, uint64_t seed, int steps);

/* The same, with a byte for each choice. */
void fusion_chosen_begin(TestGraph *test, const uint8_t *choices, size_t count);

const Value *fusion_reduce(Builder *builder, const Value *x, const char *kind, unsigned axes);

/* The expanded and fused graph, which the caller destroys. */
Graph *fusion_apply(TestGraph *test);

/* The schedule of a fused graph's first kernel, on a GPU with an H100's size. */
void fusion_schedule(const Graph *fused, Schedule *schedule);

/* Whether all outputs of two runs agree, within a relative and absolute `tolerance`. */
bool fusion_runs_agree(const TestGraph *test, const TestRun *got, const TestRun *want,
                       double tolerance);
