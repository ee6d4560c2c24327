/* Sending a Call's reply. */
#pragma once

#include <microhttpd.h>

#include "api/call.h"

/* Large bodies are sent from where they lie, so the call must outlive the request. */
enum MHD_Result response_send(struct MHD_Connection *connection, Call *call);

/* The same for a body of unknown length, which `read` gives piece by piece. */
enum MHD_Result response_stream(struct MHD_Connection *connection, const Call *call,
                                MHD_ContentReaderCallback read, void *context);
