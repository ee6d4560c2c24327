#include "scheduler/run/backlog.h"

#include "scheduler/run/plan_entry.h"

void backlog_init(Backlog *backlog) {
    TAILQ_INIT(&backlog->errands);
    pthread_cond_init(&backlog->changed, NULL);
}

/* Clients wait for a first variant, and nobody for a batched or tuned one, so those go last. */
void backlog_add(Backlog *backlog, Errand *errand, PlanEntry *entry) {
    if (errand->entry)
        return;
    errand->entry = plan_entry_retain(entry);
    Errand *before = TAILQ_LAST(&backlog->errands, ErrandList);
    while (before && before->entry->variants[0] && !entry->variants[0])
        before = TAILQ_PREV(before, ErrandList, link);
    if (before)
        TAILQ_INSERT_AFTER(&backlog->errands, before, errand, link);
    else
        TAILQ_INSERT_HEAD(&backlog->errands, errand, link);
    pthread_cond_signal(&backlog->changed);
}
