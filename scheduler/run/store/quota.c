/* What each owner holds, the limits on that, and the store's statistics. */
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

#include "kernels/core/util.h"
#include "scheduler/run/store/internal.h"

struct Account {
    const char *owner; /* not NUL-terminated */
    size_t length;
    bool has_quota;
    StoreQuota quota;
    StoreQuota used;
};

static int compare_accounts(const void *a, const void *b) {
    const Account *x = a, *y = b;
    if (x->length != y->length)
        return x->length < y->length ? -1 : 1;
    return memcmp(x->owner, y->owner, x->length);
}

static Account *add_account(Store *store, const Account *key) {
    Account *account = malloc(sizeof *account + key->length);
    if (!account)
        return NULL;
    *account = (Account){memcpy(account + 1, key->owner, key->length), key->length};
    if (tsearch(account, &store->accounts, compare_accounts))
        return account;
    free(account);
    return NULL;
}

Account *store_account(Store *store, const char *owner) {
    Account key = {owner, strcspn(owner, ".")};
    pthread_mutex_lock(&store->lock);
    Account *const *found = tfind(&key, &store->accounts, compare_accounts);
    Account *account = found ? *found : add_account(store, &key);
    pthread_mutex_unlock(&store->lock);
    return account;
}

void store_free_accounts(Store *store) {
    tdestroy(store->accounts, free);
}

void store_set_disk_limit(Store *store, size_t bytes) {
    pthread_mutex_lock(&store->lock);
    store->disk_limit = bytes;
    pthread_mutex_unlock(&store->lock);
}

Status store_set_quota(Store *store, const char *owner, StoreQuota quota, Error *error) {
    Account *account = owner ? store_account(store, owner) : NULL;
    if (owner && !account)
        return FAIL_NO_MEMORY(error);
    pthread_mutex_lock(&store->lock);
    if (account) {
        account->quota = quota;
        account->has_quota = true;
    } else {
        store->default_quota = quota;
    }
    pthread_mutex_unlock(&store->lock);
    return STATUS_OK;
}

StoreStatistics store_statistics(Store *store) {
    struct statvfs disk;
    size_t free_bytes = fstatvfs(store->directory, &disk) == 0 ? disk.f_bavail * disk.f_frsize : 0;
    pthread_mutex_lock(&store->lock);
    size_t used = store->disk_used, limit = store->disk_limit;
    pthread_mutex_unlock(&store->lock);
    if (limit > 0)
        free_bytes = min_size(free_bytes, limit - min_size(used, limit));
    return (StoreStatistics){used, free_bytes, store->damaged_files};
}

/* Adds a version to a sum, or with a sign of -1 takes it away. */
static void tally(StoreQuota *sum, const StoredTensor *stored, int sign) {
    if (stored->info.persistent)
        sum->disk_bytes +=
            (size_t)sign * align_up(max_size(stored->info.bytes, 1), STORE_BLOCK_BYTES);
    else
        sum->device_bytes += (size_t)sign * stored->info.bytes;
}

void store_charge(const StoredTensor *stored, int sign, bool is_whole_name) {
    StoreQuota *used = &stored->account->used;
    stored->store->disk_used -= used->disk_bytes;
    tally(used, stored, sign);
    stored->store->disk_used += used->disk_bytes;
    used->names += is_whole_name ? (size_t)sign : 0;
}

/* What the account would hold with these versions. One commit may have a name twice. */
static StoreQuota foresee(Store *store, StoredTensor *const *versions, int count) {
    StoreQuota after = versions[0]->account->used;
    uint64_t visit = ++store->visits;
    for (int i = 0; i < count; i++) {
        const StoredTensor *stored = versions[i];
        StoredTensor *old = *store_table_find(&store->table, stored->owner, stored->info.name);
        after.names += !old;
        tally(&after, stored, 1);
        for (; old && (stored->info.persistent || !old->info.persistent); old = old->hidden) {
            if (old->visit != visit)
                tally(&after, old, -1);
            old->visit = visit;
        }
    }
    return after;
}

/* What does not grow is let through, so that an owner past a lowered limit can still work. */
static bool passes(size_t before, size_t after, size_t limit) {
    return limit > 0 && after > limit && after > before;
}

Status store_check_room(Store *store, StoredTensor *const *versions, int count, Error *error) {
    const Account *account = versions[0]->account;
    StoreQuota quota = account->has_quota ? account->quota : store->default_quota;
    StoreQuota used = account->used, after = foresee(store, versions, count);
    size_t most_names = quota.names ? quota.names : STORE_MAX_NAMES;
    if (passes(used.names, after.names, most_names))
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "this key has %zu stored names, and would have %zu; the most is %zu. Delete "
                    "stored tensors or models",
                    used.names, after.names, most_names);
    if (passes(used.device_bytes, after.device_bytes, quota.device_bytes))
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "this key's stored results hold %zu bytes on devices, and would hold %zu; its "
                    "quota is %zu. Delete some, or store them with ttl_s or persist",
                    used.device_bytes, after.device_bytes, quota.device_bytes);
    if (passes(used.disk_bytes, after.disk_bytes, quota.disk_bytes))
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "this key has %zu bytes on disk, and would have %zu; its quota is %zu. Delete "
                    "stored tensors or models",
                    used.disk_bytes, after.disk_bytes, quota.disk_bytes);
    size_t total = store->disk_used - used.disk_bytes + after.disk_bytes;
    if (passes(store->disk_used, total, store->disk_limit))
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "the server has %zu bytes on disk, and would have %zu; its limit is %zu. "
                    "Delete stored tensors or models, or have the limit raised",
                    store->disk_used, total, store->disk_limit);
    return STATUS_OK;
}
