/* Staying awake for a client that sends one request straight after another, and for a brief job.
 * Waking an event loop takes about as long as serving a small request. Every call is made on the
 * loop's thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a request that arrived then came soon after this loop's last reply. */
bool eager_follows_closely(int64_t arrived_ns);

/* After a reply: notes the time and, if `expect_more`, polls the socket for a moment. */
void eager_after_reply(int socket, bool expect_more);

/* Notes how long a job of this loop took, by which the next is expected to be brief or not. */
void eager_note_job(int64_t took_ns);
bool eager_expects_brief_job(void);

/* Whether a job that is not done is still worth polling. Lets other threads run now and then. */
bool eager_keeps_polling(int64_t submitted_ns);
