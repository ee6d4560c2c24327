/* One message and its reply, on a libcurl handle that is kept for the next. Start from {0}. */
#pragma once

#include "client/src/body.h"
#include "client/src/events.h"

enum { HTTP_OK = 200, HTTP_ACCEPTED = 202, HTTP_NOT_FOUND = 404 };

typedef struct Endpoint {
    char *url;           /* without a trailing slash */
    char *authorization; /* a header line, or NULL */
    char *ca_file;       /* or NULL */
    long connect_ms;
    long total_ms;
    uint64_t edition; /* from 1; it counts the changes of `ca_file` and `connect_ms` */
} Endpoint;

typedef struct Transfer {
    CURL *curl;
    uint64_t edition; /* of the endpoint that `curl` is set up for */
    struct curl_slist *headers;
    Body body;
    tp_result *result;
    size_t text_left; /* how much of the reply is still JSON; SIZE_MAX for all of it */
    bool has_events;
    EventReader events;
    Repetition repetition;
    int sends; /* how often libcurl began to send it, in this attempt */
    Origin origin;
    Failure failure; /* why a callback stopped the transfer */
    char curl_message[CURL_ERROR_SIZE];
} Transfer;

/* Readies `curl` for a multi handle. The transfer must not move until it is cleared. `replica` is
 * the one to ask for, or NULL. */
tp_status transfer_prepare(Transfer *transfer, const Endpoint *endpoint, const Message *message,
                           const char *replica, Failure *failure);

/* Readies it for another attempt, of at most `limit_ms` (0: no limit). */
void transfer_rewind(Transfer *transfer, long limit_ms);

/* The reply's status, and its Retry-After; 0 without one. */
int transfer_http_status(const Transfer *transfer);
int64_t transfer_retry_after_ms(const Transfer *transfer);

/* Fills in the counts of bytes. */
void transfer_measure(const Transfer *transfer, tp_progress *progress);

/* Frees all but the handle. */
void transfer_clear(Transfer *transfer);

void transfer_destroy(Transfer *transfer);
