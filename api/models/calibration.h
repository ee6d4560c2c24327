/* A model's calibration: what samples showed of the first operand of each product and convolution.
 * A model takes its ranges when it is built, so a new calibration makes a new model. */
#pragma once

#include "api/models/histogram.h"
#include "api/models/model.h"
#include "api/models/saved.h"

typedef struct Activation {
    double range; /* 0 leaves the scale to each request */
    Histogram histogram;
} Activation;

/* Its bytes are what the store keeps, so a new layout needs a new version. */
typedef struct Calibration {
    uint64_t version;
    uint64_t fingerprint; /* of its model */
    int64_t calls;
    int64_t count;
    Activation activations[]; /* one for each of the model's sites */
} Calibration;

/* Sets the model's sites, once it has its graph and inputs. */
Status calibration_find_sites(Model *model, Error *error);

/* An empty one, which the caller frees. Refuses a model that has no sites, or too many. */
Status calibration_create(const Model *model, Calibration **calibration, Error *error);

/* Gives the ranges to the nodes of a model that nobody else has yet. */
Status calibration_apply(const Calibration *calibration, Model *model, Error *error);

/* The caller frees it. Gives NULL when there is none, or it was made for another model. */
Status calibration_read(const Saved *saved, const Model *model, Calibration **calibration,
                        Error *error);

/* Adds all that the saved one has seen, chooses the ranges anew, and saves the sum. Fails as
 * saved_put_calibration does, and then leaves `calibration` as it was. */
Status calibration_accumulate(Store *store, const Saved *saved, const Model *model,
                              Calibration *calibration, RangeMethod method, Error *error);
