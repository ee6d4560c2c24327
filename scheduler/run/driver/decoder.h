/* A loop whose pasts grow by a token each step. The prompt runs as the graph was written; after it
 * the pasts move into caches of a fixed capacity, and one plan serves every token. */
#pragma once

#include "scheduler/run/driver/decodings.h"
#include "scheduler/run/driver/repetition.h"

/* repetition_run, for the loop of a job's `repeat`, be it a decoder's or not. */
Status decoder_run(Repetition *loop);

/* decoder_caches.c. Replaces those of `inputs` that grow by their padded forms, on the device. */
Status decoder_pad(Run *run, const Decoding *decoding, Datum *inputs);

/* Replaces a padded value by what it stands for when the pasts have that length. */
Status decoder_trim(Run *run, const Growth *growth, int64_t length, Datum *value);
