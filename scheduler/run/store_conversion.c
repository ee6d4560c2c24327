/* The converted copies of a version: a list that only grows while the version is pinned, so that
 * reading it needs no lock. */
#include <stdlib.h>
#include <string.h>

#include "scheduler/run/store_internal.h"

struct Converted {
    Converted *next;
    const Device *device;
    Buffer *buffer;
    size_t recipe_bytes;
    char recipe[];
};

void *stored_find_conversion(const StoredTensor *stored, const Device *device, const Text *recipe) {
    for (const Converted *copy = stored->converted; copy; copy = copy->next)
        if (copy->device == device && copy->recipe_bytes == recipe->length &&
            memcmp(copy->recipe, recipe->data, recipe->length) == 0)
            return buffer_data(copy->buffer);
    return NULL;
}

Status stored_keep_conversion(StoredTensor *stored, const Device *device, const Text *recipe,
                              Buffer *buffer, void **address, Error *error) {
    pthread_mutex_lock(&stored->load_lock);
    *address =
        stored_find_conversion(stored, device, recipe); /* another lane may have been first */
    Converted *copy = *address ? NULL : malloc(sizeof *copy + recipe->length);
    if (copy) {
        *copy = (Converted){stored->converted, device, buffer_retain(buffer), recipe->length};
        memcpy(copy->recipe, recipe->data, recipe->length);
        stored->converted = copy;
        *address = buffer_data(buffer);
    }
    pthread_mutex_unlock(&stored->load_lock);
    return *address ? STATUS_OK : FAIL_NO_MEMORY(error);
}

void stored_take_conversions(StoredTensor *stored, const Device *device, Converted **taken) {
    Converted *kept = NULL;
    for (Converted *copy = stored->converted, *next; copy; copy = next) {
        next = copy->next;
        Converted **list = copy->device == device ? taken : &kept;
        copy->next = *list;
        *list = copy;
    }
    stored->converted = kept;
}

void stored_free_conversions(Converted *list) {
    for (Converted *next; list; list = next) {
        next = list->next;
        buffer_release(list->buffer);
        free(list);
    }
}
