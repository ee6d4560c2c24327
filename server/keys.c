/* Keys are compared as SHA-256 digests, and every one is compared, so the time taken tells nothing
 * of a key's length, content or place. A key's owner is the first half of its digest, or of its
 * label's. A set of keys never changes: a reload makes a new one. */
#include "server/keys.h"

#include <ctype.h>
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "api/metrics/counters.h"
#include "kernels/core/util.h"

#define SCHEME "Bearer "

enum { MOST_KEYS = 10000, LONGEST_KEY = 1024 };

typedef struct Digest {
    uint64_t words[4];
} Digest;

typedef struct KeySet {
    atomic_int references;
    int count;
    Digest *digests;
    Caller *callers;
    Secrets secrets;
} KeySet;

struct Keys {
    KeySources sources;
    Account *accounts;
    Caller anyone;        /* of a server without keys */
    pthread_mutex_t lock; /* for replacing `current`, and taking a reference to it */
    _Atomic(KeySet *) current;
};

static void destroy_set(KeySet *set) {
    free(set->digests);
    free(set->callers);
    secrets_destroy(&set->secrets);
    free(set);
}

static void release_set(KeySet *set) {
    if (set && --set->references == 0)
        destroy_set(set);
}

static size_t trimmed_length(const char *text) {
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    return length;
}

static Status digest_text(const char *text, Digest *digest, Error *error) {
    int code = gnutls_hash_fast(GNUTLS_DIG_SHA256, text, trimmed_length(text), digest);
    if (code != 0)
        return FAIL(error, STATUS_INTERNAL, "SHA-256 failed: %s", gnutls_strerror(code));
    return STATUS_OK;
}

/* NULL for none. The search has no branch that depends on a digest. */
static const Caller *find_caller(const KeySet *set, const Digest *digest) {
    uint64_t place = 0;
    for (int i = 0; i < set->count; i++) {
        uint64_t difference = 0;
        for (int word = 0; word < COUNT_OF(digest->words); word++)
            difference |= digest->words[word] ^ set->digests[i].words[word];
        uint64_t all_if_same = ((difference | -difference) >> 63) - 1;
        place |= all_if_same & (i + 1U);
    }
    return place > 0 ? &set->callers[place - 1] : NULL;
}

static Status find_account(Keys *keys, const char *owner, Account **found, Error *error) {
    for (*found = keys->accounts; *found; *found = (*found)->next) {
        if (strcmp((*found)->owner, owner) == 0)
            return STATUS_OK;
    }
    Account *account = *found = aligned_alloc(_Alignof(Account), sizeof(Account));
    if (!account)
        return FAIL_NO_MEMORY(error);
    *account = (Account){.next = keys->accounts};
    snprintf(account->owner, sizeof account->owner, "%s", owner);
    keys->accounts = account;
    return STATUS_OK;
}

/* A label that is an owner itself takes over the names of a key that had no label. */
static bool is_owner(const char *label) {
    return strlen(label) == OWNER_BYTES - 1 && strspn(label, "0123456789abcdef") == strlen(label);
}

static Status name_owner(const KeyLine *line, char owner[OWNER_BYTES], Error *error) {
    if (line->label && is_owner(line->label)) {
        memcpy(owner, line->label, OWNER_BYTES);
        return STATUS_OK;
    }
    char spaced[KEY_LABEL_BYTES + sizeof "label "]; /* no key has a space */
    snprintf(spaced, sizeof spaced, "label %s", line->label ? line->label : "");
    Digest digest;
    TRY(digest_text(line->label ? spaced : line->key, &digest, error));
    for (size_t i = 0; i < OWNER_BYTES / 2; i++)
        snprintf(owner + 2 * i, 3, "%02x", ((const unsigned char *)&digest)[i]);
    return STATUS_OK;
}

static Status share_quota(KeySet *set, Caller *caller, Error *error) {
    for (Caller *other = set->callers; other < set->callers + set->count; other++) {
        if (other->account != caller->account)
            continue;
        if (!key_file_fill_quota(&caller->quota, &other->quota))
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "an earlier line gives this label another quota; give it once");
        other->quota = caller->quota;
    }
    return STATUS_OK;
}

static Status append(KeySet *set, const Digest *digest, const Caller *caller, Error *error) {
    if (set->count == MOST_KEYS)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "a server takes %d keys", MOST_KEYS);
    size_t count = (size_t)set->count;
    /* The arrays' capacity is the count rounded up to a power of two. */
    if ((count & (count - 1)) == 0) {
        Digest *digests = reallocarray(set->digests, max_size(2 * count, 1), sizeof *digests);
        set->digests = digests ? digests : set->digests;
        Caller *callers = reallocarray(set->callers, max_size(2 * count, 1), sizeof *callers);
        set->callers = callers ? callers : set->callers;
        if (!digests || !callers)
            return FAIL_NO_MEMORY(error);
    }
    set->digests[count] = *digest;
    set->callers[count] = *caller;
    set->count++;
    return STATUS_OK;
}

static Status check_key(const char *key, Error *error) {
    bool printable = key[0] != '\0' && strlen(key) <= LONGEST_KEY;
    for (const char *at = key; *at; at++)
        printable &= isgraph((unsigned char)*at) != 0;
    if (printable)
        return STATUS_OK;
    return FAIL(error, STATUS_INVALID_ARGUMENT,
                "a key must be printable ASCII with no spaces, of up to %d characters; `openssl "
                "rand -hex 32` makes one",
                LONGEST_KEY);
}

typedef struct Loader {
    Keys *keys;
    KeySet *set;
} Loader;

static Status add_key(void *context, const KeyLine *line, Error *error) {
    const Loader *loader = context;
    KeySet *set = loader->set;
    TRY(check_key(line->key, error));
    Caller caller = {.quota = line->quota};
    if (line->label)
        snprintf(caller.name, sizeof caller.name, "%s", line->label);
    else
        snprintf(caller.name, sizeof caller.name, line->number ? "line:%d" : "--api-key",
                 line->number);
    char owner[OWNER_BYTES];
    TRY(name_owner(line, owner, error));
    TRY(find_account(loader->keys, owner, &caller.account, error));
    TRY(share_quota(set, &caller, error));
    Digest digest;
    TRY(digest_text(line->key, &digest, error));
    const Caller *twin = find_caller(set, &digest);
    if (twin && twin->account != caller.account)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "this key is given twice, with two labels");
    if (twin)
        return STATUS_OK;
    TRY(secrets_add(&set->secrets, line->key, error));
    return append(set, &digest, &caller, error);
}

/* The log shows labels. */
static Status check_label(const KeySet *set, const char *label, Error *error) {
    Digest digest;
    TRY(digest_text(label, &digest, error));
    if (find_caller(set, &digest) || secrets_find(&set->secrets, label))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "a label in the file of --api-keys holds a key, which the log would show");
    return STATUS_OK;
}

static Status load(Keys *keys, KeySet *set, Error *error) {
    Loader loader = {keys, set};
    if (keys->sources.key)
        TRY(add_key(&loader, &(KeyLine){keys->sources.key}, error));
    if (keys->sources.path)
        TRY(key_file_read(keys->sources.path, add_key, &loader, error));
    if (keys->sources.path && !keys->current && set->count == 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "--api-keys %s holds no key; write one a line",
                    keys->sources.path);
    for (int i = 0; i < set->count; i++) {
        TRY(check_label(set, set->callers[i].name, error));
        key_file_fill_quota(&set->callers[i].quota, &keys->sources.quota);
    }
    return STATUS_OK;
}

Status keys_reload(Keys *keys, Error *error) {
    KeySet *set = calloc(1, sizeof *set);
    if (!set)
        return FAIL_NO_MEMORY(error);
    set->references = 1;
    Status status = load(keys, set, error);
    if (status != STATUS_OK) {
        destroy_set(set);
        return status;
    }
    pthread_mutex_lock(&keys->lock);
    KeySet *old = keys->current;
    keys->current = set;
    pthread_mutex_unlock(&keys->lock);
    release_set(old);
    return STATUS_OK;
}

Status keys_create(const KeySources *sources, Keys **created, Error *error) {
    Keys *keys = malloc(sizeof *keys);
    if (!keys)
        return FAIL_NO_MEMORY(error);
    *keys = (Keys){*sources, .anyone.quota = sources->quota, .lock = PTHREAD_MUTEX_INITIALIZER};
    Status status = find_account(keys, STORE_DEFAULT_OWNER, &keys->anyone.account, error);
    if (status == STATUS_OK)
        status = keys_reload(keys, error);
    if (status == STATUS_OK)
        *created = keys;
    else
        keys_destroy(keys);
    return status;
}

void keys_destroy(Keys *keys) {
    if (!keys)
        return;
    release_set(keys->current);
    for (Account *account = keys->accounts, *next; account; account = next) {
        next = account->next;
        free(account);
    }
    free(keys);
}

bool keys_are_required(const Keys *keys) {
    return keys->sources.key || keys->sources.path;
}

int keys_count(const Keys *keys) {
    return keys->current->count;
}

static StoreQuota quota_for_store(const Quota *quota) {
    return (StoreQuota){
        .disk_bytes = quota->disk == QUOTA_UNLIMITED ? 0 : quota->disk,
        .device_bytes = quota->device_memory == QUOTA_UNLIMITED ? 0 : quota->device_memory,
    };
}

Status keys_give_quotas(const Keys *keys, Store *store, Error *error) {
    TRY(store_set_quota(store, NULL, quota_for_store(&keys->sources.quota), error));
    const KeySet *set = keys->current;
    for (const Caller *caller = set->callers; caller < set->callers + set->count; caller++)
        TRY(store_set_quota(store, caller->account->owner, quota_for_store(&caller->quota), error));
    return STATUS_OK;
}

/* The view's own reference keeps a later set from having the same address. */
static const KeySet *look(KeyView *view) {
    if (view->set == view->keys->current)
        return view->set;
    release_set(view->set);
    pthread_mutex_lock(&view->keys->lock);
    view->set = view->keys->current;
    view->set->references++;
    pthread_mutex_unlock(&view->keys->lock);
    return view->set;
}

Status key_view_authenticate(KeyView *view, const char *authorization, Caller *caller,
                             Error *error) {
    if (!keys_are_required(view->keys)) {
        *caller = view->keys->anyone;
        return STATUS_OK;
    }
    if (!authorization || strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
        return REFUSE(REFUSAL_KEY, error, STATUS_UNAUTHENTICATED,
                      "this server needs a key; send the header \"Authorization: Bearer KEY\"");
    const char *text = authorization + strlen(SCHEME);
    Digest digest;
    TRY(digest_text(text + strspn(text, " "), &digest, error));
    const Caller *found = find_caller(look(view), &digest);
    if (!found)
        return REFUSE(REFUSAL_KEY, error, STATUS_UNAUTHENTICATED,
                      "the key in the Authorization header is not one of this server's");
    *caller = *found;
    return STATUS_OK;
}

const Secrets *key_view_secrets(KeyView *view) {
    return &look(view)->secrets;
}

void key_view_destroy(KeyView *view) {
    release_set(view->set);
    view->set = NULL;
}
