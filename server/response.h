/* Sending a Call's reply. */
#pragma once

#include <microhttpd.h>

#include "api/call.h"

/* Large bodies are sent from where they lie, so the call must outlive the request. */
enum MHD_Result response_send(struct MHD_Connection *connection, Call *call);
