/* What the typed calls need of a client. */
#pragma once

#include "client/src/message.h"

/* Where a failing call on `client` explains itself. */
Failure *client_failure(tp_client *client);

/* Sends a message and waits for its reply. `result` may be NULL. */
tp_status client_exchange(tp_client *client, const Message *message, tp_result **result);

/* Monotonic. */
int64_t client_now_ms(void);
