/* The listening socket, and a thread that accepts its connections. */
#pragma once

#include "server/address.h"

typedef struct Listener Listener;

/* Takes over a connected, non-blocking socket. */
typedef void (*ListenerHandler)(void *context, int connection, const Address *peer);

/* Replaces port 0 in `address` with the one that the system chose. */
Status listener_create(Address *address, ListenerHandler handler, void *context, Listener **created,
                       Error *error);

/* Hands over the connections that are waiting, and refuses later ones. NULL is fine. */
void listener_destroy(Listener *listener);
