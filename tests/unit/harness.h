/* The op harness. It knows no op by name: it turns each public op's `example` into awkward
 * problems, and runs them on a device against a reference, forward and backward.
 *
 * HARNESS_OPS="Conv Softmax" in the environment narrows it to those ops. */
#pragma once

#include "api/run.h"
#include "tests/unit/run_graph.h"

enum { HARNESS_MAX_INPUTS = 12, HARNESS_MAX_VARIANTS = 9 };

/* An op's example, decoded. */
typedef struct Example {
    RunRequest *request;
    const Graph *graph;
    const Node *node;
    Tensor inputs[HARNESS_MAX_INPUTS]; /* by port, and borrowed; DTYPE_NONE where left out */
} Example;

/* Fails the running test and returns false when it does not decode. */
bool example_decode(const Op *op, Example *example);
void example_destroy(Example *example);

/* Whether the input is given, and its numbers decide no shape, so that they may be drawn freely. */
bool example_is_data_input(const Example *example, int input);

/* How many numbers the input holds if it is a list that decides a shape, like Reshape's; else 0. */
int example_host_count(const Example *example, int input);

/* What a variant's graph returns. Backward, it takes a seed for each floating output after its
 * other inputs, and returns the gradient of each floating input after any other outputs. */
typedef enum Direction { DIRECTION_FORWARD, DIRECTION_BACKWARD, DIRECTION_BOTH } Direction;

/* False for host ops, and for those listed in harness_exemptions.c. */
bool harness_sweeps(const Op *op, Direction direction);
bool harness_expects_gradient(const Op *op);

/* Whether drawn indices may be out of range, which is then no failure. */
bool harness_expects_faults(const Op *op);

/* A problem: the example's node on other shapes and types. */
typedef struct Variant {
    const Example *example;
    ValueType inputs[HARNESS_MAX_INPUTS];
    int64_t host_data[HARNESS_MAX_INPUTS][SHAPE_MAX_RANK];
    bool shares_operands; /* the inputs after the first are stored, so common to a batch */
    Direction direction;
} Variant;

Variant variant_of_example(const Example *example);

/* The example itself, then awkward shapes that the op accepts. Returns how many in all. */
int variant_list(const Example *example, Variant variants[HARNESS_MAX_VARIANTS]);

/* The types to try: those of the first port that takes several. */
DTypeSet variant_types(const Example *example);

/* Gives that port `dtype`, and with it the inputs that go with that port. */
Variant variant_in_type(Variant variant, DType dtype);

/* With FP64 in place of each narrower float, where the op takes that. */
Variant variant_widened(Variant variant);

/* Writes the variant's graph, whose inputs are its data inputs in order. An error is the op's
 * refusal. The caller destroys `test` either way. */
Status variant_build(const Variant *variant, TestGraph *test);

/* Describes it for a message, like "Add(FP16 [3, 1], FP16 [1])". */
void variant_describe(const Variant *variant, char *text, size_t size);

typedef enum Verdict {
    VERDICT_AGREES,
    VERDICT_NOT_APPLICABLE, /* the op does not batch, or the data has an index out of range */
    VERDICT_FAILS,          /* and the reason has been printed */
} Verdict;

/* Runs the variant on seeded data, for one request or for a batch, and compares each request's
 * outputs with those of the widened variant run alone on the CPU. Thread-safe. */
Verdict trial_run(const Variant *variant, Device *device, bool batched, uint64_t seed);

/* Only a trial's data, and its reference's outputs, which the caller releases either way. */
Status trial_draw(const Variant *variant, uint64_t seed, Tensor inputs[HARNESS_MAX_INPUTS],
                  TestRun *reference, Error *error);

/* Compares the widened variant's gradients with finite differences. Thread-safe. */
Verdict differences_check(const Variant *variant, uint64_t seed);
