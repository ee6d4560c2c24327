/* Following a job to its end. */
#pragma once

#include <tensorpost.h>

/* Shows its progress, and returns its result or quits with its error. With `is_ours`, Ctrl-C and
 * --timeout cancel it, and the server forgets it afterwards. */
tp_result *job_follow(const char *id, bool is_ours);
