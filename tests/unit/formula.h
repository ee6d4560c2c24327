/* Checks a graph against a formula written in the test, exactly, alone or for a batch. */
#pragma once

#include "tests/unit/run_graph.h"

/* Sets element `index` of output `output`, in `want`, from one request's inputs. */
typedef void (*Formula)(const void *context, const Tensor *inputs, int output, Tensor *want,
                        int64_t index);

/* Adds an input that a batch's requests share, or that each brings. Floats are sixteenths in
 * [-2, 2], so that their products and sums are exact in FP32; other types get random bits. */
const Value *formula_input(TestGraph *test, DType dtype, Shape shape, bool shared, uint64_t *seed);

/* Runs the graph, and says whether every output is the formula's; if not, it prints why. Each
 * further request has the first one's elements in another order. The caller destroys `run`. */
bool formula_holds(TestGraph *test, Device *device, int requests, Formula formula,
                   const void *context, TestRun *run);

/* The coordinates of element `index`. */
Shape formula_position(const Shape *shape, int64_t index);

/* The element at those coordinates, of which the last count, in a shape that broadcasts. */
int64_t formula_index(const Shape *shape, const Shape *position);
