/* A node that calls a model with `weights`, and perhaps trains them (docs/training.md). */
#pragma once

#include "api/models/tuned.h"
#include "api/run/decoder.h"

typedef enum Role {
    ROLE_FROZEN,
    ROLE_LEARNT,
    ROLE_RUNNING, /* a batch norm in training mode updates it */
} Role;

/* What the member `train` asks for. Its JSON is the document's. */
typedef struct Recipe {
    const Op *optimiser;
    json_t *attributes;
    const json_t *rate; /* a number, or the name of a value */
    const json_t *only, *freeze;
    bool persist;
} Recipe;

/* It lives in the decoder's scratch memory. */
struct Training {
    Recipe recipe;
    int node; /* the request's */
    int count;
    PendingInput **learnt;
    PendingInput **states; /* all of the first kind, then the second */
    PendingInput *steps;   /* how many are done */
};

/* training_recipe.c. Errors' fields are those within `train`. */
Status training_read(json_t *train, Recipe *recipe, Error *error);

/* Gives each initialiser its role, by the id of its value. `roles` starts as ROLE_FROZEN. */
Status training_choose(const Recipe *recipe, const Model *model, Region *scratch, Role *roles,
                       Error *error);

/* Whether the node is a batch norm. If so, the values that hold its mean and variance. */
bool training_find_statistics(const Node *node, const Value *statistics[2]);

/* training.c. Adds inputs for the initialisers that are tuned or trained, and enters them in
 * `mapped`, by the ids of the model's values, unless that has one already. `training` stays NULL
 * without `train`. */
Status training_bind(Decoder *decoder, const NodeForm *form, const Model *model, int node,
                     const Value **mapped, Training **training);

/* Once the model's nodes are copied: feeds the running statistics. */
Status training_feed_statistics(Decoder *decoder, const Model *model, const Value *const *mapped);

/* Once the graph has its seeds: adds the optimiser. `rate` is NULL if the recipe has a number. */
Status training_add_step(Decoder *decoder, const Training *training, const Value *rate);
