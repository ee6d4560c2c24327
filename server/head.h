/* A request's line and headers. */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>

#include "kernels/core/error.h"

#define HEADER_REPLICA "Tensorpost-Replica"
#define HEADER_REQUEST_ID "X-Request-Id"

/* The strings are libmicrohttpd's, and last until the reply. A header that is absent is NULL. */
typedef struct Head {
    const char *method;
    const char *path; /* still percent-encoded */
    bool is_http_1_1;

    const char *accept_encoding;
    const char *authorization;
    const char *content_encoding;
    const char *content_length;
    const char *fetch_mode;
    const char *fetch_site;
    const char *header_length;
    const char *host;
    const char *origin;
    const char *preflight_method;
    const char *replica;
    const char *request_id;
    const char *transfer_encoding;
    bool prefers_job;

    size_t bytes;
    size_t body_bytes;       /* by Content-Length */
    bool announces_body;     /* or may do so, in the eyes of a proxy */
    bool has_spaced_name;    /* like "Content-Length : 5" */
    const char *conflicting; /* the name of a header that came twice, with two values */
} Head;

Head head_read(struct MHD_Connection *connection, const char *method, const char *path,
               const char *version);

/* Refuses a head that is too large, or whose body a proxy might delimit in another way. */
Status head_check(const Head *head, Error *error);

bool head_is_too_large(const Head *head);
