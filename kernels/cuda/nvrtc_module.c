/* The modules of all devices are in one list, the most recently released first. Its lock is never
 * held while compiling, loading or unloading. Nothing here runs at exit. */
#include "kernels/cuda/nvrtc_module.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/nvrtc_cubin.h"

enum { IDLE_MODULES_PER_DEVICE = 128 };

struct NvrtcModule {
    NvrtcModule *next;
    Device *device;
    CacheKey key;
    int references;
    cudaLibrary_t library;
    cudaKernel_t kernel;
    Text cubin; /* the driver may read it for as long as the library is loaded */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static NvrtcModule *modules;

static void destroy(NvrtcModule *module) {
    if (module->library) {
        device_hold_captures(module->device);
        if (cudaLibraryUnload(module->library) != cudaSuccess)
            cudaGetLastError(); /* or this thread's next launch would report it */
        device_allow_captures(module->device);
    }
    text_destroy(&module->cubin);
    free(module);
}

/* Asking for its attributes makes the driver load the kernel now, and not in a captured launch. */
static Status load(NvrtcModule *module, const char *name, Error *error) {
    Device *device = module->device;
    cudaLibrary_t library;
    TRY(cuda_check(device,
                   cudaLibraryLoadData(&library, module->cubin.data, NULL, NULL, 0, NULL, NULL, 0),
                   "loading a generated kernel (cudaLibraryLoadData)", error));
    module->library = library;
    TRY(cuda_check(device, cudaLibraryGetKernel(&module->kernel, library, name),
                   "finding a generated kernel (cudaLibraryGetKernel)", error));
    struct cudaFuncAttributes attributes;
    return cuda_check(device, cudaFuncGetAttributes(&attributes, module->kernel),
                      "loading a generated kernel (cudaFuncGetAttributes)", error);
}

static Status build(NvrtcModule *module, const char *source, const char *name, Error *error) {
    Device *device = module->device;
    TRY(nvrtc_cubin(device->cache_dir, source, cuda_device(device)->architecture, &module->cubin,
                    error));
    device_hold_captures(device);
    Status status = load(module, name, error);
    device_allow_captures(device);
    return status;
}

/* Retains the listed module with that key. If there is none, lists `fresh`, which may be NULL. */
static NvrtcModule *retain_or_list(const Device *device, CacheKey key, NvrtcModule *fresh) {
    pthread_mutex_lock(&lock);
    NvrtcModule *module = modules;
    while (module && (module->device != device || memcmp(&module->key, &key, sizeof key) != 0))
        module = module->next;
    if (!module && fresh) {
        fresh->next = modules;
        module = modules = fresh;
    }
    if (module)
        module->references++;
    pthread_mutex_unlock(&lock);
    return module;
}

Status nvrtc_module_acquire(Device *device, const char *source, const char *name,
                            NvrtcModule **module, Error *error) {
    CacheKey key = nvrtc_key(source, cuda_device(device)->architecture);
    *module = retain_or_list(device, key, NULL);
    if (*module)
        return STATUS_OK;

    NvrtcModule *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return FAIL_NO_MEMORY(error);
    fresh->device = device;
    fresh->key = key;
    Status status = build(fresh, source, name, error);
    if (status == STATUS_OK)
        *module = retain_or_list(device, key, fresh);
    if (*module != fresh) /* it failed, or another thread was quicker */
        destroy(fresh);
    return status;
}

/* Unloads a device's idle modules after the first `keep`. */
static void trim(const Device *device, int keep) {
    NvrtcModule *surplus = NULL;
    pthread_mutex_lock(&lock);
    for (NvrtcModule **link = &modules; *link;) {
        NvrtcModule *module = *link;
        if (module->device == device && module->references == 0 && keep-- <= 0) {
            *link = module->next;
            module->next = surplus;
            surplus = module;
        } else {
            link = &module->next;
        }
    }
    pthread_mutex_unlock(&lock);
    while (surplus) {
        NvrtcModule *next = surplus->next;
        destroy(surplus);
        surplus = next;
    }
}

void nvrtc_module_release(NvrtcModule *module) {
    if (!module)
        return;
    const Device *device = module->device;
    pthread_mutex_lock(&lock);
    bool idle = --module->references == 0;
    if (idle) {
        NvrtcModule **link = &modules;
        while (*link != module)
            link = &(*link)->next;
        *link = module->next;
        module->next = modules;
        modules = module;
    }
    pthread_mutex_unlock(&lock);
    if (idle)
        trim(device, IDLE_MODULES_PER_DEVICE);
}

const void *nvrtc_module_kernel(const NvrtcModule *module) {
    return module->kernel;
}

void nvrtc_module_forget_device(Device *device) {
    trim(device, 0);
}
