/* The store: named tensors, on disk or on a device. A name points to an immutable version, which a
 * reader pins; writing publishes a new one. Names are private to an owner. Thread-safe.
 *
 * A version that does not persist only hides one that does: the one on disk comes back after a
 * restart, or when the other's ttl_s ends. Deleting the name removes both. */
#pragma once

#include "kernels/core/device.h"
#include "kernels/core/tensor.h"
#include "kernels/core/text.h"

typedef struct Store Store;
typedef struct StoredTensor StoredTensor; /* one version */

/* An owner is made of letters and digits. */
#define STORE_DEFAULT_OWNER "default"

enum { STORE_MAX_NAME_BYTES = 1024, STORE_MAX_NAMES = 250000 };

typedef struct StoredInfo {
    const char *name;
    DType dtype;
    Shape shape;
    size_t bytes;
    bool persistent;
    /* A model's own weight: no name leads to it, and nothing replaces it. Its `name` is unique for
     * the life of the process, so a plan whose key has that name may depend on the data. */
    bool is_constant;
} StoredInfo;

/* A tensor to publish. The store takes its own references. */
typedef struct StoreItem {
    const char *name;
    Tensor tensor;  /* with `device`, its data and buffer are that device's */
    Device *device; /* NULL for host data */
    bool persist;
    double ttl_s; /* 0 for no end; not with `persist` */
} StoreItem;

/* What one owner may hold. On disk, each tensor and model counts in whole blocks of 4 KiB. */
typedef struct StoreQuota {
    size_t disk_bytes;   /* 0 for no limit */
    size_t device_bytes; /* of results that do not persist, in this process; 0 for no limit */
    size_t names;        /* 0 for STORE_MAX_NAMES */
} StoreQuota;

typedef struct StoreStatistics {
    size_t disk_used;       /* by all owners, counted as for a quota */
    size_t disk_free;       /* under the limit, or on the file system if that is less */
    uint64_t damaged_files; /* that were aside at the start, or have been set aside since */
} StoreStatistics;

/* Opens what `directory` holds, creating it if needed. Other processes may share it, and a
 * thread of the store's own follows their changes. */
Status store_open(const char *directory, Store **opened, Error *error);

/* After every pin is released, and before the devices close. */
void store_close(Store *store);

/* Limits can change at any time. A commit that would grow past one is STATUS_OUT_OF_MEMORY; what
 * is stored already stays, and can be replaced or deleted. */

/* On the disk use of all owners together; 0 for none. */
void store_set_disk_limit(Store *store, size_t bytes);

/* A NULL owner stands for all that were never given a quota of their own. */
Status store_set_quota(Store *store, const char *owner, StoreQuota quota, Error *error);

StoreStatistics store_statistics(Store *store);

Status store_check_name(const char *name, Error *error);

/* Publishes all of the items or none. Those that persist are on disk when it returns. */
Status store_commit(Store *store, const char *owner, const StoreItem *items, int count,
                    Error *error);

/* Pins the current versions of `count` names as one snapshot, or none of them. */
Status store_pin(Store *store, const char *owner, const char *const *names, int count,
                 StoredTensor **pinned, Error *error);

/* Pins all that the owner has, in order of name. The caller releases each and frees the array. */
Status store_list(Store *store, const char *owner, StoredTensor ***pinned, int *count,
                  Error *error);

Status store_delete(Store *store, const char *owner, const char *name, Error *error);

/* Drops what has outlived its ttl_s. The scheduler calls it now and then. */
void store_expire(Store *store);

/* Frees the disk space of replaced and deleted versions that no process can still read. It can wait
 * for the disk. The store's own thread does it too. */
void store_sweep(Store *store);

typedef enum Eviction {
    EVICT_UNPINNED,
    EVICT_ALL, /* the caller makes sure that nothing runs on the device meanwhile */
} Eviction;

/* Drops the device's copies that can be loaded again. */
void store_evict(Store *store, Device *device, Eviction eviction);

/* Device memory for which idle copies make way, unless it could never fit. */
Status store_allocate(Store *store, Device *device, size_t bytes, Buffer **buffer, Error *error);

/* A constant with one pin. It takes a reference to the host data, or copies what is borrowed. Its
 * copies on a device yield only to EVICT_ALL. */
Status store_add_constant(Store *store, const Tensor *tensor, StoredTensor **stored, Error *error);

/* The same for a result that waits on a device for its job's next segment. All such have one name,
 * so that the plans that read them are found again. */
Status store_add_temporary(Store *store, const Tensor *tensor, Device *device,
                           StoredTensor **stored, Error *error);

/* Another pin, for one who has a pin. */
StoredTensor *stored_retain(StoredTensor *stored);
void stored_release(StoredTensor *stored); /* NULL is fine */
const StoredInfo *stored_info(const StoredTensor *stored);

/* The data on the host; the caller releases the tensor. */
Status stored_read(StoredTensor *stored, Tensor *tensor, Error *error);

/* The data on a device, loaded at first use, and valid while the version is pinned, short of
 * EVICT_ALL. Cheap once loaded. Not for BYTES. */
Status stored_address(StoredTensor *stored, Device *device, void **address, Error *error);

/* The same, with a reference to the memory that outlasts any eviction. The caller releases it. */
Status stored_hold(StoredTensor *stored, Device *device, void **address, Buffer **buffer,
                   Error *error);

/* Whether stored_address has nothing to load. */
bool stored_is_loaded(const StoredTensor *stored, const Device *device);

/* A copy of the data in another type or layout, told apart by its recipe; NULL when there is none.
 * It is valid while the version is pinned, and is evicted like the data itself. */
void *stored_find_conversion(const StoredTensor *stored, const Device *device, const Text *recipe);

/* A reference to such a copy's memory, or NULL. Nothing may evict it meanwhile. */
Buffer *stored_hold_conversion(const StoredTensor *stored, const Device *device,
                               const Text *recipe);

/* Takes a reference to `buffer`, unless such a copy exists already. Gives the copy that stays. */
Status stored_keep_conversion(StoredTensor *stored, const Device *device, const Text *recipe,
                              Buffer *buffer, void **address, Error *error);
