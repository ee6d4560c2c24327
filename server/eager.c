#include "server/eager.h"

#include <poll.h>

#include "kernels/core/util.h"

enum { SOON_NS = 150000 };

static _Thread_local int64_t replied_ns;

bool eager_follows_closely(int64_t arrived_ns) {
    return arrived_ns - replied_ns < SOON_NS;
}

void eager_after_reply(int socket, bool expect_more) {
    replied_ns = clock_ns();
    struct pollfd event = {socket, POLLIN};
    while (expect_more && poll(&event, 1, 0) == 0 && clock_ns() - replied_ns < SOON_NS)
        continue;
}
