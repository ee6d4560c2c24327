/* An HTTP request before it is sent. It borrows all that it points to. */
#pragma once

#include <jansson.h>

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
    REPLY_NAMES,   /* nowhere; it is a list of things with names */
    REPLY_FILE,    /* nowhere; it is not JSON */
} ReplyKind;

/* Whether a message may be sent again when its answer is lost. */
typedef enum Repetition {
    REPEAT_SAFELY,
    REPEAT_NEVER,
    REPEAT_IF_ONNX, /* it runs the model `name`, and a stored graph may update tensors */
} Repetition;

/* What a message does to a tensor that it names. */
typedef enum Mention {
    MENTION_READS,
    MENTION_HOLDS,    /* leaves it on a device, where one replica alone has it */
    MENTION_RELEASES, /* deletes it, or puts it on the disk that replicas share */
} Mention;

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
    Repetition repetition;
    long patience_ms; /* the run's own deadline, past which no attempt starts; 0 for none */
    json_t *mentions; /* a Mention by each tensor's name, never changed; may be NULL */
    const char *job;  /* the id of the job that it is about; may be NULL */
} Message;
