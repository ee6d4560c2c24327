/* When an allocation fails, jansson's lexer drops the byte that it was saving and goes on. It then
 * reads another text than it was given, or runs off the end of a string. So the allocator here
 * never returns a failure to the parser: it jumps out, and a journal shows what is left to free. */
#include "api/formats/json_tree.h"

#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct Journal {
    void **blocks; /* one entry for each allocation, and one more when it is freed */
    size_t count;
    size_t promised; /* with the frees to come */
    size_t capacity;
    jmp_buf *escape; /* NULL outside a parse */
    bool lacked_memory;
} Journal;

static _Thread_local Journal journal;

static bool make_room(void) {
    if (journal.promised < journal.capacity)
        return true;
    size_t capacity = journal.capacity ? 2 * journal.capacity : 128;
    void **blocks = reallocarray(journal.blocks, capacity, sizeof *blocks);
    if (!blocks)
        return false;
    journal.blocks = blocks;
    journal.capacity = capacity;
    return true;
}

static void *allocate(size_t bytes) {
    if (!journal.escape)
        return malloc(bytes);
    void *block = make_room() ? malloc(bytes) : NULL;
    if (!block)
        longjmp(*journal.escape, 1);
    journal.promised += 2;
    journal.blocks[journal.count++] = block;
    return block;
}

static void release(void *block) {
    if (journal.escape)
        journal.blocks[journal.count++] = block;
    free(block);
}

__attribute__((constructor)) static void install_allocator(void) {
    json_set_alloc_funcs(allocate, release);
}

static int by_address(const void *first, const void *second) {
    uintptr_t a = (uintptr_t) * (void *const *)first;
    uintptr_t b = (uintptr_t) * (void *const *)second;
    return (a > b) - (a < b);
}

/* An address is still allocated if it appears an odd number of times. */
static void free_what_is_left(void) {
    if (journal.count > 0)
        qsort(journal.blocks, journal.count, sizeof *journal.blocks, by_address);
    for (size_t i = 0; i < journal.count; i++) {
        if (i + 1 < journal.count && journal.blocks[i + 1] == journal.blocks[i])
            i++;
        else
            free(journal.blocks[i]);
    }
}

static void close_journal(bool lacked_memory) {
    free(journal.blocks);
    journal = (Journal){.lacked_memory = lacked_memory};
}

json_t *json_tree_parse(const char *text, size_t length, size_t flags, json_error_t *failure) {
    jmp_buf escape;
    if (setjmp(escape) != 0) {
        free_what_is_left();
        close_journal(true);
        return NULL;
    }
    journal.escape = &escape;
    json_t *root = json_loadb(text, length, flags, failure);
    close_journal(false);
    return root;
}

bool json_tree_lacked_memory(void) {
    return journal.lacked_memory;
}

Status json_tree_try(const char *text, size_t length, size_t flags, json_t **root, Error *error) {
    *root = json_tree_parse(text, length, flags, NULL);
    return journal.lacked_memory ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

const char *json_skip_string(const char *at, const char *end) {
    for (at++; at < end; at++) {
        if (*at == '"')
            return at + 1;
        if (*at == '\\' && at + 1 < end)
            at++;
    }
    return NULL;
}
