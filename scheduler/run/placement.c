#include "scheduler/run/placement.h"

#include <string.h>

static size_t bytes_to_copy(const Job *job, const Device *device) {
    size_t bytes = 0;
    for (int i = 0; i < job->graph->input_count; i++) {
        const StoredTensor *stored = job->inputs[i].stored;
        if (stored && !stored_is_loaded(stored, device))
            bytes += stored_info(stored)->bytes;
    }
    return bytes;
}

static bool has_plan(Worker *worker, const Job *job) {
    if (job->state->segmented)
        return false;
    pthread_mutex_lock(&worker->lock);
    bool found = plan_cache_find(&worker->cache, job->state) != NULL;
    pthread_mutex_unlock(&worker->lock);
    return found;
}

/* Between two devices of equal load. */
static bool is_readier(Worker *worker, Worker *best, const Job *job) {
    size_t own = bytes_to_copy(job, worker->device), other = bytes_to_copy(job, best->device);
    return own != other ? own < other : !has_plan(best, job) && has_plan(worker, job);
}

int placement_choose(Worker *const *workers, const int *loads, int count, const Job *job) {
    int best = -1;
    for (int i = 0; i < count; i++) {
        const Device *device = workers[i]->device;
        /* Only devices of one model give the same bits. */
        bool differs = job->parameters.plan.deterministic &&
                       strcmp(device->model, workers[0]->device->model) != 0;
        if (differs || atomic_load(&device->broken))
            continue;
        if (best < 0 || loads[i] < loads[best] ||
            (loads[i] == loads[best] && is_readier(workers[i], workers[best], job)))
            best = i;
    }
    return best < 0 ? 0 : best; /* which then says that it is lost */
}
