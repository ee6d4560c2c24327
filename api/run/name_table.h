/* A hash table from names to numbers, of a fixed capacity, in a region. It borrows the names. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/region.h"

typedef struct NameTable {
    struct NameSlot *slots;
    size_t mask;
    uint64_t seed;
} NameTable;

/* False when memory is short. */
bool name_table_init(NameTable *table, Region *region, size_t capacity);

/* The name's number, or -1. */
int name_table_find(const NameTable *table, const char *name);

/* Enters the name and returns -1, unless it has a number already, which it then returns. */
int name_table_add(NameTable *table, const char *name, int number);
