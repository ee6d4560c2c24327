/* Staying awake for a client that sends one request straight after another. Waking an event loop
 * takes about as long as serving a small request. Both calls are made on the loop's thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a request that arrived then came soon after this loop's last reply. */
bool eager_follows_closely(int64_t arrived_ns);

/* After a reply: notes the time and, if `expect_more`, polls the socket for a moment. */
void eager_after_reply(int socket, bool expect_more);
