/* The first step of each route. routes.c holds the table that leads to them. */
#pragma once

#include "api/call.h"

/* route_run.c */
Status route_run(Call *call, Error *error);
Status route_ops(Call *call, Error *error);

/* route_tensors.c */
Status route_tensor_put(Call *call, Error *error);
Status route_tensor_get(Call *call, Error *error);
Status route_tensor_delete(Call *call, Error *error);
Status route_tensor_list(Call *call, Error *error);

/* route_status.c */
Status route_devices(Call *call, Error *error);
Status route_live(Call *call, Error *error);
Status route_ready(Call *call, Error *error);
