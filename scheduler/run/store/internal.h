/* What the store's files share.
 *
 *   store.c       opening, pins, lists and expiry
 *   table.c       names to versions
 *   version.c     a version's life, and its data on the host and on devices
 *   conversion.c  a version's copies in other types and layouts
 *   quota.c       what each owner holds, and the limits on it
 *   disk.h        lists the rest, which keep the directory
 *
 * Locks are taken in this order: `write_lock`, the turn among processes, `disk_lock`, `lock`.
 * Nothing slow happens under `lock`, which every request takes. */
#pragma once

#include <sys/queue.h>

#include "kernels/core/ticker.h"
#include "scheduler/run/devices.h"
#include "scheduler/run/store/shared.h"

/* Data moves between disk, host and device, and is checksummed, in pieces of this size. */
#define STORE_CHUNK_BYTES ((size_t)8 << 20)

/* The disk is taken and freed in these. Even an empty tensor takes one. */
#define STORE_BLOCK_BYTES ((size_t)4096)

typedef struct Pack Pack;

/* Where a persistent version is. */
typedef struct Place {
    Pack *pack;
    int entry;
    uint64_t offset;
    uint64_t checksum;
    bool dead;        /* replaced or deleted: its space goes after the last pin */
    bool claimed;     /* it was pinned when it died */
    uint64_t dead_by; /* a position in the feed */
} Place;

typedef struct DeviceCopy {
    _Atomic(Device *) device; /* set last; NULL in a free slot */
    void *address;
    Buffer *buffer;
} DeviceCopy;

typedef struct Converted Converted;
typedef struct Account Account;

struct StoredTensor {
    StoredInfo info;
    Store *store;
    const char *owner;
    Account *account;
    uint64_t visit;        /* the last check of room that counted it */
    atomic_int references; /* the table holds one; new pins are taken only under the store's lock */
    int64_t expires_ns;    /* 0 for never */

    uint64_t hash;
    StoredTensor *next;   /* in a bucket, or in a list of versions that have left the table */
    StoredTensor *hidden; /* the persistent version behind this one, which is not persistent */

    bool is_retired;
    LIST_ENTRY(StoredTensor) retired_link;

    Place place;
    Device *home; /* where its only data is, in copies[0]; else NULL */
    Tensor host;  /* the data of a version put from the host, or a cache of a small one */
    pthread_mutex_t load_lock;
    DeviceCopy copies[DEVICES_MAX];
    _Atomic(Converted *) converted;
    char strings[]; /* the owner and the name */
};

typedef struct StoreTable {
    StoredTensor **buckets;
    size_t bucket_count; /* a power of two */
    size_t count;
    uint64_t seed;
    LIST_HEAD(, StoredTensor) retired; /* constants, and those that have left, while pinned */
} StoreTable;

struct Store {
    char *path;
    int directory;
    int locks;                   /* the file */
    uint32_t writer;             /* leads the numbers of this process's drafts */
    atomic_uint_fast64_t drafts; /* numbers them */

    pthread_mutex_t lock;
    StoreTable table;
    _Atomic int64_t next_expiry_ns;
    atomic_uint_fast64_t constants; /* numbers them */
    atomic_uint_fast64_t shelf_changes;
    void *accounts; /* a tree of tsearch's */
    StoreQuota default_quota;
    size_t disk_limit;
    size_t disk_used;
    uint64_t visits;

    pthread_mutex_t write_lock; /* its holder alone may ask for the turn */
    atomic_int writes;          /* that wait for the turn */

    pthread_mutex_t disk_lock; /* held while the set of persistent versions changes */
    LIST_HEAD(, Pack) packs;
    atomic_uint_fast64_t generation; /* of the feed */
    atomic_uint_fast64_t position;   /* the last change that the table shows */
    uint64_t shown_position;
    bool must_reset_feed;            /* a pack is set aside, and the others do not know */
    _Atomic(StoredTensor *) garbage; /* released versions that have a pack, for store_sweep */
    StoredTensor *waiting;           /* those that another process may still read, oldest first */
    StoredTensor **waiting_end;
    atomic_bool has_waiting;
    atomic_uint_fast64_t damaged_files;
    atomic_uint_fast64_t lost_pack; /* one that is set aside unread, or 0 */

    Ticker *poller;
    int64_t next_follow_ns;
    int64_t next_listing_ns;
    atomic_bool is_failing; /* to follow the others */
};

static inline void stored_push(StoredTensor **list, StoredTensor *stored) {
    stored->next = *list;
    *list = stored;
}

/* store.c. Under the lock. Fails as store_pin does. */
Status store_check_exists(Store *store, const char *owner, const char *name, Error *error);

/* table.c. Under the store's lock. Versions that leave are pushed on `removed`, with the
 * table's reference. */

Status store_table_create(StoreTable *table, Error *error);

/* The link to a name's newest version, which holds NULL when there is none. */
StoredTensor **store_table_find(StoreTable *table, const char *owner, const char *name);

/* The name's version on disk, hidden or not; NULL when there is none. */
StoredTensor *store_table_find_saved(StoreTable *table, const char *owner, const char *name);

/* Takes over the caller's reference. Cannot fail. */
void store_table_publish(StoreTable *table, StoredTensor *stored, StoredTensor **removed);

/* Removes the newest version, uncovering the one that it hides. */
void store_table_pop(StoreTable *table, StoredTensor **link, StoredTensor **removed);

/* Removes all versions of a name. */
void store_table_remove(StoreTable *table, const char *owner, const char *name,
                        StoredTensor **removed);

/* The newest version of each name in turn, starting from NULL. */
StoredTensor *store_table_next(const StoreTable *table, const StoredTensor *previous);

/* version.c */

/* A version with one reference and no data; NULL without memory. */
StoredTensor *stored_create(Store *store, const char *owner, const StoredInfo *info);

/* The same with its owner's account, which one that enters the table needs. */
StoredTensor *stored_create_named(Store *store, const char *owner, const StoredInfo *info);

/* Keeps the item's data, unless the disk will have it and it is the host's. */
Status stored_keep(StoredTensor *stored, const StoreItem *item, Error *error);

void stored_release_list(StoredTensor *list);

/* quota.c */

/* It lasts until the store closes; NULL without memory. */
Account *store_account(Store *store, const char *owner);
void store_free_accounts(Store *store);

/* These two under the lock. `sign` is 1 as a version enters the table, and -1 as it leaves. */
void store_charge(const StoredTensor *stored, int sign, bool is_whole_name);
Status store_check_room(Store *store, StoredTensor *const *versions, int count, Error *error);

/* conversion.c */

/* Takes one of the device's copies away; NULL when there is none. No run there may be using it. */
Buffer *stored_take_conversion(StoredTensor *stored, const Device *device);
void stored_free_conversions(Converted *list);
