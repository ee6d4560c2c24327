#include "scheduler/run/driver/account.h"

#include <limits.h>
#include <string.h>

#include "kernels/core/util.h"

/* A loop can run any number of steps; those past this are only counted. */
enum { MOST_LISTED_STEPS = GRAPH_MAX_NODES };

/* A list with room for one more. It doubles when its length reaches a power of two. */
static void *with_room(Region *region, void *list, int count, size_t size) {
    if ((count & (count - 1)) != 0)
        return list;
    void *grown = region_allocate(region, max_size(2 * (size_t)count, 1), size);
    if (grown && count > 0)
        memcpy(grown, list, (size_t)count * size);
    return grown;
}

/* The segment's plan may go long before the job does. */
static Status copy_step(Account *account, const StepReport *step, StepReport *copy, Error *error) {
    Region *region = account->region;
    Origin *origins = region_copy(region, step->origins, step->origin_count * sizeof *origins);
    *copy = *step;
    copy->origins = origins;
    copy->algorithm = region_string(region, step->algorithm);
    copy->provider = region_string(region, step->provider);
    copy->measurements =
        region_copy(region, step->measurements, step->measurement_count * sizeof(Measurement));
    if (!origins || !copy->algorithm || !copy->provider || !copy->measurements)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; account->outer && i < step->origin_count; i++)
        origins[i].index = account->outer->origins[0].index;
    return STATUS_OK;
}

static bool can_list(const Account *account) {
    bool lists = account->level == REPORT_STEPS || account->level == REPORT_PROFILE;
    return lists && account->report.step_count < MOST_LISTED_STEPS;
}

static Status list_step(Account *account, const StepReport *step, int64_t ns, Error *error) {
    Report *report = &account->report;
    int count = report->step_count;
    if (account->repeats)
        return STATUS_OK;
    if (!can_list(account)) {
        report->unlisted_steps++;
        return STATUS_OK;
    }
    account->steps = with_room(account->region, account->steps, count, sizeof *step);
    account->step_ns = with_room(account->region, account->step_ns, count, sizeof ns);
    if (!account->steps || !account->step_ns)
        return FAIL_NO_MEMORY(error);
    TRY(copy_step(account, step, &account->steps[count], error));
    account->step_ns[count] = ns;
    report->steps = account->steps;
    report->step_ns = account->level == REPORT_PROFILE ? account->step_ns : NULL;
    report->step_count++;
    return STATUS_OK;
}

static int add_counts(int count, int more, int64_t times) {
    return (int)min_i64(count + more * min_i64(times, INT_MAX), INT_MAX);
}

static Status summarise(Account *account, const StepReport *steps, int64_t times, Error *error) {
    int count = account->report.summary_count;
    for (int i = 0; i < count; i++) {
        StepReport *kind = &account->summary[i];
        if (report_steps_alike(kind, steps)) {
            kind->count = add_counts(kind->count, steps->count, account->repeats ? 0 : times);
            return STATUS_OK;
        }
    }
    account->summary = with_room(account->region, account->summary, count, sizeof *steps);
    if (!account->summary)
        return FAIL_NO_MEMORY(error);
    TRY(copy_step(account, steps, &account->summary[count], error));
    account->summary[count].count = add_counts(0, steps->count, times);
    account->report.summary = account->summary;
    account->report.summary_count++;
    account->report.unlisted_steps += account->repeats ? account->summary[count].count : 0;
    return STATUS_OK;
}

static Status list_steps(Account *account, const Report *segment, int64_t times, Error *error) {
    for (; times > 0 && segment->step_count > 0 && can_list(account) && !account->repeats; times--)
        for (int i = 0; i < segment->step_count; i++)
            TRY(list_step(account, &segment->steps[i], segment->step_ns ? segment->step_ns[i] : -1,
                          error));
    if (!account->repeats)
        account->report.unlisted_steps += times * segment->step_count;
    return STATUS_OK;
}

/* A time stays unmeasured only if no segment measured it. */
static void add_time(int64_t *sum, int64_t ns, bool first) {
    if (first && *sum == 0)
        *sum = ns;
    else if (ns >= 0)
        *sum = max_i64(*sum, 0) + ns;
}

Status account_add_segment(Account *account, const Report *segment, Error *error) {
    return account_add_repeated(account, segment, 1, error);
}

Status account_add_repeated(Account *account, const Report *segment, int64_t times, Error *error) {
    Report *report = &account->report;
    bool first = !account->has_segment;
    account->has_segment = true;
    add_time(&report->timing.queue, segment->timing.queue, first);
    add_time(&report->timing.prepare, segment->timing.prepare, first);
    add_time(&report->timing.upload, segment->timing.upload, first);
    add_time(&report->timing.compute, segment->timing.compute, first);
    add_time(&report->timing.download, segment->timing.download, first);
    report->device = segment->device;
    report->batch_size = (int)max_i64(report->batch_size, segment->batch_size);
    report->plan_built |= segment->plan_built;
    report->memory_bytes = max_size(report->memory_bytes, segment->memory_bytes);
    /* "replayed" holds only if it does for every segment. */
    if (first || report->replay == REPLAY_REPLAYED || segment->replay == REPLAY_NONE)
        report->replay = segment->replay;
    TRY(list_steps(account, segment, times, error));
    for (int i = 0; i < segment->summary_count; i++)
        TRY(summarise(account, &segment->summary[i], times, error));
    return STATUS_OK;
}

Status account_add_host_op(Account *account, const Node *node, int64_t ns, Error *error) {
    StepReport step = {
        .origin_count = node->origin_count,
        .origins = node->origins,
        .algorithm = "host",
        .provider = "tensorpost",
        .on_host = true,
        .count = 1,
    };
    add_time(&account->report.timing.compute, ns, false);
    TRY(list_step(account, &step, ns, error));
    return summarise(account, &step, 1, error);
}
