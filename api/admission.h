/* Turning a run away from its head alone, so that overload costs no upload. */
#pragma once

#include "api/call.h"

/* For a call that is routed and has its owner. What passes may still be refused later. */
Status admission_check(const Call *call, bool has_large_body, Error *error);
