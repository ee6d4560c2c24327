/* Reading an HTTP request into a Call: its head, then its body. */
#pragma once

#include <microhttpd.h>

#include "api/call.h"
#include "server/keys.h"

/* Start from {.limit = the largest body}. */
typedef struct Upload {
    size_t limit;
    size_t capacity;
    bool announced; /* the head says that a body follows */
} Upload;

/* Authenticates and routes the request, and makes room for its body. */
Status request_read_head(struct MHD_Connection *connection, const char *method, const char *path,
                         const Keys *keys, Upload *upload, Call *call, Error *error);

Status request_add_body(Upload *upload, Call *call, const char *data, size_t bytes, Error *error);
