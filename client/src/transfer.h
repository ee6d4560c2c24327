/* One message and its reply, on a libcurl handle that is kept for the next. Start from {0}. */
#pragma once

#include "client/src/body.h"
#include "client/src/events.h"

typedef struct Endpoint {
    char *url;           /* without a trailing slash */
    char *authorization; /* a header line, or NULL */
    long connect_ms;
    long total_ms;
} Endpoint;

typedef struct Transfer {
    CURL *curl;
    struct curl_slist *headers;
    Body body;
    tp_result *result;
    size_t text_left; /* how much of the reply is still JSON; SIZE_MAX for all of it */
    bool has_events;
    EventReader events;
    Failure failure; /* why a callback stopped the transfer */
    char curl_message[CURL_ERROR_SIZE];
} Transfer;

/* Readies `curl` for a multi handle. The transfer must not move until it is cleared. */
tp_status transfer_prepare(Transfer *transfer, const Endpoint *endpoint, const Message *message,
                           Failure *failure);

/* Judges a transfer that ended with `code`. If it went well and `result` is not NULL, hands that
 * over. */
tp_status transfer_finish(Transfer *transfer, const Endpoint *endpoint, CURLcode code,
                          tp_result **result, Failure *failure);

/* Frees all but the handle. */
void transfer_clear(Transfer *transfer);

void transfer_destroy(Transfer *transfer);
