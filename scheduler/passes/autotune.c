#include "scheduler/passes/autotune.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/log.h"
#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "scheduler/passes/choose.h"
#include "scheduler/passes/stopwatch.h"

/* A later candidate must win by this many percent, so that noise does not overturn the heuristic.
 */
enum { MARGIN_PERCENT = 2 };

enum { SAMPLED_OUTPUTS = 4 };

static int choice_count(const Candidate *candidate) {
    return candidate->choices > 1 ? candidate->choices : 1;
}

/* Timings vary, so a deterministic request cannot let them choose its kernels. */
bool autotune_applies(const Problem *problem) {
    if (problem->options->autotune == AUTOTUNE_OFF || problem->options->deterministic)
        return false;
    const Candidate *candidates[CANDIDATES_MAX];
    int count = candidate_list(problem->node->op, problem->device->kind, candidates);
    int options = 0;
    for (int i = 0; i < count; i++)
        if (choose_allows(problem->node, candidates[i]) && !candidates[i]->last_resort)
            options += choice_count(candidates[i]);
    return options > 1;
}

static Status prepare_choice(const Problem *problem, const Candidate *candidate, int choice,
                             Kernel *kernel) {
    Problem chosen = *problem;
    chosen.choice = choice;
    Error ignored;
    return kernel_prepare(candidate, &chosen, kernel, &ignored);
}

bool autotune_recall(const Problem *problem, Kernel *kernel, Tuning *tuning) {
    if (!tuning_recall(problem, tuning))
        return false;
    const Measurement *winner = &tuning->measurements[0];
    const Candidate *candidates[CANDIDATES_MAX];
    int count = candidate_list(problem->node->op, problem->device->kind, candidates);
    if (winner->candidate < 0 || winner->candidate >= count || winner->choice < 0 ||
        prepare_choice(problem, candidates[winner->candidate], winner->choice, kernel) != STATUS_OK)
        return false;
    if (strcmp(kernel->algorithm, winner->algorithm) == 0)
        return true;
    kernel_destroy(kernel);
    return false;
}

typedef struct Contest {
    const Problem *problem;
    const Target *target;
    const Kernel *incumbent; /* the heuristic's */
    Stopwatch watch;
    Tuning *tuning;
    int leader; /* among the measurements; -1 before the first */
    Kernel leading;
    Sample expected[SAMPLED_OUTPUTS]; /* from the first kernel measured, which is the heuristic's */
    bool starved; /* the heuristic's kernel got no workspace, so no rival can be judged */
} Contest;

static bool is_abandoned(const Contest *contest) {
    Error ignored;
    return contest->starved || atomic_load(&contest->problem->device->broken) ||
           watch_check(&ignored) != STATUS_OK ||
           (contest->target->abandon_tuning && atomic_load(contest->target->abandon_tuning));
}

/* Far wider than rounding, even in 16 bits: this is for a kernel that computes something else. */
static bool samples_agree(const Sample *got, const Sample *expected) {
    const double tolerance = 0.05;
    double difference = 0;
    double size = 0;
    for (int i = 0; i < expected->count; i++) {
        if (!isfinite(expected->numbers[i]))
            continue;
        difference = hypot(difference, got->numbers[i] - expected->numbers[i]);
        size = hypot(size, expected->numbers[i]);
    }
    return difference <= tolerance * size;
}

/* Vendors' libraries have engines that accept a problem and then get it wrong. */
static bool gave_expected_answer(Contest *contest, const Kernel *kernel) {
    bool first = contest->leader < 0;
    bool agrees = true;
    for (int i = 0; i < kernel->node->output_count && i < SAMPLED_OUTPUTS; i++) {
        Error ignored;
        Sample sample;
        Sample *expected = &contest->expected[i];
        if (stopwatch_sample(&contest->watch, i, first ? expected : &sample, &ignored) != STATUS_OK)
            return false;
        agrees &= first || samples_agree(&sample, expected);
    }
    if (agrees)
        return true;
    log_warning("not using a kernel for %s that disagrees with the others: %s by %s",
                kernel->node->op->name, kernel->algorithm, kernel->provider);
    return false;
}

/* Takes the kernel over. One that computes in another precision is no rival, however fast. */
static void enter(Contest *contest, Kernel *kernel, int candidate, int choice) {
    Tuning *tuning = contest->tuning;
    int64_t best_ns = contest->leader < 0 ? INT64_MAX : tuning->measurements[contest->leader].ns;
    Measurement entry = {"", "", candidate, choice, 0, (int64_t)kernel->workspace_bytes};
    Error ignored;
    Status status = kernel->compute == contest->incumbent->compute
                        ? stopwatch_time(&contest->watch, kernel, best_ns, &entry.ns, &ignored)
                        : STATUS_UNSUPPORTED;
    contest->starved = status == STATUS_OUT_OF_MEMORY && contest->leader < 0;
    if (status != STATUS_OK || !gave_expected_answer(contest, kernel)) {
        kernel_destroy(kernel);
        return;
    }
    snprintf(entry.algorithm, sizeof entry.algorithm, "%s", kernel->algorithm);
    snprintf(entry.provider, sizeof entry.provider, "%s", kernel->provider);
    if (entry.ns + entry.ns * MARGIN_PERCENT / 100 < best_ns) {
        kernel_destroy(&contest->leading);
        contest->leading = *kernel;
        contest->leader = tuning->count;
    } else {
        kernel_destroy(kernel);
    }
    tuning->measurements[tuning->count++] = entry;
}

static void try_candidate(Contest *contest, const Candidate *candidate, int position) {
    if (!choose_allows(contest->problem->node, candidate) ||
        (candidate->last_resort && candidate != contest->incumbent->candidate))
        return;
    for (int choice = 0; choice < choice_count(candidate); choice++) {
        Kernel kernel;
        if (contest->tuning->count == TUNING_MAX_MEASUREMENTS || is_abandoned(contest) ||
            prepare_choice(contest->problem, candidate, choice, &kernel) != STATUS_OK)
            return;
        Watch *watch = watch_set(NULL); /* the stopwatch captures */
        enter(contest, &kernel, position, choice);
        watch_set(watch);
    }
}

static int compare_times(const void *first, const void *second) {
    int64_t a = ((const Measurement *)first)->ns;
    int64_t b = ((const Measurement *)second)->ns;
    return (a > b) - (a < b);
}

static void put_leader_first(Tuning *tuning, int leader) {
    Measurement winner = tuning->measurements[leader];
    tuning->measurements[leader] = tuning->measurements[0];
    tuning->measurements[0] = winner;
    qsort(tuning->measurements + 1, (size_t)tuning->count - 1, sizeof winner, compare_times);
}

bool autotune_measure(const Problem *problem, const Target *target, Kernel *kernel,
                      Tuning *tuning) {
    Contest contest = {problem, target, kernel, .tuning = tuning, .leader = -1};
    tuning->count = 0;
    Error ignored;
    if (is_abandoned(&contest) ||
        stopwatch_open(&contest.watch, target->tuning_stream, problem->node, &ignored) != STATUS_OK)
        return false;
    const Candidate *candidates[CANDIDATES_MAX];
    int count = candidate_list(problem->node->op, problem->device->kind, candidates);
    for (int i = 0; i < count; i++)
        try_candidate(&contest, candidates[i], i);
    stopwatch_close(&contest.watch);
    if (contest.leader < 0 || is_abandoned(&contest)) {
        kernel_destroy(&contest.leading);
        return false;
    }
    kernel_destroy(kernel);
    *kernel = contest.leading;
    put_leader_first(tuning, contest.leader);
    tuning_remember(problem, tuning);
    return true;
}
