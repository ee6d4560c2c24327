/* Sending a request's reply. */
#pragma once

#include "server/request.h"

/* Large bodies are sent from where they lie, so the call must outlive the request. */
enum MHD_Result response_send(Connection *connection, Request *request);

/* The same for a body of unknown length, which `read` gives piece by piece. */
enum MHD_Result response_stream(Connection *connection, const Request *request,
                                MHD_ContentReaderCallback read, void *context);

/* Sends an error in mid-upload, where libmicrohttpd cannot. The connection must then be closed. */
void response_interject(Connection *connection, const Request *request);
