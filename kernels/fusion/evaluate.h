/* Runs a Program on the host. This is the reference for the generated kernels. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/fusion/walk.h"

Status evaluate_program(const Program *program, const Launch *launch, Error *error);
