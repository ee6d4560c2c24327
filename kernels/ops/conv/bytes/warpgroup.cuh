// Hopper's instructions: the copy engine with its barriers, and products by a whole warpgroup.
// Shared memory is named by 32-bit addresses.
#pragma once

#include <cuda.h>
#include <stdint.h>

__device__ inline void barrier_create(uint32_t barrier) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
}

__device__ inline void barriers_publish() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Its phase ends once so many bytes have been copied.
__device__ inline void barrier_expect(uint32_t barrier, uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

__device__ inline void barrier_wait(uint32_t barrier, uint32_t parity) {
    for (uint32_t ended = 0; !ended;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(ended)
                     : "r"(barrier), "r"(parity)
                     : "memory");
}

__device__ inline void map_prefetch(const CUtensorMap *map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

// One tap of successive windows. `first` is the channel, column, row and image where they begin.
__device__ inline void copy_windows(uint32_t target, uint32_t barrier, const CUtensorMap *map,
                                    int4 first, uint16_t beside, uint16_t below) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(target),
        "l"(map), "r"(barrier), "r"(first.x), "r"(first.y), "r"(first.z), "r"(first.w), "h"(beside),
        "h"(below)
        : "memory");
}

// A box of five axes, from these places along the innermost and the outermost.
__device__ inline void copy_box(uint32_t target, uint32_t barrier, const CUtensorMap *map,
                                int inner, int outer) {
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %5, %5, %5, %4}], [%2];" ::"r"(target),
                 "l"(map), "r"(barrier), "r"(inner), "r"(outer), "r"(0)
                 : "memory");
}

// Describes rows of `row_bytes` (32, 64 or 128) that are swizzled over that many bytes.
__device__ inline uint64_t describe_matrix(uint32_t address, uint32_t row_bytes) {
    uint32_t swizzle = row_bytes == 128 ? 1 : (row_bytes == 64 ? 2 : 3);
    uint32_t eight_rows = 8 * row_bytes / 16;
    return uint64_t(swizzle << 30 | eight_rows) << 32 | 1U << 16 | (address & 0x3FFFF) / 16;
}

__device__ inline void products_begin() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void products_end() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until no more than PENDING groups of products are under way.
template <int PENDING> __device__ void products_await() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the sums across this point.
__device__ inline void pin_sums(int (&sums)[32]) {
#pragma unroll
    for (int &sum : sums)
        asm volatile("" : "+r"(sum)::"memory");
}

// clang-format off
#define EIGHT_SUMS(s, i) "+r"(s[i]), "+r"(s[i + 1]), "+r"(s[i + 2]), "+r"(s[i + 3]), \
                         "+r"(s[i + 4]), "+r"(s[i + 5]), "+r"(s[i + 6]), "+r"(s[i + 7])
#define BAND_SUMS(s) EIGHT_SUMS(s, 0), EIGHT_SUMS(s, 8), EIGHT_SUMS(s, 16), EIGHT_SUMS(s, 24)
#define FIRST_BAND                                                           \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define SECOND_BAND                                                                    \
    "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
    "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define MULTIPLY_64(type)                                                                  \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k32.s32." type ".s8 {" FIRST_BAND "}" \
                 ", %32, %33, 1;" : BAND_SUMS(first) : "l"(a), "l"(b))
#define MULTIPLY_128(type)                                                                   \
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k32.s32." type ".s8 {" FIRST_BAND ", " \
                 SECOND_BAND "}, %64, %65, 1;" : BAND_SUMS(first), BAND_SUMS(second)       \
                 : "l"(a), "l"(b))
// clang-format on

// Adds a product of 64 rows by 32 terms, by 64 columns for each band.
template <bool SIGNED, int BANDS>
__device__ void multiply_bands(int (&first)[32], [[maybe_unused]] int (&second)[32], uint64_t a,
                               uint64_t b) {
    if constexpr (BANDS == 1 && SIGNED)
        MULTIPLY_64("s8");
    else if constexpr (BANDS == 1)
        MULTIPLY_64("u8");
    else if constexpr (SIGNED)
        MULTIPLY_128("s8");
    else
        MULTIPLY_128("u8");
}
