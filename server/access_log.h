/* A line in the log for a request that has ended. It never shows a header or a query. */
#pragma once

#include "server/request.h"

typedef enum AccessLogMode {
    ACCESS_LOG_NONE,
    ACCESS_LOG_FAILURES, /* 5xx */
    ACCESS_LOG_ERRORS,   /* 4xx too */
    ACCESS_LOG_ALL,
} AccessLogMode;

/* One event loop's. Start from {mode}. */
typedef struct AccessLog {
    AccessLogMode mode;
    int64_t second_ns; /* when it began to count `lines` */
    int lines;
    int left_out;
} AccessLog;

typedef struct Outcome {
    int http_status;
    size_t received_bytes;
    size_t sent_bytes;
} Outcome;

void access_log_write(AccessLog *log, const Request *request, const Outcome *outcome,
                      const Connection *connection, KeyView *keys);
