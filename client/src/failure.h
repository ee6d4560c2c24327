/* An error with room for its text. It holds no pointers, so it is copied by assignment. */
#pragma once

#include "client/src/value.h"
#include "tensorpost.h"

/* Who answered, by the reply's headers. */
typedef struct Origin {
    char request_id[132];
    char replica[256];
} Origin;

typedef struct Failure {
    tp_status status;
    int http_status;
    char code[64];
    char field[512];
    char message[2048];
    Origin origin;
    int attempts;
    bool may_have_run;
} Failure;

/* Each fills `failure` and returns its status. */
tp_status failure_set(Failure *failure, tp_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
tp_status failure_no_memory(Failure *failure);

/* From the body of an error reply, which may also be a proxy's page. */
tp_status failure_from_reply(Failure *failure, int http_status, const char *body);
tp_status failure_from_value(Failure *failure, int http_status, const Value *reply);
