/* The CUDA back end's streams and graphs: the Backend functions of the same names. */
#pragma once

#include "kernels/cuda/context.h"

Status cuda_start_cudnn(cudnnHandle_t *handle, Error *error);

Status cuda_stream_create(Device *device, StreamPriority priority, Stream **stream, Error *error);
void cuda_stream_destroy(Stream *base);
Status cuda_stream_copy(Stream *stream, void *target, const void *source, size_t bytes,
                        Error *error);
Status cuda_stream_launch(const Kernel *kernel, const Launch *launch, Error *error);
Status cuda_stream_turn(Stream *stream, Turn *turn, int64_t piece_count, Error *error);
Status cuda_stream_mark(Stream *base, int mark, Error *error);
Status cuda_stream_wait(Stream *stream, int mark, Error *error);
int64_t cuda_stream_elapsed_ns(Stream *stream, int from_mark, int to_mark);
Status cuda_stream_carry(Stream *base, void *target, const void *source, size_t bytes,
                         int64_t *stamp, Error *error);
Status cuda_stream_await_stamp(Stream *stream, const int64_t *stamp, Error *error);

Status cuda_capture_begin(Stream *stream, Error *error);
Status cuda_capture_end(Stream *stream, Replay **replay, bool *updated, Error *error);
Status cuda_replay(Stream *stream, Replay *replay, Error *error);
void cuda_replay_destroy(Replay *replay);
