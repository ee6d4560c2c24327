/* A Replay is a cudaGraphExec_t. Streams are non-blocking and nothing here waits for the whole
 * device, since either would break another thread's capture. */
#include "kernels/cuda/stream.h"

#include <sched.h>
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/cuda/carry.h"
#include "kernels/cuda/solvers.h"
#include "kernels/cuda/turn.h"

/* Waking from a sleep costs tens of microseconds, so short work is awaited by spinning. After that
 * the naps grow with the wait, and add at most a sixteenth to it. */
enum { SPIN_NS = 2000000, LONGEST_NAP_NS = 1000000 };

/* After this, the spinning gives its core to any thread that has work, such as a picture to decode.
 */
enum { SELFISH_NS = 100000 };

Status cuda_start_cudnn(cudnnHandle_t *handle, Error *error) {
    cudnnStatus_t result = cudnnCreate(handle);
    if (result == CUDNN_STATUS_SUCCESS)
        return STATUS_OK;
    *handle = NULL;
    return FAIL(error, STATUS_UNAVAILABLE,
                "cuDNN did not start: %s; check that cuDNN 9 is installed for this CUDA version",
                cudnnGetErrorString(result));
}

/* Also runs both kernels once, since code cannot be loaded during a capture. */
static Status prepare_carrying(CudaStream *stream, Error *error) {
    enum { BYTES = sizeof(CarryNotes) + sizeof(int64_t) }; /* and a stamp to throw away */
    Device *device = stream->base.device;
    const char *doing = "preparing a stream";
    TRY(cuda_check(device, cudaMalloc((void **)&stream->carry_notes, BYTES), doing, error));
    TRY(cuda_check(device, cudaMemsetAsync(stream->carry_notes, 0, BYTES, stream->handle), doing,
                   error));
    int64_t *stamp = (int64_t *)(stream->carry_notes + 1);
    TRY(cuda_stream_carry(&stream->base, NULL, NULL, 0, NULL, error));
    TRY(cuda_stream_carry(&stream->base, NULL, NULL, 0, stamp, error));
    return stream_finish(&stream->base, error);
}

static Status open_stream(CudaStream *stream, StreamPriority priority, Error *error) {
    Device *device = stream->base.device;
    int rank = priority == STREAM_FOREGROUND ? -1 : 0; /* lower goes first, and 0 is the last */
    TRY(cuda_check(device,
                   cudaStreamCreateWithPriority(&stream->handle, cudaStreamNonBlocking, rank),
                   "creating a stream", error));
    for (int i = 0; i < STREAM_MARKS; i++)
        TRY(cuda_check(device, cudaEventCreate(&stream->marks[i]), "creating an event", error));
    TRY(cuda_start_cudnn(&stream->cudnn, error));
    if (cudnnSetStream(stream->cudnn, stream->handle) != CUDNN_STATUS_SUCCESS)
        return FAIL(error, STATUS_UNAVAILABLE, "cuDNN refused a stream");
    return prepare_carrying(stream, error);
}

Status cuda_stream_create(Device *device, StreamPriority priority, Stream **stream, Error *error) {
    CudaStream *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_NO_MEMORY(error);
    created->base.device = device;
    device_hold_captures(device);
    Status status = open_stream(created, priority, error);
    device_allow_captures(device);
    if (status == STATUS_OK)
        *stream = &created->base;
    else
        cuda_stream_destroy(&created->base);
    return status;
}

void cuda_stream_destroy(Stream *base) {
    CudaStream *stream = cuda_stream(base);
    device_hold_captures(base->device);
    solvers_destroy(stream->solvers);
    if (stream->cudnn)
        cudnnDestroy(stream->cudnn);
    for (int i = 0; i < STREAM_MARKS && stream->marks[i]; i++)
        cudaEventDestroy(stream->marks[i]);
    cudaFree(stream->carry_notes);
    if (stream->handle)
        cudaStreamDestroy(stream->handle);
    device_allow_captures(base->device);
    free(stream);
}

Status cuda_stream_copy(Stream *stream, void *target, const void *source, size_t bytes,
                        Error *error) {
    if (bytes == 0)
        return STATUS_OK;
    cudaStream_t handle = cuda_stream(stream)->handle;
    return cuda_check(stream->device,
                      cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, handle), "copying",
                      error);
}

Status cuda_stream_launch(const Kernel *kernel, const Launch *launch, Error *error) {
    return kernel->candidate->launch(kernel, launch, error);
}

Status cuda_stream_turn(Stream *stream, Turn *turn, int64_t piece_count, Error *error) {
    cudaError_t result = turn_launch(turn, piece_count, cuda_stream(stream)->handle);
    return cuda_check(stream->device, result, "launching a loop's turn", error);
}

Status cuda_stream_mark(Stream *base, int mark, Error *error) {
    CudaStream *stream = cuda_stream(base);
    return cuda_check(base->device, cudaEventRecord(stream->marks[mark], stream->handle),
                      "recording an event", error);
}

Status cuda_stream_wait(Stream *stream, int mark, Error *error) {
    cudaEvent_t event = cuda_stream(stream)->marks[mark];
    int64_t started = clock_ns();
    cudaError_t result;
    while ((result = cudaEventQuery(event)) == cudaErrorNotReady) {
        int64_t waited = clock_ns() - started;
        if (waited > SPIN_NS)
            nanosleep(&(struct timespec){.tv_nsec = min_i64(waited / 16, LONGEST_NAP_NS)}, NULL);
        else if (waited > SELFISH_NS)
            sched_yield();
    }
    return cuda_check(stream->device, result, "running the request", error);
}

int64_t cuda_stream_elapsed_ns(Stream *stream, int from_mark, int to_mark) {
    const cudaEvent_t *marks = cuda_stream(stream)->marks;
    float milliseconds;
    if (cudaEventElapsedTime(&milliseconds, marks[from_mark], marks[to_mark]) == cudaSuccess)
        return (int64_t)((double)milliseconds * 1e6);
    cudaGetLastError();
    return -1;
}

Status cuda_stream_carry(Stream *base, void *target, const void *source, size_t bytes,
                         int64_t *stamp, Error *error) {
    CudaStream *stream = cuda_stream(base);
    cudaError_t result =
        carry_launch(target, source, bytes, stamp, stream->carry_notes, stream->handle);
    return cuda_check(base->device, result, "launching a copy", error);
}

/* A failed kernel never stamps, so after a while this asks the driver instead. */
Status cuda_stream_await_stamp(Stream *stream, const int64_t *stamp, Error *error) {
    int64_t until = clock_ns() + SPIN_NS;
    while (__atomic_load_n(stamp, __ATOMIC_ACQUIRE) == 0)
        if (clock_ns() > until)
            return stream_finish(stream, error);
    return STATUS_OK;
}

Status cuda_capture_begin(Stream *stream, Error *error) {
    cudaStream_t handle = cuda_stream(stream)->handle;
    return cuda_check(stream->device,
                      cudaStreamBeginCapture(handle, cudaStreamCaptureModeThreadLocal),
                      "beginning a capture", error);
}

static bool update(Replay *replay, cudaGraph_t graph) {
    cudaGraphExecUpdateResultInfo outcome;
    if (cudaGraphExecUpdate((cudaGraphExec_t)replay, graph, &outcome) == cudaSuccess)
        return true;
    cudaGetLastError();
    return false;
}

Status cuda_capture_end(Stream *stream, Replay **replay, bool *updated, Error *error) {
    cudaGraph_t graph = NULL;
    cudaError_t result = cudaStreamEndCapture(cuda_stream(stream)->handle, &graph);
    *updated = result == cudaSuccess && *replay && update(*replay, graph);
    if (!*updated) {
        cuda_replay_destroy(*replay);
        cudaGraphExec_t executable = NULL;
        if (result == cudaSuccess)
            result = cudaGraphInstantiate(&executable, graph, 0);
        *replay = result == cudaSuccess ? (Replay *)executable : NULL;
    }
    if (graph)
        cudaGraphDestroy(graph);
    return cuda_check(stream->device, result, "capturing a graph", error);
}

Status cuda_replay(Stream *stream, Replay *replay, Error *error) {
    return cuda_check(stream->device,
                      cudaGraphLaunch((cudaGraphExec_t)replay, cuda_stream(stream)->handle),
                      "launching a graph", error);
}

void cuda_replay_destroy(Replay *replay) {
    if (replay)
        cudaGraphExecDestroy((cudaGraphExec_t)replay);
}
