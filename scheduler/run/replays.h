/* Finding the captured graph for a run of a variant, or capturing it. */
#pragma once

#include "scheduler/run/variant.h"

typedef struct ReplayWork {
    Variant *variant;
    Bindings *bindings; /* the variant's, which the caller alone is using */
    Stream *stream;
    BindingKey key;
    Status (*enqueue)(void *context, Error *error); /* all that the graph is to hold */
    void *context;
} ReplayWork;

/* NULL when the work has to be launched step by step this time; `state` is then left alone. */
Replay *replay_find(const ReplayWork *work, ReplayState *state);
