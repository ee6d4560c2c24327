/* A hash table of names, with linear probing. */
#include "api/run/name_table.h"

#include <string.h>
#include <xxhash.h>

#include "kernels/core/util.h"

typedef struct NameSlot {
    const char *name;
    int number;
} NameSlot;

bool name_table_init(NameTable *table, Region *region, size_t capacity) {
    size_t size = 4;
    while (size < 2 * capacity)
        size *= 2;
    /* A seed that a client cannot know keeps it from choosing names that collide. */
    *table = (NameTable){REGION_NEW(region, NameSlot, size), size - 1, (uint64_t)clock_ns()};
    return table->slots != NULL;
}

static NameSlot *slot_for(const NameTable *table, const char *name) {
    size_t at = XXH3_64bits_withSeed(name, strlen(name), table->seed) & table->mask;
    while (table->slots[at].name && strcmp(table->slots[at].name, name) != 0)
        at = (at + 1) & table->mask;
    return &table->slots[at];
}

int name_table_find(const NameTable *table, const char *name) {
    const NameSlot *slot = slot_for(table, name);
    return slot->name ? slot->number : -1;
}

int name_table_add(NameTable *table, const char *name, int number) {
    NameSlot *slot = slot_for(table, name);
    if (slot->name)
        return slot->number;
    *slot = (NameSlot){name, number};
    return -1;
}
