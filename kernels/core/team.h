/* A procedure that runs on several devices at once, with a thread and some of the rows for each.
 * The members all run the same conductor, and meet wherever it needs a statistic of all the rows.
 * Once one fails, every meeting fails, so that nobody waits for it. */
#pragma once

#include "kernels/core/procedure.h"
#include "kernels/core/summand.h"

typedef Status (*TeamSum)(void *context, const Summand *summand, Error *error);

typedef struct Team {
    int count;
    TeamSum sum;
    void *context; /* for that */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    const struct Offer *offers[DEVICES_MAX]; /* of those who wait */
    int waiting;
    uint64_t meetings;
    atomic_bool is_abandoned;
    int quitter; /* the rank that failed first */
} Team;

/* The procedure's node has the shapes of the whole. Where a port has rows, its address is that of
 * the member's. Only rank 0 is asked for the other outputs. */
typedef struct Member {
    Team *team;
    int rank;
    unsigned row_inputs, row_outputs; /* a bit for each port */
    int64_t first_row, rows;
} Member;

void team_init(Team *team, int count, TeamSum sum, void *context);
void team_destroy(Team *team);
void team_abandon(Team *team, int rank);

/* Fails once the team is abandoned. */
Status team_check(const Team *team, Error *error);

/* Every member makes the same calls of those below, in the same order. */

/* Replaces doubles on the device by their sums. Does nothing for a procedure with no team. */
Status team_sum(Procedure *procedure, double *terms, int64_t count);

/* The same for doubles on the host. */
Status team_sum_on_host(Procedure *procedure, double *terms, int64_t count);

/* Puts the members' bytes one after another in `all`, which they must fill. All is on the host.
 * A member that does not need them gives NULL. */
Status team_gather(Procedure *procedure, const void *own, size_t bytes, void *all,
                   size_t all_bytes);

/* Waits for the others to end, passing checkpoints meanwhile. */
Status team_finish(Procedure *procedure);
