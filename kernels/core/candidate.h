/* Candidates: the implementations of an op on one kind of device. The planner asks them in order of
 * preference, and the report names the one that ran.
 *
 * `prepare` may allocate, compile and ask heuristics, on any thread, beside other prepares.
 * `launch` only enqueues: it may be captured, so on a GPU it never allocates, waits or reads device
 * memory. Two threads never launch one Kernel at once, but its work may be in flight on several
 * streams, so all scratch lives in the workspace. */
#pragma once

#include "kernels/core/device.h"
#include "kernels/core/draws.h"
#include "kernels/core/fault.h"
#include "kernels/core/graph.h"
#include "kernels/core/options.h"

typedef struct Candidate Candidate;

/* A node whose outputs are all empty is never prepared. One with an empty input can be. */
typedef struct Problem {
    const Node *node; /* outlives the Kernel */
    Device *device;
    const PlanOptions *options;
    int choice; /* which of the candidate's configurations to prepare; 0 is its best guess */
} Problem;

/* A candidate prepared for one problem. It holds no addresses of tensors. */
struct Kernel {
    const Candidate *candidate;
    const Node *node;
    void *state;
    size_t workspace_bytes;
    /* For the report. The strings are static, and start as the candidate's; `prepare` corrects
     * them. Precisions start as PRECISION_NATIVE, which means that it does no arithmetic. */
    const char *algorithm;
    const char *provider;
    Precision compute;
    Precision accumulate;
};

/* Addresses are 256-byte aligned, follow the node's ports (NULL where those are), and outputs
 * overlap nothing else, unless the candidate's `works_in_place` allows it. No memory is cleared. */
struct Launch {
    Stream *stream;
    const void *const *inputs;
    void *const *outputs;
    void *workspace;
    Fault *fault;       /* writable from the device */
    int64_t step;       /* never 0 */
    const Draws *draws; /* for an OP_RANDOM op; in the device's memory */
};

struct Candidate {
    const Op *op;
    DeviceKind device;
    const char *algorithm; /* a request that forces an algorithm gets only candidates so named */
    const char *provider;  /* "cudnn", "cublaslt", "openblas", "nvrtc" or "tensorpost" */
    int preference;        /* higher is asked first */
    /* For the autotuner, which measures choices 0, 1, ... up to this many (0 means one), and stops
     * at the first that is STATUS_UNSUPPORTED. Their order must be the same in every process. */
    int choices;
    bool last_resort; /* too slow to be worth measuring while anything else fits */
    bool is_watched;  /* its launch can take long, and calls watch_pass (watch.h) meanwhile */

    /* STATUS_UNSUPPORTED, with the reason, passes the problem on. On any failure it leaves nothing
     * to destroy. May be NULL. */
    Status (*prepare)(const Problem *problem, Kernel *kernel, Error *error);
    Status (*launch)(const Kernel *kernel, const Launch *launch, Error *error);
    void (*destroy)(void *state); /* NULL means free() */

    /* Whether the launch is right when that output has the address of that input, as a loop's state
     * may. It can then skip whatever only copies the one to the other. NULL means never. */
    bool (*works_in_place)(const Kernel *kernel, int output, int input);
};

/* Enters `candidate`, a const Candidate, in the registry, which the linker gathers. */
#define CANDIDATE_REGISTER(candidate)                                                             \
    __attribute__((                                                                               \
        used,                                                                                     \
        section("tensorpost_candidates"))) static const Candidate *const registered_##candidate = \
        &(candidate)

enum { CANDIDATES_MAX = 16 };

/* Lists an op's candidates on a kind of device, the preferred first. Returns how many. */
int candidate_list(const Op *op, DeviceKind device, const Candidate *list[CANDIDATES_MAX]);

/* Also passes on a problem whose workspace would exceed the request's limit. */
Status kernel_prepare(const Candidate *candidate, const Problem *problem, Kernel *kernel,
                      Error *error);
void kernel_destroy(Kernel *kernel);

/* Raises a Fault from host code. */
void launch_raise_fault(const Launch *launch, int64_t value);
