/* gzip and deflate, over the whole of a body. Both can take long, so they run on workers. */
#pragma once

#include "api/reply.h"

/* From the value of Content-Encoding, which may be NULL. */
Status compression_of_request(const char *header, Compression *compression, Error *error);

/* From the value of Accept-Encoding, which may be NULL. HTTP libraries list several encodings by
 * habit, and compressing tensors is slower than sending them, so only one named alone counts. */
Compression compression_of_reply(const char *header);

const char *compression_name(Compression compression);

typedef struct InflateLimit {
    size_t bytes;
    const char *flag; /* the server's, which would raise it */
} InflateLimit;

/* Replaces the body by what it inflates to, and a NUL. */
Status compression_inflate(Buffer **body, size_t *bytes, InflateLimit limit, Error *error);

/* Sets the reply's `compressed` to its text and tensors. */
Status compression_deflate(Reply *reply, Compression compression, Error *error);
