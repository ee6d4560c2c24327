/* What the autotuner found for one problem, and its memory of that on disk. A record is found by
 * the problem, the device's model, the libraries' versions and the candidates of this build, so one
 * that is stale is never read. One that is damaged fails its checksum. Either is measured again. */
#pragma once

#include "kernels/core/candidate.h"

enum { TUNING_MAX_MEASUREMENTS = 40, TUNING_NAME_BYTES = 24 };

/* Has no pointers and no padding, since it is stored as it is. */
typedef struct Measurement {
    char algorithm[TUNING_NAME_BYTES];
    char provider[TUNING_NAME_BYTES];
    int32_t candidate; /* a position in candidate_list */
    int32_t choice;
    int64_t ns;
    int64_t workspace_bytes;
} Measurement;

typedef struct Tuning {
    int count;
    Measurement measurements[TUNING_MAX_MEASUREMENTS]; /* the winner, then the others by time */
} Tuning;

/* Whether two nodes of one plan pose the same problem, so that one kernel serves both. */
bool tuning_same_problem(const Node *a, const Node *b);

bool tuning_recall(const Problem *problem, Tuning *tuning);
void tuning_remember(const Problem *problem, const Tuning *tuning);
