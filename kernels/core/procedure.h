/* Procedures: ops whose host code steers the device, such as a fit that iterates until it converges
 * or whose result's size depends on the data. An op with OP_PROCEDURE has a Conductor for each kind
 * of device. It runs between the segments of a plan, on a thread and a background stream of its
 * own, so it may allocate and wait, and short requests pass it between any two of its kernels.
 *
 * The op's `infer`, if it has one, has checked the node; it may leave the shapes that depend on the
 * data unset. On the CPU a conductor just computes: all that it is given is host memory. */
#pragma once

#include "kernels/core/device.h"
#include "kernels/core/draws.h"
#include "kernels/core/graph.h"
#include "kernels/core/options.h"

typedef struct Procedure {
    /* Its inputs have types and shapes, and constant data where the port is PORT_HOST. An output
     * that nobody wants is NULL. */
    const Node *node;
    Device *device; /* attached to this thread */
    Stream *stream;
    const PlanOptions *options;
    const void *const *inputs; /* by port, on the device, 256-byte aligned; NULL where left out */
    Error *error;
    Draws draws;
    const struct Member *member; /* NULL unless it is one of a team: see team.h */

    /* For the report, like a Kernel's. The strings are static, and start as the conductor's. */
    const char *algorithm;
    const char *provider;
    Precision compute;
    Precision accumulate;

    /* The rest is the caller's, and procedure.c's. */
    Status (*checkpoint)(void *context, double progress);
    Status (*allocate)(void *context, size_t bytes, Buffer **buffer);
    void *context;   /* for those two */
    Tensor *outputs; /* by port, in the device's memory */
    struct Scratch *scratch;
    size_t held_bytes;
    size_t peak_bytes;
} Procedure;

typedef struct Conductor {
    const Op *op;
    DeviceKind device;
    const char *algorithm;
    const char *provider;
    /* Makes each wanted output with procedure_output. It may return with work still enqueued, and
     * need free no device memory, even on failure. */
    Status (*run)(Procedure *procedure);
} Conductor;

/* Enters `conductor`, a const Conductor, in the registry, which the linker gathers. */
#define CONDUCTOR_REGISTER(conductor)                                                             \
    __attribute__((                                                                               \
        used,                                                                                     \
        section("tensorpost_conductors"))) static const Conductor *const registered_##conductor = \
        &(conductor)

/* NULL when the op has none for that kind of device. */
const Conductor *conductor_find(const Op *op, DeviceKind device);

/* Scratch memory on the device, not cleared. It counts towards --memory-limit and the report. */
Status procedure_allocate(Procedure *procedure, size_t count, size_t size, void **address);

#define PROCEDURE_NEW(procedure, count, pointer) \
    procedure_allocate(procedure, (size_t)(count), sizeof **(pointer), (void **)(pointer))

/* Gives scratch back early, after waiting for the stream. NULL is fine. */
Status procedure_free(Procedure *procedure, void *address);

/* Allocates an output on the device. One that nobody wants may be made too, as scratch. */
Status procedure_output(Procedure *procedure, int port, DType dtype, const Shape *shape,
                        void **address);

/* Copies between any two of host and device memory, after all that is enqueued, and waits. */
Status procedure_copy(Procedure *procedure, void *target, const void *source, size_t bytes);

/* Tells a job's watchers how far it is, from 0 to 1, and fails if the job is cancelled or late, or
 * the server is stopping. It is cheap and does not wait for the stream: call it at least every
 * 50 ms of work, and enqueue no more than about that ahead. */
Status procedure_checkpoint(Procedure *procedure, double progress);

/* For the caller: runs the conductor, waits for the stream, and frees the scratch. `outputs` starts
 * zeroed, and the caller releases them even on failure. */
Status procedure_run(Procedure *procedure, const Conductor *conductor);
