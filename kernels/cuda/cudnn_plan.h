/* Choosing one of cuDNN's engines for a graph (cudnn_builder.h), and launching it. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/cuda/cudnn_builder.h"

typedef struct CudnnPlan CudnnPlan;

/* A set of cuDNN's numerical notes, like CUDNN_NOTE(FFT) | CUDNN_NOTE(WINOGRAD). */
typedef unsigned CudnnNotes;
#define CUDNN_NOTE(name) (1U << CUDNN_NUMERICAL_NOTE_##name)

typedef struct CudnnQuery {
    Device *device;
    /* With no device: cuDNN's JSON description of one. Such a plan cannot be launched. */
    const char *description;
    CudnnNotes required, refused;
    size_t workspace_limit;
    int skip;              /* how many fitting engines to pass over, in the heuristics' order */
    bool precompiled_only; /* pass over those that compile at run time, which takes seconds */
    bool favourites_only;  /* and those that the heuristics list only as fallbacks */
} CudnnQuery;

/* Asks for engines that keep to the request's options on operands of `dtype`. */
CudnnQuery cudnn_query(Device *device, const PlanOptions *options, DType dtype);

/* What a plan's engine is like. */
typedef struct CudnnEngine {
    int64_t index; /* cuDNN's number for it */
    CudnnNotes notes;
    bool compiles;
    size_t workspace_bytes;
} CudnnEngine;

/* Destroys the builder, and reports its error if it has one. STATUS_UNSUPPORTED when no engine
 * fits. Thread-safe; never during a capture. */
Status cudnn_plan_create(CudnnBuilder *builder, const CudnnQuery *query, CudnnPlan **plan,
                         CudnnEngine *engine);

/* Takes a CudnnPlan or NULL, and so serves as a Candidate's `destroy`. */
void cudnn_plan_destroy(void *plan);

/* Enqueues the plan with the launch's stream and workspace, and an address for each argument. */
Status cudnn_plan_launch(const CudnnPlan *plan, const Launch *launch, const void *const *arguments,
                         Error *error);
