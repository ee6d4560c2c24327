/* Staying awake for a client that sends one request straight after another, and for a brief job.
 * Waking an event loop takes about as long as serving a small request. Every call is made on the
 * loop's thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether a request that arrived then came soon after this loop's last reply. */
bool eager_follows_closely(int64_t arrived_ns);

/* After a reply with `expect_more`, or a large piece of a body, more is expected for a moment. */
void eager_note_reply(bool expect_more);
void eager_note_body(size_t bytes);
bool eager_expects_more(void);

/* For a loop with no Pump: polls the socket for as long as more is expected. */
void eager_await_request(int socket);

/* Notes how long a job of this loop took, by which the next is expected to be brief or not. */
void eager_note_job(int64_t took_ns);
bool eager_expects_brief_job(void);

/* Whether a job that is not done is still worth polling. Lets other threads run now and then. */
bool eager_keeps_polling(int64_t submitted_ns);
