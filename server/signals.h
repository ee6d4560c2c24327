/* What the process is told from outside, and the promise that it ends once it is told to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/error.h"

/* From now on, the process ends at most `longest_stop_s` after SIGTERM or SIGINT, whatever hangs.
 */
Status signals_catch(double longest_stop_s, Error *error);

/* Starts the same countdown without a signal. */
void signals_end_within(double seconds);

/* All work is done, so an end by force has this code too. Returns it. */
int signals_note_exit(int code);

/* Sleeps that long, or until a signal comes. */
void signals_wait(int64_t ns);

bool signals_ask_to_stop(void);

/* Whether SIGHUP has come since the last call. */
bool signals_take_reload(void);
