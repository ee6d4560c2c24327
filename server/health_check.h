/* --health-check: a readiness probe for images that hold no HTTP client. */
#pragma once

#include "server/address.h"

/* Succeeds if the server on this machine that listens at `address` says that it is ready. */
Status health_check(const Address *address, Error *error);
