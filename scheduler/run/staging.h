/* A lane's pinned memory, through which all of a request's bytes cross. Pinning is slow, so it is
 * allocated once, in two halves. A small run has its inputs in one half and its outputs in the
 * other, and the copies can ride inside a captured graph. A large one uses them as a ring: the host
 * fills one while the device drains the other. */
#pragma once

#include "kernels/core/candidate.h"

enum { STAGING_HALF = 2 << 20 };

/* A lane's marks. */
enum { MARK_START, MARK_UPLOADED, MARK_COMPUTED, MARK_DOWNLOADED, MARK_FIRST_HALF };

typedef struct Staging {
    Stream *stream;
    char *halves[2];
    Fault *fault;
    int64_t *stamp; /* see Backend.carry */
    /* The ring, during uploads. */
    int half;
    size_t used;
    bool in_flight[2];
} Staging;

Status staging_open(Staging *staging, Stream *stream, Error *error);
void staging_close(Staging *staging);

/* Forgets the ring's state. The stream must be idle. */
void staging_reset(Staging *staging);

/* Enqueues a copy to the device. `source` is not needed once it returns. */
Status staging_upload(Staging *staging, char *target, const char *source, size_t bytes,
                      Error *error);

/* Copies from the device, and waits. Uploads must have ended. */
Status staging_download(Staging *staging, char *target, const char *source, size_t bytes,
                        Error *error);
