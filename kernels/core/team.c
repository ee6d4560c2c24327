/* The last member to arrive does a meeting's work, under the lock. So no member can fail and free
 * its memory while another reads it. */
#include "kernels/core/team.h"

#include <string.h>

/* How often a member that waits passes a checkpoint. */
enum { LOOK_NS = 20000000, SECOND_NS = 1000000000 };

typedef enum Purpose { PURPOSE_SUM, PURPOSE_GATHER, PURPOSE_FINISH } Purpose;

typedef struct Offer {
    Purpose purpose;
    const void *own;
    size_t bytes;
    void *all;
    size_t all_bytes;
} Offer;

void team_init(Team *team, int count, TeamSum sum, void *context) {
    *team = (Team){count, sum, context};
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->changed, NULL);
}

void team_destroy(Team *team) {
    pthread_cond_destroy(&team->changed);
    pthread_mutex_destroy(&team->lock);
}

/* Under the lock. */
static void abandon(Team *team, int rank) {
    if (!atomic_exchange(&team->is_abandoned, true))
        team->quitter = rank;
    pthread_cond_broadcast(&team->changed);
}

void team_abandon(Team *team, int rank) {
    pthread_mutex_lock(&team->lock);
    abandon(team, rank);
    pthread_mutex_unlock(&team->lock);
}

Status team_check(const Team *team, Error *error) {
    if (atomic_load(&team->is_abandoned))
        return FAIL(error, STATUS_UNAVAILABLE, "another device has failed");
    return STATUS_OK;
}

static bool offers_agree(const Team *team) {
    size_t bytes = 0;
    for (int i = 0; i < team->count; i++)
        bytes += team->offers[i]->bytes;
    for (int i = 0; i < team->count; i++) {
        const Offer *offer = team->offers[i], *first = team->offers[0];
        bool fits = offer->purpose == PURPOSE_GATHER ? !offer->all || offer->all_bytes == bytes
                                                     : offer->bytes == first->bytes;
        if (offer->purpose != first->purpose || !fits)
            return false;
    }
    return true;
}

static void gather_into(const Team *team, char *all) {
    for (int i = 0; i < team->count; i++) {
        if (team->offers[i]->bytes > 0)
            memcpy(all, team->offers[i]->own, team->offers[i]->bytes);
        all += team->offers[i]->bytes;
    }
}

static Status hold_meeting(Team *team, Error *error) {
    if (!offers_agree(team))
        return FAIL(error, STATUS_INTERNAL, "the devices have come to different steps");
    Purpose purpose = team->offers[0]->purpose;
    Summand summand = {DTYPE_FP64, (int64_t)(team->offers[0]->bytes / sizeof(double))};
    for (int i = 0; i < team->count; i++) {
        summand.terms[i] = team->offers[i]->all;
        if (purpose == PURPOSE_GATHER && team->offers[i]->all)
            gather_into(team, team->offers[i]->all);
    }
    return purpose == PURPOSE_SUM ? team->sum(team->context, &summand, error) : STATUS_OK;
}

static Status await_meeting(Procedure *procedure, Team *team) {
    for (uint64_t meeting = team->meetings; meeting == team->meetings;) {
        TRY(team_check(team, procedure->error));
        TRY(procedure_checkpoint(procedure, 0));
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += LOOK_NS;
        until.tv_sec += until.tv_nsec / SECOND_NS;
        until.tv_nsec %= SECOND_NS;
        pthread_cond_timedwait(&team->changed, &team->lock, &until);
    }
    return STATUS_OK;
}

/* Under the lock. */
static Status attend(Procedure *procedure, Team *team, const Offer *offer) {
    TRY(team_check(team, procedure->error));
    team->offers[procedure->member->rank] = offer;
    if (++team->waiting < team->count)
        return await_meeting(procedure, team);
    TRY(hold_meeting(team, procedure->error));
    team->waiting = 0;
    team->meetings++;
    pthread_cond_broadcast(&team->changed);
    return STATUS_OK;
}

static Status meet(Procedure *procedure, const Offer *offer) {
    const Member *member = procedure->member;
    pthread_mutex_lock(&member->team->lock);
    Status status = attend(procedure, member->team, offer);
    if (status != STATUS_OK)
        abandon(member->team, member->rank);
    pthread_mutex_unlock(&member->team->lock);
    device_attach(procedure->device); /* a sum visits the others */
    return status;
}

Status team_sum(Procedure *procedure, double *terms, int64_t count) {
    if (!procedure->member)
        return STATUS_OK;
    TRY(stream_finish(procedure->stream, procedure->error));
    return meet(procedure, &(Offer){PURPOSE_SUM, NULL, (size_t)count * sizeof *terms, terms});
}

Status team_sum_on_host(Procedure *procedure, double *terms, int64_t count) {
    if (!procedure->member)
        return STATUS_OK;
    double *copy;
    TRY(PROCEDURE_NEW(procedure, count, &copy));
    TRY(procedure_copy(procedure, copy, terms, (size_t)count * sizeof *terms));
    TRY(team_sum(procedure, copy, count));
    TRY(procedure_copy(procedure, terms, copy, (size_t)count * sizeof *terms));
    return procedure_free(procedure, copy);
}

Status team_gather(Procedure *procedure, const void *own, size_t bytes, void *all,
                   size_t all_bytes) {
    return meet(procedure, &(Offer){PURPOSE_GATHER, own, bytes, all, all_bytes});
}

Status team_finish(Procedure *procedure) {
    return procedure->member ? meet(procedure, &(Offer){PURPOSE_FINISH}) : STATUS_OK;
}
