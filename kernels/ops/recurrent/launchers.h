/* The GPU kernels of recurrent layers. Each call only enqueues on `stream`. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/ops/recurrent/recurrence_layout.h"

/* What `standard` keeps between its launches. */
typedef struct TickMemory {
    void *h, *c;    /* [D, B, H], wide */
    void *operands; /* [D, B, the next phase's width], in the weights' type */
    void *sums;     /* [D, B, the last phase's width], wide */
} TickMemory;

/* One tick of every unit. */
cudaError_t recurrence_tick_launch(const Recurrence *r, const RecurrenceData *data,
                                   TickMemory memory, int64_t tick, cudaStream_t stream);

/* What a block of `persistent` keeps in shared memory: the state, operands and sums. */
RECURRENCE_INLINE int64_t recurrence_shared_numbers(const Recurrence *r) {
    return (2 + 2 * r->gates) * r->hidden;
}

/* All ticks and products. The workspace has room for all weights in the wide type. */
cudaError_t recurrence_persistent_launch(const Recurrence *r, const RecurrenceData *data,
                                         Precision compute, void *workspace, cudaStream_t stream);

enum { MOST_PIECES = 16, PIECE_ALIGNMENT = 16 };

/* Addresses and sizes are multiples of PIECE_ALIGNMENT. A NULL source gives zeros. */
typedef struct Piece {
    void *target;
    const void *source;
    size_t bytes;
} Piece;

typedef struct Pieces {
    int count;
    Piece list[MOST_PIECES];
} Pieces;

/* Copies them all in one launch. */
cudaError_t pieces_copy_launch(const Pieces *pieces, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
