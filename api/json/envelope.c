/* Parsed envelopes, and a small direct-mapped cache of them by their text. */
#include "api/json/envelope.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "api/formats/json_tree.h"

/* A tree takes some twenty times its text, so the cache stays within about 20 MiB. */
enum { SLOTS = 32, KEPT_BYTES_MAX = 32 * 1024 };

struct Envelope {
    atomic_int references;
    json_t *root;
    size_t length;
    char text[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Envelope *slots[SLOTS];

static Envelope *find(Envelope **slot, const Text *text) {
    pthread_mutex_lock(&lock);
    Envelope *kept = *slot;
    if (kept && kept->length == text->length && memcmp(kept->text, text->data, text->length) == 0)
        atomic_fetch_add(&kept->references, 1);
    else
        kept = NULL;
    pthread_mutex_unlock(&lock);
    return kept;
}

static void keep(Envelope **slot, Envelope *envelope) {
    atomic_fetch_add(&envelope->references, 1);
    pthread_mutex_lock(&lock);
    Envelope *replaced = *slot;
    *slot = envelope;
    pthread_mutex_unlock(&lock);
    envelope_release(replaced);
}

/* Remembers the first `kept_bytes` of the text. */
static Envelope *create(const Text *text, size_t kept_bytes, json_error_t *failure) {
    json_t *root = json_tree_parse(text->data, text->length,
                                   JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, failure);
    Envelope *envelope = root ? malloc(sizeof(Envelope) + kept_bytes) : NULL;
    if (!envelope) {
        json_decref(root);
        return NULL;
    }
    atomic_init(&envelope->references, 1);
    envelope->root = root;
    envelope->length = kept_bytes;
    memcpy(envelope->text, text->data, kept_bytes);
    return envelope;
}

Envelope *envelope_parse(const Text *text, json_error_t *failure) {
    if (text->length > KEPT_BYTES_MAX)
        return create(text, 0, failure);
    Envelope **slot = &slots[XXH3_64bits(text->data, text->length) % SLOTS];
    Envelope *envelope = find(slot, text);
    if (envelope)
        return envelope;
    envelope = create(text, text->length, failure);
    if (envelope)
        keep(slot, envelope);
    return envelope;
}

json_t *envelope_root(const Envelope *envelope) {
    return envelope->root;
}

void envelope_release(Envelope *envelope) {
    if (!envelope || atomic_fetch_sub(&envelope->references, 1) != 1)
        return;
    json_decref(envelope->root);
    free(envelope);
}
