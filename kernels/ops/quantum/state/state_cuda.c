/* The simulator on a GPU. */
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/cuda/context.h"
#include "kernels/ops/quantum/state/launchers.h"
#include "kernels/ops/quantum/state/simulator.h"

enum { WARP_QUBITS = 5, THREADS_WANTED = 1 << 19 };
#define MOST_SHARED_BYTES (64 * KIB)

static Status task_on_gpu(const Launch *launch, const Chunk *chunk, const Task *task,
                          Error *error) {
    cudaError_t result = state_task_launch(chunk, task, cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "simulating a circuit", error);
}

static Status sweep_on_gpu(const Launch *launch, const Chunk *chunk, const Sweep *sweep,
                           Error *error) {
    cudaError_t result = state_sweep_launch(chunk, sweep, cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "applying gates", error);
}

/* A tile has at least a warp of threads. */
static Geometry geometry_of(bool wide, int tile, int stage) {
    return (Geometry){tile, stage + WARP_QUBITS, stage, .line = wide ? 3 : 4};
}

/* Overrides a size, for measuring. */
static int size_for(const char *variable, int usual) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : usual;
}

static Status prepare_on_gpu(const Problem *problem, Kernel *kernel, Error *error) {
    Device *device = problem->device;
    device_hold_captures(device);
    cudaError_t result = state_sweep_allow(MOST_SHARED_BYTES);
    device_allow_captures(device);
    TRY(cuda_check(device, result, "reserving shared memory for a circuit", error));
    bool wide = circuit_real_type(problem->node) == DTYPE_FP64;
    int tile = size_for("STATE_TILE", 12);
    Engine engine = {
        .forward = geometry_of(wide, tile - wide, wide ? 4 : size_for("STATE_STAGE", 5)),
        .backward = geometry_of(wide, tile - 1 - wide, wide ? 3 : 4),
        .threads = THREADS_WANTED,
        .chunk_bytes = GIB,
        .task = task_on_gpu,
        .sweep = sweep_on_gpu,
    };
    return simulator_prepare(problem, &engine, kernel, error);
}

SIMULATOR_CANDIDATE(state_vector_on_gpu, op_state_vector, DEVICE_CUDA, prepare_on_gpu);
SIMULATOR_CANDIDATE(random_state_vector_on_gpu, op_random_state_vector, DEVICE_CUDA,
                    prepare_on_gpu);
