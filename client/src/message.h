/* An HTTP request before it is sent. It borrows all that it points to. */
#pragma once

#include "client/src/failure.h"

typedef struct Piece {
    const void *data;
    size_t bytes;
} Piece;

/* Where a reply has its tensors. */
typedef enum ReplyKind {
    REPLY_JSON,    /* nowhere */
    REPLY_OUTPUTS, /* in "outputs" */
    REPLY_LISTING, /* in "tensors", without data */
    REPLY_TENSOR,  /* it is one */
    REPLY_JOB,     /* in the "outputs" of its "result", if the job has succeeded */
} ReplyKind;

typedef struct Message {
    const char *method;
    const char *path;  /* like "/v1/tensors/" */
    const char *name;  /* percent-encoded after the path; may be NULL */
    const char *query; /* ends the URL, like "?format=binary"; may be NULL */
    Piece head;        /* JSON, by the binary extension; may be empty */
    size_t piece_count;
    const Piece *pieces; /* the rest of the body */
    ReplyKind reply;
    bool prefers_job;
    tp_step_handler on_step; /* for a reply of events; may be NULL */
    void *context;
} Message;
