/* NVIDIA's driver, asked directly. The command is built without CUDA, so the few numbers that it
 * needs from cuda.h are repeated here. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/doctor/doctor.h"
#include "client/cli/process.h"

enum {
    STUB_LIBRARY = 34,
    NO_DEVICE = 100,
    SYSTEM_NOT_READY = 802,
    DRIVER_MISMATCH = 803,
    COMPAT_NOT_SUPPORTED = 804
};
enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
enum { OLDEST_GPU = 75 }; /* the oldest generation that the server has code for */

typedef struct Driver {
    int (*init)(unsigned flags);
    int (*version)(int *version);
    int (*device_count)(int *count);
    int (*device)(int *device, int index);
    int (*name)(char *name, int size, int device);
    int (*attribute)(int *value, int attribute, int device);
    const char *path;
} Driver;

static bool load(Driver *driver) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    if (!library)
        return false;
    *driver = (Driver){dlsym(library, "cuInit"),           dlsym(library, "cuDriverGetVersion"),
                       dlsym(library, "cuDeviceGetCount"), dlsym(library, "cuDeviceGet"),
                       dlsym(library, "cuDeviceGetName"),  dlsym(library, "cuDeviceGetAttribute")};
    Dl_info about;
    driver->path = dladdr((void *)driver->init, &about) ? about.dli_fname : "libcuda.so.1";
    return driver->init && driver->version && driver->device_count && driver->device &&
           driver->name && driver->attribute;
}

static const char *driver_for(int cuda) {
    return cuda == 13   ? "driver 580 or later"
           : cuda == 12 ? "driver 525 or later"
                        : printed("a driver for CUDA %d", cuda);
}

static void explain_start(const Driver *driver, int code, Verdict bad) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (code == STUB_LIBRARY)
        finding(bad, "driver", "Take the toolkit's stubs folder out of LD_LIBRARY_PATH.",
                "%s is the toolkit's stub, which is only for linking, not a driver", driver->path);
    else if (code == DRIVER_MISMATCH)
        finding(bad, "driver",
                "After an upgrade, restart the machine. In a container, remove the image's own "
                "libcuda.",
                "%s and the kernel's module are of different driver releases", driver->path);
    else if (code == COMPAT_NOT_SUPPORTED)
        finding(
            bad, "driver", "Take the compat folder off the library path, and upgrade the driver.",
            "%s is a forward-compatibility library, which this GPU does not support", driver->path);
    else if (code == SYSTEM_NOT_READY)
        finding(bad, "driver",
                "On a machine with NVSwitch, start nvidia-fabricmanager, of the driver's release.",
                "the driver says that the system is not ready");
    else if (code == NO_DEVICE && visible)
        finding(bad, "gpu", "Unset it, or list GPUs that nvidia-smi shows.",
                "the driver shows no GPU, and CUDA_VISIBLE_DEVICES is \"%s\"", visible);
    else if (code == NO_DEVICE)
        finding(bad, "gpu",
                "Check nvidia-smi and the permissions of /dev/nvidia*. A container needs --gpus.",
                "the driver shows no GPU");
    else
        finding(bad, "driver",
                "Check nvidia-smi and dmesg. Reloading nvidia_uvm or restarting the machine often "
                "mends it.",
                "the driver did not start: error %d", code);
}

static void check_gpu(const Driver *driver, int index, Verdict bad) {
    char name[256] = "";
    int device = 0, major = 0, minor = 0;
    if (driver->device(&device, index) || driver->name(name, sizeof name - 1, device) ||
        driver->attribute(&major, CAPABILITY_MAJOR, device) ||
        driver->attribute(&minor, CAPABILITY_MINOR, device))
        finding(bad, "gpu", "Check nvidia-smi and dmesg.", "cuda:%d does not answer", index);
    else if (10 * major + minor < OLDEST_GPU)
        finding(bad, "gpu",
                "Leave it out of --devices. The server needs a Turing GPU (7.5) or a later one.",
                "cuda:%d, %s, is too old: its compute capability is %d.%d", index, name, major,
                minor);
    else
        finding(VERDICT_OK, "gpu", NULL, "cuda:%d is %s, of compute capability %d.%d", index, name,
                major, minor);
}

int doctor_driver(int needed) {
    Driver driver;
    if (!load(&driver)) {
        if (needed)
            finding(VERDICT_NOTE, "driver",
                    printed("For a GPU, install NVIDIA's %s. A container needs --gpus.",
                            driver_for(needed)),
                    "there is no NVIDIA driver, so the server would run on the CPU");
        return 0;
    }
    Verdict bad = needed ? VERDICT_PROBLEM : VERDICT_NOTE;
    int version = 0, count = 0, code = driver.init(0);
    if (code != STUB_LIBRARY && driver.version(&version) == 0) {
        int major = version / 1000, minor = version % 1000 / 10;
        if (major < needed)
            finding(bad, "driver", printed("Install %s.", driver_for(needed)),
                    "the driver is too old: it supports CUDA %d.%d, and the server needs %d", major,
                    minor, needed);
        else
            finding(VERDICT_OK, "driver", NULL, "the driver supports CUDA %d.%d", major, minor);
    }
    if (code == 0)
        code = driver.device_count(&count);
    if (code != 0 || count == 0)
        explain_start(&driver, code ? code : NO_DEVICE, bad);
    for (int i = 0; code == 0 && i < count; i++)
        check_gpu(&driver, i, bad);
    return version;
}
