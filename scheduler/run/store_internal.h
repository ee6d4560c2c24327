/* What the store's files share.
 *
 *   store.c          commits, pins, deletion and expiry
 *   store_table.c    names to versions
 *   store_version.c  a version's life, and its data on the host and on devices
 *   store_conversion.c  a version's copies in other types and layouts
 *   store_quota.c    what each owner holds, and the limits on it
 *   store_disk.c     the directory: loading it, and freeing its space
 *   store_pack.c     the format of one file
 *
 * `disk_lock` is taken before `lock`. Nothing slow happens under `lock`, which every request takes.
 */
#pragma once

#include <sys/queue.h>

#include "scheduler/run/devices.h"
#include "scheduler/run/store.h"

/* Data moves between disk, host and device, and is checksummed, in pieces of this size. */
#define STORE_CHUNK_BYTES ((size_t)8 << 20)

/* The file that one commit wrote. Its counts change under disk_lock. */
typedef struct Pack {
    uint64_t sequence; /* of two versions of a name, that in the later pack counts */
    int users;         /* versions that point here */
    int needed;        /* versions whose data must stay */
    bool unsynced;
} Pack;

/* Where a persistent version is. */
typedef struct Place {
    Pack *pack;
    int entry;
    uint64_t offset;
    uint64_t checksum;
    bool dead; /* replaced or deleted: its space goes after the last pin */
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
    int directory; /* open and locked */

    pthread_mutex_t lock;
    StoreTable table;
    _Atomic int64_t next_expiry_ns;
    atomic_uint_fast64_t constants; /* numbers them */
    void *accounts;                 /* a tree of tsearch's */
    StoreQuota default_quota;
    size_t disk_limit;
    size_t disk_used;
    uint64_t visits;
    atomic_uint_fast64_t damaged_files;

    pthread_mutex_t disk_lock; /* held while the set of persistent versions changes */
    uint64_t last_sequence;
    atomic_uint_fast64_t drafts;     /* numbers the files being written */
    _Atomic(StoredTensor *) garbage; /* released versions that have a pack, for store_sweep */
};

static inline void stored_push(StoredTensor **list, StoredTensor *stored) {
    stored->next = *list;
    *list = stored;
}

/* store_table.c. Under the store's lock. Versions that leave are pushed on `removed`, with the
 * table's reference. */

Status store_table_create(StoreTable *table, Error *error);

/* The link to a name's newest version, which holds NULL when there is none. */
StoredTensor **store_table_find(StoreTable *table, const char *owner, const char *name);

/* Takes over the caller's reference. Cannot fail. */
void store_table_publish(StoreTable *table, StoredTensor *stored, StoredTensor **removed);

/* Removes the newest version, uncovering the one that it hides. */
void store_table_pop(StoreTable *table, StoredTensor **link, StoredTensor **removed);

/* The newest version of each name in turn, starting from NULL. */
StoredTensor *store_table_next(const StoreTable *table, const StoredTensor *previous);

/* store_version.c */

/* A version with one reference and no data; NULL without memory. */
StoredTensor *stored_create(Store *store, const char *owner, const StoredInfo *info);

/* The same with its owner's account, which one that enters the table needs. */
StoredTensor *stored_create_named(Store *store, const char *owner, const StoredInfo *info);

/* Keeps the item's data, unless the disk will have it and it is the host's. */
Status stored_keep(StoredTensor *stored, const StoreItem *item, Error *error);

void stored_release_list(StoredTensor *list);

/* store_quota.c */

/* It lasts until the store closes; NULL without memory. */
Account *store_account(Store *store, const char *owner);
void store_free_accounts(Store *store);

/* These two under the lock. `sign` is 1 as a version enters the table, and -1 as it leaves. */
void store_charge(const StoredTensor *stored, int sign, bool is_whole_name);
Status store_check_room(Store *store, StoredTensor *const *versions, int count, Error *error);

/* store_disk.c */

/* Creates and locks the directory, and publishes what it holds. */
Status store_disk_open(Store *store, Error *error);

/* Under disk_lock. Records on disk that a version is gone; then the same for each of a list that is
 * persistent, where a failure is only logged, since a later pack overrules them. */
Status store_disk_delete(Store *store, StoredTensor *stored, Error *error);
void store_disk_retire(Store *store, StoredTensor *list);

/* Words a failed system call. A full disk is STATUS_OUT_OF_MEMORY. */
Status store_disk_fail(const Store *store, const char *action, int code, Error *error);

/* store_pack.c */

typedef struct PackName {
    char text[48];
} PackName;

#define PACK_SUFFIX ".pack"
#define PACK_DRAFT_SUFFIX ".draft"
#define PACK_DAMAGED_SUFFIX ".damaged"

PackName store_pack_name(uint64_t number, const char *suffix);

/* Writes and syncs the items that persist under the name `draft`, and sets their versions' places,
 * but for the pack. Leaves no file on failure. */
Status store_pack_write(Store *store, const char *draft, const StoreItem *items,
                        StoredTensor *const *versions, int count, Error *error);

/* Reads a pack's index as a list of versions, the dead included, with places but for the pack.
 * STATUS_INVALID_ARGUMENT: it is damaged. STATUS_UNSUPPORTED: its format is newer. */
Status store_pack_load(Store *store, uint64_t sequence, StoredTensor **list, Error *error);

/* Reads a version's data into host memory, or into `device`'s, and checks it. */
Status store_pack_read(const StoredTensor *stored, Device *device, void *target, Error *error);

/* These return 0 or an errno. */
int store_pack_mark_dead(const StoredTensor *stored);
int store_pack_sync(const Store *store, const Pack *pack);

/* Gives back a dead version's blocks, where the file system can. */
void store_pack_free_space(const StoredTensor *stored);

/* store_conversion.c */

/* Takes one of the device's copies away; NULL when there is none. No run there may be using it. */
Buffer *stored_take_conversion(StoredTensor *stored, const Device *device);
void stored_free_conversions(Converted *list);
