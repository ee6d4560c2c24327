/* What one key may use. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define QUOTA_UNLIMITED SIZE_MAX

/* 0 where nothing has been said. */
typedef struct Quota {
    size_t disk;          /* bytes */
    size_t device_memory; /* bytes of stored results */
    size_t requests;      /* in flight */
    size_t jobs;          /* without a connection, and unfinished */
    size_t results;       /* bytes that finished jobs keep */
    size_t uploads;       /* bytes of bodies that count against the server's budget */
} Quota;
