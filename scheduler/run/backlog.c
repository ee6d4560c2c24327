#include "scheduler/run/backlog.h"

#include "scheduler/run/plan_entry.h"

void backlog_init(Backlog *backlog) {
    TAILQ_INIT(&backlog->errands);
    pthread_cond_init(&backlog->changed, NULL);
}

void backlog_add(Backlog *backlog, Errand *errand, PlanEntry *entry) {
    if (errand->entry)
        return;
    errand->entry = plan_entry_retain(entry);
    TAILQ_INSERT_TAIL(&backlog->errands, errand, link);
    pthread_cond_signal(&backlog->changed);
}

/* Jobs join and leave an entry while it waits, so its place is not settled on arrival. */
Errand *backlog_take(Backlog *backlog) {
    Errand *best = NULL;
    int64_t best_priority = PRIORITY_UNAWAITED + 1;
    for (Errand *errand = TAILQ_FIRST(&backlog->errands); errand;
         errand = TAILQ_NEXT(errand, link)) {
        int64_t priority = errand->is_taken ? best_priority : plan_entry_priority(errand->entry);
        if (priority < best_priority) {
            best = errand;
            best_priority = priority;
        }
    }
    if (best)
        best->is_taken = true;
    return best;
}

bool backlog_is_awaited(const Backlog *backlog) {
    for (Errand *errand = TAILQ_FIRST(&backlog->errands); errand; errand = TAILQ_NEXT(errand, link))
        if (!errand->is_taken && plan_entry_is_awaited(errand->entry))
            return true;
    return false;
}

PlanEntry *backlog_remove(Backlog *backlog, Errand *errand) {
    PlanEntry *entry = errand->entry;
    TAILQ_REMOVE(&backlog->errands, errand, link);
    *errand = (Errand){0};
    return entry;
}
