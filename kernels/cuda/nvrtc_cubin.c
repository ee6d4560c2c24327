/* The calls to NVRTC. */
#include "kernels/cuda/nvrtc_cubin.h"

#include <malloc.h>
#include <nvrtc.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "kernels/core/util.h"

#define DISK_LIMIT (256 * MIB)

/* Contracting a product and a sum would skip a rounding, so that fusion would change results.
 * The least level of fast compiling leaves kernels that are bound by memory as fast as they were.
 * NVRTC's own cache would only repeat ours, in the user's home.
 * Warning 177 is for unused declarations and 550 for unused values, which generated code has. */
static const char *const options[] = {
    "--std=c++17",
    "--fmad=false",
    "--minimal",
    "--Ofast-compile=min",
    "--no-cache",
    "--device-as-default-execution-space",
    "--diag-suppress=177,550",
};

CacheKey nvrtc_key(const char *source, int architecture) {
    int setting[3] = {architecture};
    nvrtcVersion(&setting[1], &setting[2]);
    XXH64_hash_t seed = XXH3_64bits(setting, sizeof setting);
    for (int i = 0; i < COUNT_OF(options); i++)
        seed = XXH3_64bits_withSeed(options[i], strlen(options[i]), seed);
    return disk_cache_key(source, strlen(source), seed);
}

static Status check(nvrtcResult result, const char *call, Error *error) {
    if (result == NVRTC_SUCCESS)
        return STATUS_OK;
    if (result == NVRTC_ERROR_OUT_OF_MEMORY)
        return FAIL_NO_MEMORY(error);
    return FAIL(error, STATUS_INTERNAL, "%s failed: %s", call, nvrtcGetErrorString(result));
}

static Status explain(nvrtcProgram program, nvrtcResult result, int architecture, Error *error) {
    Text log = {0};
    size_t size = 0;
    char *room =
        nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS ? text_reserve(&log, size) : NULL;
    bool has_log = room && nvrtcGetProgramLog(program, room) == NVRTC_SUCCESS;
    error_format(error, STATUS_INTERNAL, "NVRTC cannot compile a kernel for sm_%d (%s): %s",
                 architecture, nvrtcGetErrorString(result), has_log ? room : "it left no log");
    text_destroy(&log);
    return STATUS_INTERNAL;
}

static Status compile(nvrtcProgram program, int architecture, Text *cubin, Error *error) {
    char target[40];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    const char *all[COUNT_OF(options) + 1] = {target};
    memcpy(&all[1], options, sizeof options);
    nvrtcResult result = nvrtcCompileProgram(program, COUNT_OF(all), all);
    if (result != NVRTC_SUCCESS)
        return explain(program, result, architecture, error);

    size_t size = 0;
    TRY(check(nvrtcGetCUBINSize(program, &size), "nvrtcGetCUBINSize", error));
    char *room = text_reserve(cubin, size);
    if (!room)
        return FAIL_NO_MEMORY(error);
    cubin->length = size;
    return check(nvrtcGetCUBIN(program, room), "nvrtcGetCUBIN", error);
}

Status nvrtc_compile(const char *source, int architecture, Text *cubin, Error *error) {
    nvrtcProgram program;
    TRY(check(nvrtcCreateProgram(&program, source, "generated.cu", 0, NULL, NULL),
              "nvrtcCreateProgram", error));
    Status status = compile(program, architecture, cubin, error);
    nvrtcDestroyProgram(&program);
    malloc_trim(0); /* or each thread that has compiled keeps several MiB that it has freed */
    return status;
}

void nvrtc_warm_up(int architecture) {
    Text cubin = {0};
    Error ignored; /* the first real kernel will fail alike, and say why */
    nvrtc_compile("__global__ void warm(float *x) { *x = exp(*x); }", architecture, &cubin,
                  &ignored);
    text_destroy(&cubin);
}

Status nvrtc_cubin(const char *cache_dir, const char *source, int architecture, Text *cubin,
                   Error *error) {
    CacheKey key = nvrtc_key(source, architecture);
    if (cache_dir && disk_cache_read(cache_dir, NVRTC_SHELF, key, cubin))
        return STATUS_OK;
    TRY(nvrtc_compile(source, architecture, cubin, error));
    if (cache_dir)
        disk_cache_write(cache_dir, NVRTC_SHELF, key, cubin, DISK_LIMIT);
    return STATUS_OK;
}
