/* The test build of the server, tensorpostd_faulty, is the ordinary one with some calls wrapped by
 * the linker (mk/faults.mk). A test steers it through these words, which both map from the file
 * that TEST_CONTROLS names. tests/http/faulty.py has the same list. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

typedef struct Controls {
    atomic_llong countdown;     /* the allocation that takes this from 1 to 0 fails */
    atomic_llong wants_novel;   /* the next allocation from a place that has not failed yet does */
    atomic_llong keeps_failing; /* after the first failure, all allocations fail */
    atomic_llong failures;      /* so far */
    atomic_llong plan_salt;     /* a new value hides the cached plans */
    atomic_llong litter;        /* if not 0, the byte that fills all memory that is handed out */
    atomic_llong breaks_device; /* the next run meets an error that outlasts it */
    atomic_llong breaks_idle_device; /* so does the next wait for a stream, with no run needed */
} Controls;

extern Controls *controls;

/* Counts an allocation, and says whether it is to fail. */
bool allocation_fails(void);

/* What --wrap makes of a function: ours under its name, and the original as REAL(name). */
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)
#define REAL(name) __real_##name
