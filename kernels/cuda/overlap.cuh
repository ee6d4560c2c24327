// Programmatic dependent launch: from Hopper on, a kernel may start while those before it still
// run, and fetch its weights meanwhile. In a chain of short kernels that hides the launch and the
// latency of memory. Until overlap_wait returns, a kernel writes nothing, and trusts only memory
// that the run does not write: see value_is_settled.
#pragma once

#include "kernels/cuda/common.cuh"

// Lets the next kernel start, if that was launched to overlap.
__device__ inline void overlap_allow() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Waits until the kernels before this one have finished, and their results can be read.
__device__ inline void overlap_wait() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Only a hint, so it may come before the wait whoever writes the address.
__device__ inline void overlap_prefetch([[maybe_unused]] const void *address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

struct OverlapLaunch {
    dim3 blocks, threads;
    size_t shared_bytes;
    cudaStream_t stream;
    bool overlaps;
};

// Code compiled for an older GPU has no wait in it, whatever it runs on.
template <typename... Parameters, typename... Arguments>
cudaError_t overlap_launch(void (*kernel)(Parameters...), OverlapLaunch launch,
                           Arguments... arguments) {
#ifdef __CUDACC__
    cudaFuncAttributes compiled;
    cudaError_t result = cudaFuncGetAttributes(&compiled, kernel);
    if (result != cudaSuccess)
        return result;
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    auto [blocks, threads, shared_bytes, stream, overlaps] = launch;
    unsigned attribute_count = overlaps && compiled.ptxVersion >= 90 ? 1 : 0;
    cudaLaunchConfig_t config = {blocks, threads, shared_bytes, stream, &early, attribute_count};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
#else
    kernel<<<launch.blocks, launch.threads, launch.shared_bytes, launch.stream>>>(arguments...);
    return cudaGetLastError();
#endif
}
