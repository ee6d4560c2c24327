/* The CUDA back end: finding and opening GPUs, and their memory. Streams are in stream.c. */
#include "kernels/cuda/backend.h"

#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/core/device_health.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/nvrtc_cubin.h"
#include "kernels/cuda/nvrtc_module.h"
#include "kernels/cuda/stream.h"

enum { OLDEST_ARCHITECTURE = 75 };

/* After these the context is lost, and every later call returns the same error. */
static bool is_sticky(cudaError_t result) {
    static const cudaError_t sticky[] = {
        cudaErrorIllegalAddress,     cudaErrorLaunchFailure,       cudaErrorLaunchTimeout,
        cudaErrorIllegalInstruction, cudaErrorMisalignedAddress,   cudaErrorInvalidAddressSpace,
        cudaErrorInvalidPc,          cudaErrorHardwareStackError,  cudaErrorAssert,
        cudaErrorECCUncorrectable,   cudaErrorNvlinkUncorrectable, cudaErrorUnknown,
        cudaErrorContained,          cudaErrorTensorMemoryLeak,    cudaErrorMpsClientTerminated,
    };
    for (size_t i = 0; i < sizeof sticky / sizeof sticky[0]; i++)
        if (result == sticky[i])
            return true;
    return false;
}

Status cuda_check(Device *device, cudaError_t result, const char *doing, Error *error) {
    if (result == cudaSuccess)
        return STATUS_OK;
    cudaGetLastError(); /* or this thread's next launch would report it again */
    const char *cause = cudaGetErrorString(result);
    if (result == cudaErrorMemoryAllocation)
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "%s ran out of memory while %s; delete stored tensors, stop other programs "
                    "that use it, or leave its libraries more room with a lower --memory-limit",
                    device->name, doing);
    if (result == cudaErrorNoKernelImageForDevice)
        return FAIL(error, STATUS_UNAVAILABLE,
                    "this build has no code for %s; build it with CUDA_ARCHS=%d", device->model,
                    cuda_device(device)->architecture);
    if (!is_sticky(result))
        return FAIL(error, STATUS_INTERNAL, "CUDA failed while %s: %s", doing, cause);
    return device_lose(device, cause, doing, error);
}

Status cuda_explain_no_device(int result, int driver_version, Error *error) {
    int needed = CUDART_VERSION / 1000;
    if (driver_version == 0 || result == cudaErrorStubLibrary)
        return FAIL(error, STATUS_UNAVAILABLE,
                    "no NVIDIA driver is loaded; install one that supports CUDA %d (580 or later "
                    "for CUDA 13), or start the container with --gpus all",
                    needed);
    if (result == cudaErrorInsufficientDriver)
        return FAIL(error, STATUS_UNAVAILABLE,
                    "the NVIDIA driver is too old: it supports CUDA %d.%d, and this build needs "
                    "CUDA %d; upgrade it (580 or later for CUDA 13)",
                    driver_version / 1000, driver_version % 1000 / 10, needed);
    if (result == cudaErrorNoDevice || result == cudaSuccess)
        return FAIL(error, STATUS_UNAVAILABLE,
                    "the driver shows no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    return FAIL(error, STATUS_UNAVAILABLE,
                "CUDA did not start: %s; check nvidia-smi, and restart the machine if the driver "
                "was just upgraded",
                cudaGetErrorString((cudaError_t)result));
}

Status cuda_count_devices(int *count, Error *error) {
    *count = 0;
    cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaSuccess && *count > 0)
        return STATUS_OK;
    int driver_version = 0;
    cudaDriverGetVersion(&driver_version);
    return cuda_explain_no_device((int)result, driver_version, error);
}

static void attach(const Device *device) {
    cudaSetDevice(((const CudaDevice *)device)->ordinal);
}

static void close_device(Device *base) {
    CudaDevice *device = cuda_device(base);
    nvrtc_module_forget_device(base);
    if (device->cublas)
        cublasLtDestroy(device->cublas);
    if (device->cudnn)
        cudnnDestroy(device->cudnn);
    pthread_mutex_destroy(&device->cudnn_lock);
    free(device);
}

static Version version_of(const char *name, size_t major, size_t minor) {
    Version version = {.name = name};
    snprintf(version.text, sizeof version.text, "%u.%u", (unsigned)major, (unsigned)minor);
    return version;
}

static Version release_of(const char *name, size_t number) {
    Version version = {.name = name};
    snprintf(version.text, sizeof version.text, "%zu.%zu.%zu", number / 10000, number / 100 % 100,
             number % 100);
    return version;
}

static int versions(const Device *device, Version list[DEVICE_MAX_VERSIONS]) {
    (void)device;
    int driver = 0;
    int runtime = 0;
    int nvrtc_major = 0;
    int nvrtc_minor = 0;
    cudaDriverGetVersion(&driver);
    cudaRuntimeGetVersion(&runtime);
    nvrtcVersion(&nvrtc_major, &nvrtc_minor);
    int count = 0;
    list[count++] = version_of("driver", driver / 1000, driver % 1000 / 10);
    list[count++] = version_of("cuda", runtime / 1000, runtime % 1000 / 10);
    list[count++] = release_of("cudnn", cudnnGetVersion());
    list[count++] = release_of("cublaslt", cublasLtGetVersion());
    list[count++] = version_of("nvrtc", nvrtc_major, nvrtc_minor);
    return count;
}

static void *allocate(Device *device, MemoryKind kind, size_t bytes) {
    void *data = NULL;
    cudaError_t result = kind == MEMORY_PINNED ? cudaHostAlloc(&data, bytes, cudaHostAllocMapped)
                                               : cudaMalloc(&data, bytes);
    Error ignored;
    return cuda_check(device, result, "allocating", &ignored) == STATUS_OK ? data : NULL;
}

static void release(Device *device, MemoryKind kind, void *data, size_t bytes) {
    (void)bytes;
    Error ignored;
    cuda_check(device, kind == MEMORY_PINNED ? cudaFreeHost(data) : cudaFree(data), "freeing",
               &ignored);
}

static const Backend backend = {
    .close = close_device,
    .versions = versions,
    .attach = attach,
    .allocate = allocate,
    .release = release,
    .stream_create = cuda_stream_create,
    .stream_destroy = cuda_stream_destroy,
    .copy = cuda_stream_copy,
    .launch = cuda_stream_launch,
    .turn = cuda_stream_turn,
    .mark = cuda_stream_mark,
    .wait = cuda_stream_wait,
    .elapsed_ns = cuda_stream_elapsed_ns,
    .capture_begin = cuda_capture_begin,
    .capture_end = cuda_capture_end,
    .carry = cuda_stream_carry,
    .await_stamp = cuda_stream_await_stamp,
    .replay = cuda_replay,
    .replay_destroy = cuda_replay_destroy,
};

static Status read_properties(CudaDevice *device, Error *error) {
    Device *base = &device->base;
    struct cudaDeviceProp properties;
    TRY(cuda_check(base, cudaGetDeviceProperties(&properties, device->ordinal),
                   "reading the GPU's properties", error));
    snprintf(base->model, sizeof base->model, "%s", properties.name);
    base->memory_total = properties.totalGlobalMem;
    device->architecture = properties.major * 10 + properties.minor;
    base->lacks_fp8 = device->architecture < 89;
    device->multiprocessors = properties.multiProcessorCount;
    device->shared_memory_limit = properties.sharedMemPerBlockOptin;
    if (device->architecture < OLDEST_ARCHITECTURE)
        return FAIL(error, STATUS_UNAVAILABLE,
                    "%s has compute capability %d.%d; use a GPU of 7.5 or later, or --devices cpu",
                    base->model, properties.major, properties.minor);
    return STATUS_OK;
}

static Status open_libraries(CudaDevice *device, Error *error) {
    TRY(cuda_check(&device->base, cudaSetDevice(device->ordinal), "starting the GPU", error));
    cublasStatus_t cublas = cublasLtCreate(&device->cublas);
    if (cublas != CUBLAS_STATUS_SUCCESS)
        return FAIL(error, STATUS_UNAVAILABLE, "cuBLASLt did not start: %s",
                    cublasLtGetStatusString(cublas));
    return cuda_start_cudnn(&device->cudnn, error);
}

static void *warm_compiler(void *device) {
    nvrtc_warm_up(((const CudaDevice *)device)->architecture);
    return NULL;
}

/* Starting the GPU takes longer than warming the compiler, which is therefore free. */
static Status open_while_warming(CudaDevice *device, Error *error) {
    pthread_t warmer;
    bool warms = pthread_create(&warmer, NULL, warm_compiler, device) == 0;
    Status status = open_libraries(device, error);
    if (warms)
        pthread_join(warmer, NULL);
    return status;
}

Status cuda_open(int ordinal, const DeviceSettings *settings, Device **device, Error *error) {
    int count;
    TRY(cuda_count_devices(&count, error));
    if (ordinal >= count)
        return FAIL(error, STATUS_UNAVAILABLE,
                    "there is no cuda:%d; this machine's GPUs are cuda:0 to cuda:%d", ordinal,
                    count - 1);
    CudaDevice *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_NO_MEMORY(error);
    opened->base.backend = &backend;
    opened->base.kind = DEVICE_CUDA;
    opened->ordinal = ordinal;
    snprintf(opened->base.name, sizeof opened->base.name, "cuda:%d", ordinal);
    pthread_mutex_init(&opened->cudnn_lock, NULL);
    Status status = read_properties(opened, error);
    if (status == STATUS_OK)
        status = open_while_warming(opened, error);
    if (status != STATUS_OK) {
        close_device(&opened->base);
        return status;
    }
    TRY(device_start(&opened->base, settings, error));
    *device = &opened->base;
    return STATUS_OK;
}
