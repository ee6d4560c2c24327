/* Which replica has each job, and each result on a device, that a client has left behind. */
#pragma once

#include "client/src/message.h"

/* Start from {0}. */
typedef struct Replicas {
    char pinned[sizeof((Origin *)0)->replica];
    json_t *tensors; /* a replica's name by each tensor's or folder's, the oldest first */
    json_t *jobs;    /* the same by each job's id */
} Replicas;

/* "" pins none. False if the name is unfit for a header. */
bool replicas_pin(Replicas *replicas, const char *replica);

/* The replica that the message should go to, or NULL for any. Valid until the next change. */
const char *replicas_choose(const Replicas *replicas, const Message *message);

/* Notes what a message that succeeded has left on the replica that answered, or taken from it. */
void replicas_learn(Replicas *replicas, json_t *mentions, const tp_result *result);

void replicas_destroy(Replicas *replicas);
