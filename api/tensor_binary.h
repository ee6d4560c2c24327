/* The binary extension's form of a body, JSON and then raw bytes, for a single tensor. */
#pragma once

#include "api/reply.h"

#define HEADER_JSON_LENGTH "Inference-Header-Content-Length"

/* How much of a body is JSON, given the value of HEADER_JSON_LENGTH, or NULL when it has none. */
Status tensor_binary_measure_json(const char *header_length, size_t body_bytes, size_t *json_bytes,
                                  Error *error);

/* The tensor borrows the body. */
Status tensor_binary_read(const char *body, size_t bytes, const char *header_length, Tensor *tensor,
                          Error *error);

Status tensor_binary_write(Reply *reply, const char *name, const Tensor *tensor, Error *error);
