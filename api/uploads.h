/* The budget of host memory for the bodies of requests. Thread-safe. */
#pragma once

#include <stdatomic.h>

#include "kernels/core/error.h"
#include "kernels/core/util.h"

/* Smaller bodies are not counted: the limit on connections bounds them. */
#define UPLOAD_COUNTED_BYTES (64 * KIB)

typedef struct Uploads {
    size_t limit;
    atomic_size_t held;
} Uploads;

/* One body's part of the server's budget, and of its key's. Start with no bytes. */
typedef struct UploadShare {
    Uploads *uploads;
    atomic_size_t *key_held;
    size_t key_limit;
    size_t bytes;
} UploadShare;

/* The largest body that could ever fit. */
size_t uploads_most(const UploadShare *share);

/* Makes the share at least `bytes`. A failure leaves it as it was. */
Status uploads_take(UploadShare *share, size_t bytes, Error *error);
void uploads_give_back(UploadShare *share);
