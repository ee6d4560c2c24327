#include "scheduler/run/split/collective.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/log.h"
#include "kernels/core/util.h"
#include "kernels/cuda/ring.h"

/* Of each of the two host buffers through which copies are summed. */
#define CHUNK_BYTES (4 * MIB)

/* Each takes memory on its GPUs. */
enum { RINGS_KEPT = 4 };

#if !RING_IS_BUILT
Status ring_open(Device *const *devices, int count, Ring **ring, Error *error) {
    (void)devices, (void)count, (void)ring;
    return FAIL(error, STATUS_UNAVAILABLE,
                "this build has no NCCL; install its headers, and build again");
}

Status ring_sum(Ring *ring, const Summand *summands, int count, Error *error) {
    (void)summands, (void)count;
    return ring_open(NULL, 0, &ring, error);
}

void ring_close(Ring *ring) {
    (void)ring;
}
#endif

typedef struct KnownRing {
    Group group;
    Ring *ring; /* NULL once NCCL has failed on these devices */
} KnownRing;

struct Collective {
    /* Held through each of NCCL's sums. Two at once could reach the GPUs that they share in
     * different orders, and wait for each other. */
    pthread_mutex_t lock;
    KnownRing rings[RINGS_KEPT];
    int oldest;
};

Collective *collective_create(void) {
    Collective *collective = calloc(1, sizeof *collective);
    if (collective)
        pthread_mutex_init(&collective->lock, NULL);
    return collective;
}

static void forget(KnownRing *known) {
    ring_close(known->ring);
    *known = (KnownRing){0};
}

void collective_destroy(Collective *collective) {
    if (!collective)
        return;
    for (int i = 0; i < RINGS_KEPT; i++)
        forget(&collective->rings[i]);
    pthread_mutex_destroy(&collective->lock);
    free(collective);
}

#define ADD_AS(Type)                    \
    for (int64_t i = 0; i < count; i++) \
    ((Type *)sum)[i] += ((const Type *)term)[i]

/* Integers wrap round, as they do on one device. */
static void add(DType dtype, void *sum, const void *term, int64_t count) {
    if (dtype == DTYPE_FP32)
        ADD_AS(float);
    else if (dtype == DTYPE_FP64)
        ADD_AS(double);
    else if (dtype_size(dtype) == sizeof(uint32_t))
        ADD_AS(uint32_t);
    else
        ADD_AS(uint64_t);
}

/* `sum` has room for a term after it. */
static Status sum_chunk(const Group *group, const Summand *summand, size_t offset, size_t bytes,
                        char *sum, Error *error) {
    for (int i = 0; i < group->count; i++) {
        TRY(device_transfer(group->devices[i], i == 0 ? sum : sum + bytes,
                            (char *)summand->terms[i] + offset, bytes, error));
        if (i > 0)
            add(summand->dtype, sum, sum + bytes, (int64_t)(bytes / dtype_size(summand->dtype)));
    }
    for (int i = 0; i < group->count; i++)
        TRY(device_transfer(group->devices[i], (char *)summand->terms[i] + offset, sum, bytes,
                            error));
    return STATUS_OK;
}

static Status sum_by_copies(const Group *group, const Summand *summand, Error *error) {
    size_t bytes = (size_t)summand->count * dtype_size(summand->dtype);
    Buffer *buffer;
    TRY(buffer_create(2 * min_size(bytes, CHUNK_BYTES), &buffer, error));
    Status status = STATUS_OK;
    for (size_t done = 0; done < bytes && status == STATUS_OK; done += CHUNK_BYTES)
        status = sum_chunk(group, summand, done, min_size(CHUNK_BYTES, bytes - done),
                           buffer_data(buffer), error);
    buffer_release(buffer);
    return status;
}

/* NCCL refuses two ranks on one GPU. */
static bool suits_nccl(const Group *group) {
    for (int i = 0; i < group->count; i++) {
        if (group->devices[i]->kind != DEVICE_CUDA)
            return false;
        for (int j = 0; j < i; j++)
            if (strcmp(group->devices[i]->name, group->devices[j]->name) == 0)
                return false;
    }
    return !group->in_order;
}

static bool is_same(const Group *a, const Group *b) {
    return a->count == b->count && memcmp((const void *)a->devices, (const void *)b->devices,
                                          (size_t)a->count * sizeof(void *)) == 0;
}

/* The group stays known, so that the failure is logged once and costs no more time. */
static void give_up(KnownRing *known, const Error *cause) {
    ring_close(known->ring);
    known->ring = NULL;
    log_warning("split requests are summed by copies through the host: %s", cause->message);
}

/* Under the lock. */
static KnownRing *find_ring(Collective *collective, const Group *group) {
    for (int i = 0; i < RINGS_KEPT; i++)
        if (is_same(&collective->rings[i].group, group))
            return &collective->rings[i];
    KnownRing *known = &collective->rings[collective->oldest];
    collective->oldest = (collective->oldest + 1) % RINGS_KEPT;
    forget(known);
    known->group = *group;
    Error error;
    if (ring_open(group->devices, group->count, &known->ring, &error) != STATUS_OK)
        give_up(known, &error);
    return known;
}

/* A failed sum has spoilt its terms, so it is not tried again. NCCL connects the GPUs only when it
 * first sums, so a new ring would be likely to fail the next request in the same way. */
static Status try_nccl(Collective *collective, const Group *group, const Summand *summands,
                       int count, bool *is_done, Error *error) {
    pthread_mutex_lock(&collective->lock);
    KnownRing *known = find_ring(collective, group);
    *is_done = known->ring != NULL;
    Status status = *is_done ? ring_sum(known->ring, summands, count, error) : STATUS_OK;
    if (status != STATUS_OK)
        give_up(known, error);
    pthread_mutex_unlock(&collective->lock);
    return status;
}

Status collective_sum(Collective *collective, const Group *group, const Summand *summands,
                      int count, const char **method, Error *error) {
    bool by_nccl = false;
    if (suits_nccl(group))
        TRY(try_nccl(collective, group, summands, count, &by_nccl, error));
    *method = by_nccl ? SUMMED_BY_NCCL : SUMMED_BY_COPIES;
    for (int i = 0; !by_nccl && i < count; i++)
        TRY(sum_by_copies(group, &summands[i], error));
    return STATUS_OK;
}
