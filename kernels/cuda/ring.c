#include "kernels/cuda/ring.h"

#if RING_IS_BUILT

#include <dlfcn.h>
#include <nccl.h>
#include <sched.h>
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/cuda/context.h"

/* All terms are ready before a sum starts, so one that takes this long has lost a GPU or a link. */
#define STALL_NS 60000000000LL
enum { SPIN_NS = 2000000, NAP_NS = 100000 };

#define NCCL_FUNCTIONS(X)    \
    X(ncclCommInitAll)       \
    X(ncclCommAbort)         \
    X(ncclCommGetAsyncError) \
    X(ncclGroupStart)        \
    X(ncclGroupEnd)          \
    X(ncclAllReduce)         \
    X(ncclGetErrorString)

#define DECLARE(name) __typeof__(name) *(name);
static struct { NCCL_FUNCTIONS(DECLARE) } nccl;
static Error load_error;

struct Ring {
    int count;
    Device *devices[DEVICES_MAX];
    Stream *streams[DEVICES_MAX];
    ncclComm_t communicators[DEVICES_MAX];
};

/* NCCL would listen on a public interface, with no key, and its monitor on a fixed port. All ranks
 * are in this process, so neither is needed. setenv is safe only before there are threads. */
__attribute__((constructor)) static void keep_nccl_private(void) {
    setenv("NCCL_SOCKET_IFNAME", "=lo", 0);
    setenv("NCCL_RAS_ENABLE", "0", 0);
}

static void load(void) {
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    bool is_whole = library != NULL;
#define FIND(name) is_whole = is_whole && (*(void **)&nccl.name = dlsym(library, #name));
    NCCL_FUNCTIONS(FIND)
    if (!is_whole)
        error_format(&load_error, STATUS_UNAVAILABLE, "NCCL cannot be loaded (%s); install NCCL 2",
                     dlerror());
}

static Status check(ncclResult_t result, const char *doing, Error *error) {
    if (result == ncclSuccess)
        return STATUS_OK;
    return FAIL(error, STATUS_UNAVAILABLE,
                "NCCL failed while %s: %s; NCCL_DEBUG=WARN makes the server's log say more", doing,
                nccl.ncclGetErrorString(result));
}

/* NCCL allocates and loads code, also when it first sums. */
static void hold_captures(const Ring *ring) {
    for (int i = 0; i < ring->count; i++)
        device_hold_captures(ring->devices[i]);
}

static void allow_captures(const Ring *ring) {
    for (int i = 0; i < ring->count; i++)
        device_allow_captures(ring->devices[i]);
}

static Status join(Ring *ring, Error *error) {
    int ordinals[DEVICES_MAX];
    for (int i = 0; i < ring->count; i++) {
        Device *device = ring->devices[i];
        ordinals[i] = cuda_device(device)->ordinal;
        TRY(device->backend->stream_create(device, STREAM_FOREGROUND, &ring->streams[i], error));
    }
    hold_captures(ring);
    /* A failure can leave communicators that hold memory until ring_close aborts them. */
    ncclResult_t result = nccl.ncclCommInitAll(ring->communicators, ring->count, ordinals);
    allow_captures(ring);
    return check(result, "joining the GPUs", error);
}

Status ring_open(Device *const *devices, int count, Ring **ring, Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (load_error.status != STATUS_OK) {
        *error = load_error;
        return error->status;
    }
    Ring *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_NO_MEMORY(error);
    for (; opened->count < count; opened->count++)
        opened->devices[opened->count] = devices[opened->count];
    Status status = join(opened, error);
    if (status == STATUS_OK)
        *ring = opened;
    else
        ring_close(opened);
    return status;
}

static ncclDataType_t type_of(DType dtype) {
    if (dtype_in(dtype, TYPES_FLOAT))
        return dtype == DTYPE_FP32 ? ncclFloat32 : ncclFloat64;
    return dtype_size(dtype) == sizeof(uint32_t) ? ncclUint32 : ncclUint64;
}

/* One thread that drives several GPUs must make its calls as a group. */
static ncclResult_t enqueue(const Ring *ring, const Summand *summands, int count) {
    ncclResult_t result = nccl.ncclGroupStart();
    if (result != ncclSuccess)
        return result;
    for (const Summand *each = summands; each < summands + count; each++)
        for (int i = 0; result == ncclSuccess && each->count > 0 && i < ring->count; i++)
            result = nccl.ncclAllReduce(each->terms[i], each->terms[i], (size_t)each->count,
                                        type_of(each->dtype), ncclSum, ring->communicators[i],
                                        cuda_stream(ring->streams[i])->handle);
    ncclResult_t ended = nccl.ncclGroupEnd();
    return result == ncclSuccess ? ended : result;
}

/* Looks at every rank, since one that fails leaves the others running for ever. */
static Status poll_ranks(const Ring *ring, bool *is_done, Error *error) {
    *is_done = true;
    for (int i = 0; i < ring->count; i++) {
        device_attach(ring->devices[i]);
        cudaError_t state = cudaStreamQuery(cuda_stream(ring->streams[i])->handle);
        if (state != cudaErrorNotReady) {
            TRY(cuda_check(ring->devices[i], state, "summing over GPUs", error));
            continue;
        }
        *is_done = false;
        ncclResult_t trouble = ncclSuccess;
        TRY(check(nccl.ncclCommGetAsyncError(ring->communicators[i], &trouble), "summing", error));
        TRY(check(trouble == ncclInProgress ? ncclSuccess : trouble, "summing", error));
    }
    return STATUS_OK;
}

Status ring_sum(Ring *ring, const Summand *summands, int count, Error *error) {
    hold_captures(ring);
    ncclResult_t result = enqueue(ring, summands, count);
    allow_captures(ring);
    TRY(check(result, "starting a sum", error));
    for (int64_t started_at = clock_ns();;) {
        bool is_done;
        TRY(poll_ranks(ring, &is_done, error));
        if (is_done)
            return STATUS_OK;
        int64_t waited = clock_ns() - started_at;
        if (waited > STALL_NS)
            return FAIL(error, STATUS_UNAVAILABLE,
                        "a sum over the GPUs did not end in a minute; check their links");
        if (waited < SPIN_NS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
}

/* Aborting, unlike destroying, waits for no other rank. As a group, all are told to stop before
 * any frees its memory, which waits for the GPU. */
void ring_close(Ring *ring) {
    if (!ring)
        return;
    hold_captures(ring);
    nccl.ncclGroupStart();
    for (int i = 0; i < ring->count; i++)
        if (ring->communicators[i])
            nccl.ncclCommAbort(ring->communicators[i]);
    nccl.ncclGroupEnd();
    allow_captures(ring);
    for (int i = 0; i < ring->count; i++)
        if (ring->streams[i])
            ring->devices[i]->backend->stream_destroy(ring->streams[i]);
    free(ring);
}

#endif
