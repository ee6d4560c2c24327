/* The checks of `tensorpost doctor`, and how they report. */
#pragma once

#include "kernels/core/error.h"

typedef enum Verdict { VERDICT_OK, VERDICT_NOTE, VERDICT_PROBLEM } Verdict;

/* `check` is one word, which --json keeps from release to release. `advice` may be NULL. */
void finding(Verdict verdict, const char *check, const char *advice, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* The server program on this host, its libraries, the driver and the GPUs. */
void doctor_host(void);

/* `needed` is the CUDA release that the server was built for, like 13, or 0 if it needs none.
 * Returns the driver's, like 13000, or 0. */
int doctor_driver(int needed);

/* The way to the server, and the key. */
void doctor_server(void);
