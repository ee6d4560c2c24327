/* Turns a built request into a message. */
#pragma once

#include "client/src/message.h"

/* The message borrows from the request until that changes. Fails with the request's first mistake.
 */
tp_status request_message(tp_request *request, Message *message, Failure *failure);

void request_set_streaming(tp_request *request, bool streams);

/* For a calibration. NULL takes it away again. */
void request_set_method(tp_request *request, const char *method);
