/* Declares the one candidate that an op has on a kind of device. */
#pragma once

#include "kernels/core/candidate.h"

#define OWN_CANDIDATE(own_op, kind, name, preparer, launcher) \
    static const Candidate own_op##_candidate = {             \
        .op = &(own_op),                                      \
        .device = (kind),                                     \
        .algorithm = (name),                                  \
        .provider = "tensorpost",                             \
        .prepare = (preparer),                                \
        .launch = (launcher),                                 \
    };                                                        \
    CANDIDATE_REGISTER(own_op##_candidate)
