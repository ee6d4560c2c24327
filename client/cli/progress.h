/* One line on standard error that shows how work goes. Only a terminal gets it, and only once the
 * work has taken long enough to wonder about. */
#pragma once

#include <stdbool.h>
#include <tensorpost.h>

bool progress_is_shown(void);

/* A negative `fraction` is not known. */
void progress_draw(const char *what, double fraction, const char *detail);

/* Takes the line away, if it is there. */
void progress_clear(void);

/* A tp_progress_handler that draws a call's transfers, and stops it on Ctrl-C. */
bool progress_of_call(void *context, const tp_progress *progress);

/* While the caller draws its own line, calls draw none. */
void progress_hide_calls(bool hides);
