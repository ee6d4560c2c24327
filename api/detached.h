/* A run that may outlive its call, with what it needs meanwhile. */
#pragma once

#include "api/run.h"
#include "api/uploads.h"

enum { REQUEST_ID_BYTES = 129 };

/* Owns all of it. */
typedef struct Detached {
    RunRequest *request;
    Buffer *body; /* which the request points into */
    UploadShare share;
    char request_id[REQUEST_ID_BYTES];
} Detached;

/* Once the job is done: writes its reply, counts it, and logs a failure that is the server's. */
void detached_encode(const Detached *detached, Reply *reply);

void detached_destroy(Detached *detached);
