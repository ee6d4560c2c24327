/* What the plain and the simulated CPU back end share. */
#pragma once

#include "kernels/core/device.h"

Status processor_open(const Backend *backend, const char *name, const DeviceSettings *settings,
                      Device **device, Error *error);
void processor_close(Device *device);
int processor_versions(const Device *device, Version versions[DEVICE_MAX_VERSIONS]);

/* free() releases it. */
void *processor_allocate(Device *device, MemoryKind kind, size_t bytes);

void processor_turn(Turn *turn);
