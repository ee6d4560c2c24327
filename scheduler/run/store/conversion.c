/* The converted copies of a version: a list that only grows, so that reading it needs no lock.
 * Eviction takes an entry's buffer and leaves the entry. */
#include <stdlib.h>
#include <string.h>

#include "scheduler/run/store/internal.h"

struct Converted {
    Converted *next;
    const Device *device;
    _Atomic(Buffer *) buffer; /* NULL once evicted */
    size_t recipe_bytes;
    char recipe[];
};

static Converted *find_entry(const StoredTensor *stored, const Device *device, const Text *recipe) {
    for (Converted *copy = stored->converted; copy; copy = copy->next)
        if (copy->device == device && copy->recipe_bytes == recipe->length &&
            memcmp(copy->recipe, recipe->data, recipe->length) == 0)
            return copy;
    return NULL;
}

/* Under load_lock. NULL without memory. */
static Converted *add_entry(StoredTensor *stored, const Device *device, const Text *recipe) {
    Converted *copy = malloc(sizeof *copy + recipe->length);
    if (!copy)
        return NULL;
    *copy = (Converted){stored->converted, device, NULL, recipe->length};
    memcpy(copy->recipe, recipe->data, recipe->length);
    stored->converted = copy;
    return copy;
}

void *stored_find_conversion(const StoredTensor *stored, const Device *device, const Text *recipe) {
    const Converted *copy = find_entry(stored, device, recipe);
    const Buffer *buffer = copy ? copy->buffer : NULL;
    return buffer ? buffer_data(buffer) : NULL;
}

Buffer *stored_hold_conversion(const StoredTensor *stored, const Device *device,
                               const Text *recipe) {
    const Converted *copy = find_entry(stored, device, recipe);
    return copy ? buffer_retain(copy->buffer) : NULL;
}

Status stored_keep_conversion(StoredTensor *stored, const Device *device, const Text *recipe,
                              Buffer *buffer, void **address, Error *error) {
    pthread_mutex_lock(&stored->load_lock);
    Converted *copy = find_entry(stored, device, recipe);
    if (!copy)
        copy = add_entry(stored, device, recipe);
    if (copy && !copy->buffer) /* another lane may have been first */
        copy->buffer = buffer_retain(buffer);
    pthread_mutex_unlock(&stored->load_lock);
    if (!copy)
        return FAIL_NO_MEMORY(error);
    *address = buffer_data(copy->buffer);
    return STATUS_OK;
}

Buffer *stored_take_conversion(StoredTensor *stored, const Device *device) {
    for (Converted *copy = stored->converted; copy; copy = copy->next)
        if (copy->device == device && copy->buffer)
            return atomic_exchange(&copy->buffer, NULL);
    return NULL;
}

void stored_free_conversions(Converted *list) {
    for (Converted *next; list; list = next) {
        next = list->next;
        buffer_release(list->buffer);
        free(list);
    }
}
