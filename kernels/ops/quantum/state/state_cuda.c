/* The simulator on a GPU. */
#include "kernels/core/util.h"
#include "kernels/cuda/context.h"
#include "kernels/ops/quantum/state/launchers.h"
#include "kernels/ops/quantum/state/simulator.h"

enum { WARP_QUBITS = 5, THREADS_WANTED = 1 << 19 };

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

/* A tile takes 32 KiB, with its adjoint if it has one. On an H200, neither a larger tile nor a
 * fifth qubit in a stage is faster. */
static Status prepare_on_gpu(const Problem *problem, Kernel *kernel, Error *error) {
    bool wide = circuit_real_type(problem->node) == DTYPE_FP64;
    int tile = wide ? 11 : 12;
    Engine engine = {
        .forward = geometry_of(wide, tile, 4),
        .backward = geometry_of(wide, tile - 1, wide ? 3 : 4),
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
