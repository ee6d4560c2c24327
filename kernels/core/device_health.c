#include "kernels/core/device_health.h"

#include "kernels/core/log.h"

Status device_lose(Device *device, const char *cause, const char *doing, Error *error) {
    if (!atomic_exchange(&device->broken, true))
        log_error("%s is lost until the server restarts: %s, while %s", device->name, cause, doing);
    return FAIL(error, STATUS_UNAVAILABLE,
                "%s failed while %s: %s. It is lost until the server restarts; then try again",
                device->name, doing, cause);
}

/* The back end marks the device itself if the error is one that lasts. */
void device_check_health(Device *device) {
    if (pthread_mutex_trylock(&device->transfer_lock) != 0)
        return;
    if (pthread_rwlock_tryrdlock(&device->capture_lock) == 0) {
        Error ignored;
        device_attach(device);
        stream_finish(device->transfer_stream, &ignored);
        device_allow_captures(device);
    }
    pthread_mutex_unlock(&device->transfer_lock);
}
