/* The routes, and the first step of each. routes.c holds their table. */
#pragma once

#include "api/call.h"

enum RouteFlag {
    ROUTE_OPEN = 1 << 0,    /* needs no key */
    ROUTE_SLOW = 1 << 1,    /* starts on a worker */
    ROUTE_FORMAT = 1 << 2,  /* takes ?format= */
    ROUTE_VERSION = 1 << 3, /* /versions/N may follow the name */
    ROUTE_CSV = 1 << 4,     /* takes the options of a table */
};

/* Each has an entry in openapi/operations.json. */
struct Route {
    const char *method;
    const char *path; /* a {word} takes all that the rest leaves, slashes included */
    CallStep step;
    unsigned flags;
};

int route_count(void);
const Route *route_at(int index);

/* route_run.c */
Status route_run(Call *call, Error *error);
Status route_model_run(Call *call, Error *error);
Status route_infer(Call *call, Error *error);
Status route_ops(Call *call, Error *error);

/* The call's body as a request to run. `model` is NULL for an op or a graph. */
RunSource route_run_source(const Call *call, Model *model);

/* route_calibrate.c */
Status route_model_calibrate(Call *call, Error *error);

/* route_jobs.c */
Status route_job_get(Call *call, Error *error);
Status route_job_delete(Call *call, Error *error);
Status route_job_list(Call *call, Error *error);

/* route_tensors.c */
Status route_tensor_put(Call *call, Error *error);
Status route_tensor_get(Call *call, Error *error);
Status route_tensor_delete(Call *call, Error *error);
Status route_tensor_list(Call *call, Error *error);

/* route_models.c */
Status route_model_put(Call *call, Error *error);
Status route_model_get(Call *call, Error *error);
Status route_model_delete(Call *call, Error *error);
Status route_model_list(Call *call, Error *error);

/* Writes each of the caller's models into the reply. One that is not ready is NULL, with `failure`.
 */
typedef void (*ModelWriter)(Text *text, const char *name, const Model *model, const Error *failure,
                            void *context);
Status route_write_models(Call *call, ModelWriter writer, void *context, Error *error);

/* v2/metadata.c */
Status route_v2_server(Call *call, Error *error);
Status route_v2_model(Call *call, Error *error);
Status route_v2_model_ready(Call *call, Error *error);
Status route_v2_config(Call *call, Error *error);
Status route_v2_statistics(Call *call, Error *error);

/* What the path's name and version mean at /v2: a reference to a model, or else an op. */
Status route_v2_find(Call *call, Model **model, const Op **op, Error *error);

/* v2/repository.c */
Status route_v2_index(Call *call, Error *error);
Status route_v2_load(Call *call, Error *error);
Status route_v2_unload(Call *call, Error *error);

/* route_metrics.c */
Status route_metrics(Call *call, Error *error);

/* route_status.c */
Status route_devices(Call *call, Error *error);
Status route_live(Call *call, Error *error);
Status route_ready(Call *call, Error *error);

/* openapi/document.c */
Status route_openapi(Call *call, Error *error);

/* route_console.c */
Status route_console(Call *call, Error *error);
Status route_console_file(Call *call, Error *error);
