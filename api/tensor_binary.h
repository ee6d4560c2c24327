/* One tensor in the binary extension's form: a JSON head, then its raw bytes. */
#pragma once

#include "api/reply.h"

/* `header_length` is the value of Inference-Header-Content-Length. The tensor borrows the body. */
Status tensor_binary_read(const char *body, size_t bytes, const char *header_length, Tensor *tensor,
                          Error *error);

Status tensor_binary_write(Reply *reply, const char *name, const Tensor *tensor, Error *error);
