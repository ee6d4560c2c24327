/* The two internal ops of flash attention. The backward one computes the weights again, for which
 * the forward one keeps each row's log-sum-exp, so neither holds the matrix of scores. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/attention/flash_layout.h"

extern const Op flash_op, flash_backward_op;

/* The outputs of flash_backward_op, in the order of the inputs that they are gradients of. */
enum { FLASH_Q, FLASH_K, FLASH_V, FLASH_BIAS, FLASH_OPERANDS };

/* The forward op's further inputs when its operands, and so Y, are FP8. The constants are for
 * cuDNN, which reads them from the device, each at an aligned address. */
enum { FLASH_FACTOR = FLASH_OPERANDS, FLASH_CONSTANTS };
enum { FLASH_ONE = 0, FLASH_GAIN = 8, FLASH_INVERSE_GAIN = 16, FLASH_CONSTANT_COUNT };

/* The forward op's `expand`, which quantises the operands of a node marked `in_fp8`. */
bool flash_expand_fp8(Builder *builder, const Node *node, const Value **results);

/* cuDNN's fused engines take heads of a multiple of so many bytes, and on Hopper up to this size.
 */
enum { FLASH_HEAD_BYTES = 16, FLASH_FUSED_MAX_HEAD_SIZE = 256 };

/* Both take a node of either op. */
Flash flash_layout(const Node *node);
FlashTensors flash_tensors(const Node *node, const Launch *launch);

/* What the CPU's kernels need, besides room for the gradient of a bias. */
size_t flash_cpu_workspace(int64_t keys, int64_t head_size, int64_t value_size);

/* For `prepare`: notes that the kernel multiplies in `compute`, unless `strict` refuses that. */
Status flash_note_precision(const Problem *problem, Precision compute, Kernel *kernel,
                            Error *error);

/* Registers a candidate of one of the two ops; the arguments after `name` are its other fields. */
#define FLASH_CANDIDATE(name, ...)                                     \
    static const Candidate name = {.algorithm = "flash", __VA_ARGS__}; \
    CANDIDATE_REGISTER(name)
