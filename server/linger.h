/* Closing a connection whose client is still sending. Closing at once would reset it, and a client
 * that reads only after it has sent everything would see a broken pipe in place of the reply. */
#pragma once

#include "kernels/core/error.h"

typedef struct Linger Linger;

enum { LINGER_MOST = 1024 };

/* It holds up to `most` descriptors, and no more than LINGER_MOST. */
Status linger_create(int most, Linger **created, Error *error);
void linger_destroy(Linger *linger); /* NULL is fine */

/* Keeps the connection open for a while after the caller closes `connection`, discarding what
 * arrives. Thread-safe. */
void linger_add(Linger *linger, int connection);
