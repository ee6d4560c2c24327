/* An HTTP reply, as the API hands it to the server: text, then raw tensors that are not copied. */
#pragma once

#include "kernels/core/tensor.h"
#include "kernels/core/text.h"

typedef enum Compression { COMPRESSION_NONE, COMPRESSION_GZIP, COMPRESSION_DEFLATE } Compression;

/* Start from {0}. */
typedef struct Reply {
    int http_status;
    const char *content_type; /* static */
    Text text;
    Buffer *allowance; /* pooled pages for a long text, which count against the host's limit */
    int tensor_count;
    Tensor *tensors;      /* from malloc; each holds a reference */
    bool names_text_size; /* send Inference-Header-Content-Length */
    Compression compression;
    Buffer *compressed; /* with a compression, it is sent instead of the text and tensors */
    size_t compressed_bytes;
    char *problem;     /* from malloc: an error's words, for the log. May be NULL */
    char location[48]; /* of the job that a 202 has started */
} Reply;

/* Makes room, once, for a text of about this size, unless the host cannot spare it. */
Status reply_reserve_text(Reply *reply, size_t bytes, Error *error);

/* Appends the tensor's bytes to the body, taking a reference. */
Status reply_add_tensor(Reply *reply, const Tensor *tensor, Error *error);

/* Replaces whatever the reply holds with the interface's form of `error`. */
void reply_error(Reply *reply, const Error *error);

/* Of the whole body. */
size_t reply_bytes(const Reply *reply);

void reply_destroy(Reply *reply);
