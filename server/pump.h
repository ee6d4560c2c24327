/* A thread of ours that turns a libmicrohttpd daemon, for a loop that stays awake between requests.
 *
 * With libmicrohttpd's own thread, the last chance to wait for the next request comes before it
 * clears the connection's memory, which then delays that request by several microseconds. */
#pragma once

#include <microhttpd.h>

#include "server/address.h"

typedef struct Pump Pump;

/* The daemon uses epoll, and has no thread. */
Status pump_start(struct MHD_Daemon *daemon, Pump **started, Error *error);

/* Leaves the daemon to the caller, with every connection that was dealt. NULL is fine. */
void pump_stop(Pump *pump);

/* For any thread. The socket is the daemon's from then on, or is closed. */
void pump_deal(Pump *pump, int socket, const Address *peer);

/* For any thread, after it has resumed a connection. libmicrohttpd 0.9.75 does not signal that
 * to a daemon with no thread, and later versions can swallow their own signal. */
void pump_wake(Pump *pump);
