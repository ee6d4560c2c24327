// A kernel for each kind of task.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/quantum/state/launchers.h"
#include "kernels/ops/quantum/state/tasks.h"

namespace {

// These read the whole state, and have a kernel for each type so that their loads can be batched.
constexpr bool streams(TaskKind kind) {
    return kind == TASK_EXPECT || kind == TASK_WEIGH;
}

enum Width { ANY, NARROW, WIDE };

template <TaskKind KIND, Width WIDTH>
__global__ void run_state_task(const __grid_constant__ Chunk chunk,
                               const __grid_constant__ Task task) {
    FOR_EACH_INDEX (index, task.count)
        task_run(&chunk, &task, KIND, WIDTH == ANY ? chunk.wide : WIDTH == WIDE, index);
}

template <TaskKind KIND = TASK_LOAD>
void launch(const Chunk &chunk, const Task &task, cudaStream_t stream) {
    if constexpr (KIND + 1 < TASK_KINDS) {
        if (task.kind != KIND)
            return launch<TaskKind(KIND + 1)>(chunk, task, stream);
    }
    auto kernel = chunk.wide          ? run_state_task < KIND,
         streams(KIND) ? WIDE : ANY > : run_state_task < KIND, streams(KIND) ? NARROW : ANY > ;
    kernel<<<grid_for(task.count), BLOCK_THREADS, 0, stream>>>(chunk, task);
}

} // namespace

cudaError_t state_task_launch(const Chunk *chunk, const Task *task, cudaStream_t stream) {
    launch(*chunk, *task, stream);
    return cudaGetLastError();
}
