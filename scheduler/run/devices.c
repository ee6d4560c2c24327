#include "scheduler/run/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/log.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cuda/backend.h"

#ifndef TENSORPOST_CUDA
Status cuda_count_devices(int *count, Error *error) {
    *count = 0;
    return FAIL(
        error, STATUS_UNAVAILABLE,
        "this build has no GPU back end; install the CUDA Toolkit and cuDNN, and build again");
}

Status cuda_open(int ordinal, const DeviceSettings *settings, Device **device, Error *error) {
    (void)settings, (void)device;
    return cuda_count_devices(&ordinal, error);
}
#endif

static bool read_ordinal(const char *name, int *ordinal) {
    const char *digits = strncmp(name, "cuda:", strlen("cuda:")) == 0 ? name + strlen("cuda:") : "";
    size_t length = strlen(digits);
    if (length == 0 || length > 3 || strspn(digits, "0123456789") != length)
        return false;
    *ordinal = (int)strtol(digits, NULL, 10);
    return true;
}

static Status open_named(const char *name, const DeviceSettings *settings, Device **device,
                         Error *error) {
    int ordinal;
    if (strcmp(name, "cpu") == 0)
        return cpu_open(settings, device, error);
    if (strcmp(name, "cpu-sim") == 0)
        return cpu_open_simulated(settings, device, error);
    if (!read_ordinal(name, &ordinal))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "\"%s\" is not a device; write auto, cpu, or a list like cuda:0,cuda:1", name);
    Status status = cuda_open(ordinal, settings, device, error);
    if (status != STATUS_OK)
        error_prefix(error, "cannot use %s: ", name);
    return status;
}

static Status add(const char *name, const DeviceSettings *settings, DeviceList *list,
                  Error *error) {
    if (list->count == DEVICES_MAX)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "one server drives at most %d devices",
                    DEVICES_MAX);
    TRY(open_named(name, settings, &list->devices[list->count], error));
    list->count++;
    return STATUS_OK;
}

static Status add_available(const DeviceSettings *settings, DeviceList *list, Error *error) {
    int count;
    if (cuda_count_devices(&count, error) != STATUS_OK)
        log_warning("no GPU: %s", error->message);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        char name[32];
        snprintf(name, sizeof name, "cuda:%d", ordinal);
        if (add(name, settings, list, error) != STATUS_OK)
            log_warning("%s", error->message);
    }
    if (list->count > 0)
        return STATUS_OK;
    log_warning("running on the CPU instead");
    return add("cpu", settings, list, error);
}

static Status add_listed(const char *names, const DeviceSettings *settings, DeviceList *list,
                         Error *error) {
    for (const char *at = names;; at++) {
        at += strspn(at, " ");
        size_t length = strcspn(at, ",");
        char name[32];
        snprintf(name, sizeof name, "%.*s", (int)length, at);
        TRY(add(name, settings, list, error));
        at += length;
        if (*at == '\0')
            return STATUS_OK;
    }
}

Status devices_open(const char *names, const DeviceSettings *settings, DeviceList *list,
                    Error *error) {
    *list = (DeviceList){0};
    Status status = strcmp(names, "auto") == 0 ? add_available(settings, list, error)
                                               : add_listed(names, settings, list, error);
    if (status != STATUS_OK)
        devices_close(list);
    return status;
}

void devices_close(DeviceList *list) {
    while (list->count > 0)
        device_close(list->devices[--list->count]);
}
