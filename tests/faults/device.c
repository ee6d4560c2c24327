/* Device memory that can be refused or come littered, plans that are forgotten, and a device that
 * breaks. */
#include <string.h>

#include "kernels/core/device_health.h"
#include "kernels/core/util.h"
#include "scheduler/run/execution.h"
#include "scheduler/run/job_state.h"
#include "scheduler/run/plan_key.h"
#include "tests/faults/controls.h"

static Status litter(Device *device, char *memory, size_t bytes, Error *error) {
    char pattern[16 * KIB];
    if (!controls->litter)
        return STATUS_OK;
    memset(pattern, (int)controls->litter, sizeof pattern);
    for (size_t done = 0; done < bytes; done += sizeof pattern)
        TRY(device_transfer(device, memory + done, pattern, min_size(sizeof pattern, bytes - done),
                            error));
    return STATUS_OK;
}

WRAP(Status, device_allocate, Device *device, size_t bytes, Buffer **buffer, Error *error) {
    if (allocation_fails()) {
        *buffer = NULL;
        return FAIL_NO_MEMORY(error);
    }
    TRY(REAL(device_allocate)(device, bytes, buffer, error));
    return litter(device, buffer_data(*buffer), bytes, error);
}

WRAP(Status, device_allocate_pinned, Device *device, size_t bytes, Buffer **buffer, Error *error) {
    if (allocation_fails()) {
        *buffer = NULL;
        return FAIL_NO_MEMORY(error);
    }
    TRY(REAL(device_allocate_pinned)(device, bytes, buffer, error));
    return litter(device, buffer_data(*buffer), bytes, error);
}

WRAP(Status, plan_key_write, Job *job, const bool *deciding, Error *error) {
    TRY(REAL(plan_key_write)(job, deciding, error));
    job->state->hash += (uint64_t)controls->plan_salt;
    return STATUS_OK;
}

/* A GPU gets a real fault: a kernel that copies from and to an address that is not mapped. The
 * server has to notice that by itself. A CPU has nothing like it, so there the test declares it. */
static Status break_device(Stream *stream, Error *error) {
    Device *device = stream->device;
    if (device->kind == DEVICE_CUDA) {
        void *unmapped = (void *)DEVICE_ALIGNMENT; /* NOLINT(performance-no-int-to-ptr) */
        return device->backend->carry(stream, unmapped, unmapped, DEVICE_ALIGNMENT, NULL, error);
    }
    return device_lose(device, "an injected fault", "running the request", error);
}

WRAP(Status, stream_finish, Stream *stream, Error *error) {
    if (atomic_exchange(&controls->breaks_idle_device, false))
        TRY(break_device(stream, error));
    return REAL(stream_finish)(stream, error);
}

WRAP(Status, execution_run, Execution *run, Error *error) {
    if (atomic_exchange(&controls->breaks_device, false))
        TRY(break_device(run->lane->stream, error));
    TRY(litter(run->lane->device, run->memory.arena, run->variant->plan->arena_bytes, error));
    return REAL(execution_run)(run, error);
}
