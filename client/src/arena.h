/* Memory that is freed all at once. Start from {0}. */
#pragma once

#include <stddef.h>

typedef struct Arena {
    struct Block *blocks;
} Arena;

/* Uninitialised and aligned to TP_ALIGNMENT. NULL only when memory runs out, even for no bytes. */
void *arena_allocate(Arena *arena, size_t count, size_t size);

void arena_destroy(Arena *arena);
