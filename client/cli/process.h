/* The life of the process. A command does one thing and ends, so a failure ends it on the spot, and
 * what it allocates is owned here until then. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <tensorpost.h>

#include "kernels/core/text.h"

typedef enum ExitCode {
    EXIT_OK = 0,
    EXIT_REFUSED = 1,     /* by the server; or a check failed */
    EXIT_USAGE = 2,       /* the command line or an input file is wrong */
    EXIT_UNREACHABLE = 3, /* no answer came, or not a tensorpost server's */
    EXIT_UNWRITTEN = 4,   /* a result could not be written */
} ExitCode;

/* Catches Ctrl-C and SIGTERM once, and makes a closed pipe an error like any other. */
void process_start(void);

bool process_is_interrupted(void);

/* If it was interrupted, ends by that signal, so that a shell's loop ends too. */
void process_heed_interrupt(void);

/* A file to remove if the process ends early; NULL for none. */
void process_set_draft(const char *path);

/* Quits if standard output has failed. */
void process_flush(void);

/* Frees all that is owned, and returns the exit code. */
int process_finish(ExitCode code);

_Noreturn void quit(ExitCode code, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same, with more members for the error of --json, and a second line for people, or NULL. */
_Noreturn void quit_with(ExitCode code, const char *message, json_t *details, const char *hint);

/* Each takes a thing over and returns it. NULL means that memory ran out, and quits. */
void *own(void *thing, void (*release)(void *));
json_t *own_json(json_t *json);
tp_result *own_result(tp_result *result);
tp_request *own_request(tp_request *request);
char *own_text(Text *text);

/* Zeroed, and owned. */
void *allocate(size_t count, size_t size);
char *printed(const char *format, ...) PRINTF_LIKE(1, 2);
