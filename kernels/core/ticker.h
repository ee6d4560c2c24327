/* A thread that calls a function over and over, with a rest between the calls. */
#pragma once

#include <stdint.h>

#include "kernels/core/error.h"

typedef struct Ticker Ticker;

Status ticker_start(int64_t rest_ns, void (*tick)(void *context), void *context, Ticker **ticker,
                    Error *error);

/* Waits for a call in progress, and frees the ticker. NULL is fine. */
void ticker_stop(Ticker *ticker);
