/* Each notification is one datagram, as sd_notify(3) describes. */
#include "server/supervisor.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "kernels/core/log.h"
#include "kernels/core/util.h"

/* Returns 0 or an errno. A name that starts with @ is in the abstract namespace. */
static int send_to(const char *name, const char *state) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);
    if ((name[0] != '/' && name[0] != '@') || length >= sizeof address.sun_path)
        return EINVAL;
    memcpy(address.sun_path, name, length);
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0)
        return errno;
    setsockopt(sender, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){1}, sizeof(struct timeval));
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    ssize_t sent = sendto(sender, state, strlen(state), 0, (struct sockaddr *)&address, size);
    int code = sent < 0 ? errno : 0;
    close(sender);
    return code;
}

void supervisor_tell(const char *state) {
    const char *name = getenv("NOTIFY_SOCKET");
    int code = name && name[0] ? send_to(name, state) : 0;
    if (code != 0)
        log_warning("cannot send %s to NOTIFY_SOCKET: %s", state, strerror(code));
}

void supervisor_tell_reloading(void) {
    char state[64];
    snprintf(state, sizeof state, "RELOADING=1\nMONOTONIC_USEC=%lld", (long long)clock_ns() / 1000);
    supervisor_tell(state);
}

void supervisor_show_life(void) {
    if (getenv("WATCHDOG_USEC"))
        supervisor_tell("WATCHDOG=1");
}
