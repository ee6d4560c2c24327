/* One version of a stored tensor: its references, and its data on the host and on devices.
 * The data's source is the disk, a host tensor or one device; all else is a copy made on demand. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/run/store/disk.h"

/* Tensors this small decide shapes, and may be read for every request. */
#define HOST_CACHE_BYTES (4 * KIB)

enum { EVICTIONS_AT_ONCE = 256 };

StoredTensor *stored_create(Store *store, const char *owner, const StoredInfo *info) {
    size_t owner_bytes = strlen(owner) + 1;
    size_t name_bytes = strlen(info->name) + 1;
    StoredTensor *stored = calloc(1, sizeof *stored + owner_bytes + name_bytes);
    if (!stored)
        return NULL;
    stored->store = store;
    stored->owner = memcpy(stored->strings, owner, owner_bytes);
    stored->info = *info;
    stored->info.name = memcpy(stored->strings + owner_bytes, info->name, name_bytes);
    atomic_init(&stored->references, 1);
    pthread_mutex_init(&stored->load_lock, NULL);
    return stored;
}

StoredTensor *stored_create_named(Store *store, const char *owner, const StoredInfo *info) {
    Account *account = store_account(store, owner);
    StoredTensor *stored = account ? stored_create(store, owner, info) : NULL;
    if (stored)
        stored->account = account;
    return stored;
}

static Status create_host_tensor(const StoredInfo *info, Tensor *tensor, Error *error) {
    Buffer *buffer;
    TRY(buffer_create(info->bytes, &buffer, error));
    *tensor = (Tensor){info->dtype, info->shape, buffer_data(buffer), info->bytes, buffer};
    return STATUS_OK;
}

static void set_copy(DeviceCopy *copy, Device *device, void *address, Buffer *buffer) {
    copy->address = address;
    copy->buffer = buffer;
    atomic_store_explicit(&copy->device, device, memory_order_release);
}

Status stored_keep(StoredTensor *stored, const StoreItem *item, Error *error) {
    const Tensor *tensor = &item->tensor;
    if (item->device) {
        set_copy(&stored->copies[0], item->device, tensor->data, buffer_retain(tensor->buffer));
        stored->home = item->persist ? NULL : item->device;
    } else if (!item->persist && tensor->buffer) {
        stored->host = tensor_retain(tensor);
    } else if (!item->persist) {
        TRY(create_host_tensor(&stored->info, &stored->host, error));
        if (tensor->bytes > 0)
            memcpy(stored->host.data, tensor->data, tensor->bytes);
    }
    return STATUS_OK;
}

Status store_add_constant(Store *store, const Tensor *tensor, StoredTensor **stored, Error *error) {
    /* No name that a user can store has a control character. */
    char name[24];
    snprintf(name, sizeof name, "\t%" PRIxFAST64, ++store->constants);
    StoredInfo info = {name, tensor->dtype, tensor->shape, tensor->bytes, .is_constant = true};
    StoredTensor *constant = stored_create(store, "", &info);
    if (!constant)
        return FAIL_NO_MEMORY(error);
    Status status = stored_keep(constant, &(StoreItem){.tensor = *tensor}, error);
    if (status != STATUS_OK) {
        stored_release(constant);
        return status;
    }
    constant->is_retired = true;
    pthread_mutex_lock(&store->lock);
    LIST_INSERT_HEAD(&store->table.retired, constant, retired_link);
    pthread_mutex_unlock(&store->lock);
    *stored = constant;
    return STATUS_OK;
}

Status store_add_temporary(Store *store, const Tensor *tensor, Device *device,
                           StoredTensor **stored, Error *error) {
    *stored =
        stored_create(store, "", &(StoredInfo){"\t", tensor->dtype, tensor->shape, tensor->bytes});
    if (!*stored)
        return FAIL_NO_MEMORY(error);
    return stored_keep(*stored, &(StoreItem){.tensor = *tensor, .device = device}, error);
}

StoredTensor *stored_retain(StoredTensor *stored) {
    stored->references++;
    return stored;
}

void stored_release(StoredTensor *stored) {
    if (!stored || --stored->references > 0)
        return;
    Store *store = stored->store;
    if (stored->is_retired) {
        pthread_mutex_lock(&store->lock);
        LIST_REMOVE(stored, retired_link);
        pthread_mutex_unlock(&store->lock);
    }
    for (int i = 0; i < DEVICES_MAX; i++)
        buffer_release(stored->copies[i].buffer);
    stored_free_conversions(stored->converted);
    tensor_release(&stored->host);
    pthread_mutex_destroy(&stored->load_lock);
    if (!stored->place.pack) {
        free(stored);
        return;
    }
    /* Any thread can drop the last pin, and most must not wait for the disk. */
    StoredTensor *first = store->garbage;
    do
        stored->next = first;
    while (!atomic_compare_exchange_weak(&store->garbage, &first, stored));
}

void stored_release_list(StoredTensor *list) {
    for (StoredTensor *next; list; list = next) {
        next = list->next;
        stored_release(list);
    }
}

const StoredInfo *stored_info(const StoredTensor *stored) {
    return &stored->info;
}

uint64_t stored_sequence(const StoredTensor *stored) {
    return stored->place.pack ? stored->place.pack->sequence : 0;
}

const char *stored_owner(const StoredTensor *stored) {
    return stored->owner;
}

static Status read_source(const StoredTensor *stored, Tensor *tensor, Error *error) {
    TRY(create_host_tensor(&stored->info, tensor, error));
    if (tensor->bytes == 0)
        return STATUS_OK;
    Status status = stored->home ? device_transfer(stored->home, tensor->data,
                                                   stored->copies[0].address, tensor->bytes, error)
                                 : store_scan_read(stored, NULL, tensor->data, error);
    if (status != STATUS_OK)
        tensor_release(tensor);
    return status;
}

/* Under load_lock when the tensor is small; `host` never changes in a larger one. */
static Status read_host(StoredTensor *stored, Tensor *tensor, Error *error) {
    if (stored->host.buffer) {
        *tensor = tensor_retain(&stored->host);
        return STATUS_OK;
    }
    TRY(read_source(stored, tensor, error));
    if (tensor->bytes <= HOST_CACHE_BYTES)
        stored->host = tensor_retain(tensor);
    return STATUS_OK;
}

Status stored_read(StoredTensor *stored, Tensor *tensor, Error *error) {
    if (stored->info.bytes > HOST_CACHE_BYTES)
        return read_host(stored, tensor, error);
    pthread_mutex_lock(&stored->load_lock);
    Status status = read_host(stored, tensor, error);
    pthread_mutex_unlock(&stored->load_lock);
    return status;
}

/* The slot of the device's copy, or -1. With a NULL device, finds a free slot. */
static int find_copy(const StoredTensor *stored, const Device *device) {
    for (int i = 0; i < DEVICES_MAX; i++) {
        if (atomic_load_explicit(&stored->copies[i].device, memory_order_acquire) == device)
            return i;
    }
    return -1;
}

static Status fill_copy(StoredTensor *stored, Device *device, void *address, Error *error) {
    if (stored->info.bytes == 0)
        return STATUS_OK;
    if (stored->info.persistent)
        return store_scan_read(stored, device, address, error);
    Tensor tensor;
    TRY(read_host(stored, &tensor, error));
    Status status = device_transfer(device, address, tensor.data, tensor.bytes, error);
    tensor_release(&tensor);
    return status;
}

static Status load_copy(StoredTensor *stored, Device *device, Error *error) {
    if (stored->info.dtype == DTYPE_BYTES)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the stored tensor \"%s\" is BYTES, which stays on the host",
                    stored->info.name);
    int slot = find_copy(stored, NULL);
    if (slot < 0)
        return FAIL(error, STATUS_INTERNAL, "a tensor can be on at most %d devices", DEVICES_MAX);
    Buffer *buffer;
    size_t bytes = max_size(stored->info.bytes, 1);
    TRY(store_allocate(stored->store, device, bytes, &buffer, error));
    Status status = fill_copy(stored, device, buffer_data(buffer), error);
    if (status == STATUS_OK)
        set_copy(&stored->copies[slot], device, buffer_data(buffer), buffer);
    else
        buffer_release(buffer);
    return status;
}

bool stored_is_loaded(const StoredTensor *stored, const Device *device) {
    return find_copy(stored, device) >= 0;
}

Status stored_address(StoredTensor *stored, Device *device, void **address, Error *error) {
    int slot;
    while ((slot = find_copy(stored, device)) < 0) {
        pthread_mutex_lock(&stored->load_lock);
        Status status =
            find_copy(stored, device) < 0 ? load_copy(stored, device, error) : STATUS_OK;
        pthread_mutex_unlock(&stored->load_lock);
        TRY(status);
    }
    *address = stored->copies[slot].address;
    return STATUS_OK;
}

Status stored_hold(StoredTensor *stored, Device *device, void **address, Buffer **buffer,
                   Error *error) {
    int slot = -1;
    while (slot < 0) {
        TRY(stored_address(stored, device, address, error));
        pthread_mutex_lock(&stored->store->lock); /* evictions happen under it */
        slot = find_copy(stored, device);
        if (slot >= 0) {
            *address = stored->copies[slot].address;
            *buffer = buffer_retain(stored->copies[slot].buffer);
        }
        pthread_mutex_unlock(&stored->store->lock);
    }
    return STATUS_OK;
}

typedef struct Evicted {
    int count;
    Buffer *buffers[EVICTIONS_AT_ONCE];
} Evicted;

static Buffer *take_copy(StoredTensor *stored, const Device *device) {
    int slot = find_copy(stored, device);
    if (slot < 0)
        return stored_take_conversion(stored, device);
    Buffer *buffer = stored->copies[slot].buffer;
    set_copy(&stored->copies[slot], NULL, NULL, NULL);
    return buffer;
}

static void evict_version(StoredTensor *stored, const Device *device, Evicted *evicted) {
    while (stored->home != device && evicted->count < EVICTIONS_AT_ONCE &&
           (evicted->buffers[evicted->count] = take_copy(stored, device)))
        evicted->count++;
}

/* Under the store's lock, so that nothing gains its first pin meanwhile. */
static void evict_some(StoreTable *table, const Device *device, Eviction eviction,
                       Evicted *evicted) {
    for (StoredTensor *newest = NULL; (newest = store_table_next(table, newest));)
        for (StoredTensor *stored = newest; stored; stored = stored->hidden)
            if (eviction == EVICT_ALL || stored->references == 1)
                evict_version(stored, device, evicted);
    if (eviction != EVICT_ALL)
        return;
    for (StoredTensor *stored = LIST_FIRST(&table->retired); stored;
         stored = LIST_NEXT(stored, retired_link))
        evict_version(stored, device, evicted);
}

void store_evict(Store *store, Device *device, Eviction eviction) {
    Evicted evicted;
    do {
        evicted.count = 0;
        pthread_mutex_lock(&store->lock);
        evict_some(&store->table, device, eviction, &evicted);
        pthread_mutex_unlock(&store->lock);
        /* Freeing device memory can be slow, so it happens outside the lock. */
        for (int i = 0; i < evicted.count; i++)
            buffer_release(evicted.buffers[i]);
    } while (evicted.count == EVICTIONS_AT_ONCE);
}

Status store_allocate(Store *store, Device *device, size_t bytes, Buffer **buffer, Error *error) {
    Status status = device_allocate(device, bytes, buffer, error);
    if (status == STATUS_OK || bytes > device->memory_limit)
        return status;
    store_evict(store, device, EVICT_UNPINNED);
    return device_allocate(device, bytes, buffer, error);
}
