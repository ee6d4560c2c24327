/* The kernels that a graph's plan launches on the GPU, as a CUDA Graph records them. */
#pragma once

#include "kernels/core/text.h"
#include "tests/unit/run_graph.h"

typedef struct Launched {
    int count;
    Text names; /* mangled, each once, and each followed by a newline */
} Launched;

/* Plans the graph for test_gpu(), and adds its kernels to `launched`, which starts as {0}. */
Status launched_record(TestGraph *test, Launched *launched);
