// The instructions that feed and drive integer tensor cores. Turing lacks the asynchronous copy and
// the larger product, and makes do with plain loads and four small ones.
#pragma once

#include "kernels/cuda/vectors.cuh"

__device__ inline uint32_t shared_address(const void *pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline void copy_vector(char *shared, const char *global) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
                 "l"(global)
                 : "memory");
#else
    *reinterpret_cast<uint4 *>(shared) = *reinterpret_cast<const uint4 *>(global);
#endif
}

__device__ inline void fill_vector(char *shared, int byte) {
    uint32_t word = 0x01010101U * uint8_t(byte);
    *reinterpret_cast<uint4 *>(shared) = make_uint4(word, word, word, word);
}

__device__ inline void close_copy_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int PENDING> __device__ void await_copy_groups() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

// Four matrices of 8 rows by 16 bytes. Each lane names one row, and gets four bytes of each matrix.
__device__ inline void load_matrices(uint32_t (&words)[4], const char *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
}

#define MULTIPLY_16_8_32(type)                                                     \
    asm("mma.sync.aligned.m16n8k32.row.col.s32." type ".s8.s32 {%0, %1, %2, %3}, " \
        "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                            \
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])               \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

#define MULTIPLY_8_8_16(type)                                                                  \
    asm("mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
        : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])                                     \
        : "r"(a[i]), "r"(b[i / 2]))

// sums += a b, for 16 rows by 32 terms by 8 columns. `sums` is four words, and `b` two.
template <bool SIGNED>
__device__ void multiply(int *sums, const uint32_t (&a)[4], const uint32_t *b) {
#if __CUDA_ARCH__ >= 800
    if constexpr (SIGNED)
        MULTIPLY_16_8_32("s8");
    else
        MULTIPLY_16_8_32("u8");
#else
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if constexpr (SIGNED)
            MULTIPLY_8_8_16("s8");
        else
            MULTIPLY_8_8_16("u8");
    }
#endif
}
