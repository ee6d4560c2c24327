/* A model's calibration: what samples showed of the first operand of each product and convolution.
 * A model takes its ranges when it is built, so a new calibration makes a new model. */
#pragma once

#include "api/models/histogram.h"
#include "api/models/model.h"

typedef struct Activation {
    double range; /* 0 leaves the scale to each request */
    Histogram histogram;
} Activation;

/* Its bytes are what the store keeps, so a new layout needs a new CALIBRATIONS_OWNER. */
typedef struct Calibration {
    uint64_t fingerprint; /* of its model */
    int64_t calls;
    int64_t count;
    Activation activations[]; /* one for each of the model's sites */
} Calibration;

/* Sets the model's sites, once it has its graph and inputs. */
Status calibration_find_sites(Model *model, Error *error);

/* An empty one, which the caller frees. Refuses a model that has no sites, or too many. */
Status calibration_create(const Model *model, Calibration **calibration, Error *error);

/* Adds all that `other` has seen, and chooses the ranges anew. `other` may be NULL. */
void calibration_settle(Calibration *calibration, const Calibration *other, RangeMethod method);

/* Gives the ranges to the nodes of a model that nobody else has yet. */
Status calibration_apply(const Calibration *calibration, Model *model, Error *error);

/* These take the name of the model's file in the store. */

/* The caller frees it. Gives NULL when there is none, or it was made for another model. */
Status calibration_read(Store *store, const char *name, const Model *model,
                        Calibration **calibration, Error *error);
Status calibration_write(Store *store, const char *name, Calibration *calibration, Error *error);
Status calibration_delete(Store *store, const char *name, Error *error); /* none is fine */
