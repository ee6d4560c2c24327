/* What the process counts for /metrics. Counting takes no lock and no memory, and each thread
 * writes cache lines of its own. Thread-safe. */
#pragma once

#include "kernels/core/text.h"

struct RunRequest;

/* Why work was turned away. */
typedef enum Refusal {
    REFUSAL_KEY,
    REFUSAL_ORIGIN,
    REFUSAL_HOST,
    REFUSAL_HEAD_SIZE,
    REFUSAL_BODY_SIZE,
    REFUSAL_UPLOAD_MEMORY,
    REFUSAL_CONNECTIONS,
    REFUSAL_QUEUE,
    REFUSAL_KEY_REQUESTS,
    REFUSAL_KEY_JOBS,
    REFUSAL_KEY_UPLOADS,
    REFUSAL_SLOW_HEAD,
    REFUSAL_SLOW_BODY,
    REFUSAL_SLOW_READER,
    REFUSAL_COUNT,
} Refusal;

/* Before any thread counts. */
void counters_switch_off(void);
bool counters_are_on(void);

/* `route` is a static string, one of a few dozen. */
void count_request(const char *route, int http_status, size_t received_bytes, size_t sent_bytes);

/* For a run whose job is done, and whose reply is written. */
void count_run(const struct RunRequest *request);

void count_refusal(Refusal reason);

/* Counts the refusal, and yields its status as FAIL does. */
#define REFUSE(reason, error, status, ...) (count_refusal(reason), FAIL(error, status, __VA_ARGS__))

/* The totals, in Prometheus's text format. */
void counters_write(Text *text);
