/* Closing a connection whose client is still sending. */
#pragma once

/* Keeps the connection open for a while after the caller closes `connection`, discarding what
 * arrives. Closing at once would reset it, and a client that reads only after it has sent
 * everything would see a broken pipe in place of the reply. */
void linger_start(int connection);
