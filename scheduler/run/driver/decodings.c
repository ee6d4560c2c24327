#include "scheduler/run/driver/decodings.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/run/plan_key.h"

/* The key holds the graph's constants, so it also measures the entry. */
#define MOST_KEY_BYTES (2 * MIB)

void decodings_init(Decodings *decodings) {
    *decodings = (Decodings){0};
    pthread_mutex_init(&decodings->lock, NULL);
}

void decodings_destroy(Decodings *decodings) {
    for (int i = 0; i < DECODINGS_KEPT; i++)
        decodings_release(decodings->recent[i]);
    pthread_mutex_destroy(&decodings->lock);
}

void decodings_release(KnownDecoding *known) {
    if (!known || atomic_fetch_sub(&known->references, 1) > 1)
        return;
    graph_destroy(known->decoding.graph);
    text_destroy(&known->key);
    free(known);
}

static void write_key(Text *key, const char *owner, const DecodingRequest *request,
                      const Target *target) {
    const PlanOptions *options = &target->options;
    const int64_t settings[] = {target->device->kind, options->precision, options->strict,
                                request->steps, request->capacity};
    text_append(key, owner, strlen(owner) + 1);
    text_append(key, settings, sizeof settings);
    plan_key_add_graph(key, request->graph);
    for (int i = 0; i < request->graph->input_count; i++) {
        const DecodingInput *input = &request->inputs[i];
        const Shape *shape = &input->type.shape;
        const int32_t facts[] = {input->type.dtype, shape->rank,    input->fed_by,
                                 input->varies,     input->is_rows, input->is_own};
        text_append(key, facts, sizeof facts);
        text_append(key, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
        if (request->data[i])
            text_append(key, request->data[i], shape_bytes(shape, input->type.dtype));
    }
}

/* Under the lock. What was at `place` is overwritten. */
static void put_first(Decodings *decodings, int place, KnownDecoding *known) {
    memmove((void *)&decodings->recent[1], (void *)decodings->recent,
            (size_t)place * sizeof(void *));
    decodings->recent[0] = known;
    atomic_fetch_add(&known->references, 1);
}

static KnownDecoding *recall(Decodings *decodings, const Text *key) {
    KnownDecoding *found = NULL;
    pthread_mutex_lock(&decodings->lock);
    for (int i = 0; !found && i < DECODINGS_KEPT && decodings->recent[i]; i++) {
        const Text *other = &decodings->recent[i]->key;
        if (other->length == key->length && memcmp(other->data, key->data, key->length) == 0) {
            found = decodings->recent[i];
            put_first(decodings, i, found);
        }
    }
    pthread_mutex_unlock(&decodings->lock);
    return found;
}

static void keep(Decodings *decodings, KnownDecoding *known) {
    pthread_mutex_lock(&decodings->lock);
    KnownDecoding *oldest = decodings->recent[DECODINGS_KEPT - 1];
    put_first(decodings, DECODINGS_KEPT - 1, known);
    pthread_mutex_unlock(&decodings->lock);
    decodings_release(oldest);
}

Status decodings_find(Decodings *decodings, const char *owner, const DecodingRequest *request,
                      const Target *target, KnownDecoding **known, Error *error) {
    Text key = {0};
    write_key(&key, owner, request, target);
    *known = key.failed ? NULL : recall(decodings, &key);
    KnownDecoding *made = *known || key.failed ? NULL : calloc(1, sizeof *made);
    if (!made) {
        text_destroy(&key);
        return *known ? STATUS_OK : FAIL_NO_MEMORY(error);
    }
    atomic_init(&made->references, 1);
    made->key = key;
    if (pass_decoding(request, target, &made->decoding, &made->refusal) == STATUS_OUT_OF_MEMORY) {
        *error = made->refusal;
        decodings_release(made);
        return STATUS_OUT_OF_MEMORY;
    }
    if (key.length <= MOST_KEY_BYTES)
        keep(decodings, made);
    *known = made;
    return STATUS_OK;
}
