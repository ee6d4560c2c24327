/* The process's one client, set up from the options and the environment. */
#pragma once

#include <jansson.h>
#include <tensorpost.h>

/* Made at the first use. */
tp_client *session(void);

/* Another client like it, for that URL. */
tp_client *session_create(const char *url);

const char *session_url(void);
bool session_has_key(void);

/* Quits with the client's error, unless the status is TP_OK. */
void session_check(tp_status status);

/* The same, and then hands the result over to the process. */
tp_result *session_take(tp_status status, tp_result **result);

/* The body is a file as the user wrote it, so errors keep their line and column. */
void session_keep_places(void);

/* Whether the status is the server's 404. */
bool session_lacks(tp_status status);

/* After a 404: quits, naming the nearest of `names`. */
_Noreturn void session_quit_lacking(const char *kind, const char *name, tp_strings names);

/* The names that the server has; none if it cannot be asked. */
tp_strings session_names(tp_status (*list)(tp_client *client, tp_result **result));
