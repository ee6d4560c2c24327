/* systemd's notifications, for Type=notify and WatchdogSec=. Without NOTIFY_SOCKET they do nothing.
 */
#pragma once

/* `state` is like "READY=1". */
void supervisor_tell(const char *state);

void supervisor_tell_reloading(void);

/* About once a second. */
void supervisor_show_life(void);
