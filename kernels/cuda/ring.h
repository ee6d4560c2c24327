/* A ring: NCCL's communicators for some distinct GPUs. The library is loaded at first use, so a
 * host with one GPU need not have it. Needs no CUDA header. One thread at a time may use any ring.
 */
#pragma once

#include "kernels/core/summand.h"

#if defined(TENSORPOST_CUDA) && __has_include(<nccl.h>)
#define RING_IS_BUILT 1
#else
#define RING_IS_BUILT 0 /* then ring_open says so */
#endif

typedef struct Ring Ring;

Status ring_open(Device *const *devices, int count, Ring **ring, Error *error);

/* All-reduces each summand in place, and waits. After a failure the ring can only be closed. */
Status ring_sum(Ring *ring, const Summand *summands, int count, Error *error);

/* Nothing of it runs afterwards, even of a sum that failed. NULL is fine. */
void ring_close(Ring *ring);
