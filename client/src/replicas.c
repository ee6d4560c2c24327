/* Only messages that need a replica name one, so that a load balancer spreads all the others. What
 * cannot be remembered for lack of memory is forgotten: the server's 404 then explains. */
#include "client/src/replicas.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_REMEMBERED = 65536 };

bool replicas_pin(Replicas *replicas, const char *replica) {
    size_t length = strlen(replica);
    for (size_t i = 0; i < length; i++)
        if (replica[i] < ' ' || replica[i] > '~')
            return false;
    if (length >= sizeof replicas->pinned)
        return false;
    memmove(replicas->pinned, replica, length + 1);
    return true;
}

/* Of the tensor, or else of a folder that it is in. */
static const char *holder_of(const json_t *tensors, const char *name) {
    const json_t *holder = json_object_get(tensors, name);
    for (const char *slash = name; !holder && (slash = strchr(slash, '/')); slash++) {
        char *folder = strndup(name, (size_t)(slash - name) + 1);
        holder = json_object_get(tensors, folder);
        free(folder);
    }
    return json_string_value(holder);
}

const char *replicas_choose(const Replicas *replicas, const Message *message) {
    if (replicas->pinned[0])
        return replicas->pinned;
    if (message->job)
        return json_string_value(json_object_get(replicas->jobs, message->job));
    if (json_object_size(replicas->tensors) == 0)
        return NULL;
    const char *name;
    json_t *mention;
    json_object_foreach (message->mentions, name, mention) {
        const char *holder = holder_of(replicas->tensors, name);
        if (holder)
            return holder;
    }
    return NULL;
}

static void remember(json_t **table, const char *key, const char *replica) {
    if (!*table)
        *table = json_object();
    json_object_del(*table, key);
    if (json_object_size(*table) >= MOST_REMEMBERED)
        json_object_del(*table, json_object_iter_key(json_object_iter(*table)));
    json_object_set_new(*table, key, json_string(replica));
}

void replicas_learn(Replicas *replicas, json_t *mentions, const tp_result *result) {
    const char *replica = tp_result_replica(result);
    if (!*replica)
        return;
    const tp_job *job = tp_result_job(result);
    if (job)
        remember(&replicas->jobs, job->id, replica);
    /* A stored graph may store outputs that the request did not name. */
    for (size_t i = 0; i < tp_result_count(result); i++) {
        const char *stored = tp_result_tensor(result, i)->stored;
        if (stored && !job)
            remember(&replicas->tensors, stored, replica);
    }
    const char *name;
    json_t *mention;
    json_object_foreach (mentions, name, mention) {
        if (json_integer_value(mention) == MENTION_HOLDS)
            remember(&replicas->tensors, name, replica);
        else if (json_integer_value(mention) == MENTION_RELEASES)
            json_object_del(replicas->tensors, name);
    }
}

void replicas_destroy(Replicas *replicas) {
    json_decref(replicas->tensors);
    json_decref(replicas->jobs);
}
