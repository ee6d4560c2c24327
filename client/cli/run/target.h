/* What is to be run, and the inputs that it takes. These quit on a failure. */
#pragma once

#include "client/cli/files/input.h"
#include "client/cli/options.h"
#include "client/cli/process.h"

typedef enum TargetKind { TARGET_OP, TARGET_MODEL, TARGET_GRAPH } TargetKind;

typedef struct Port {
    const char *name;
    const json_t *described; /* by the server or the graph; may be NULL */
    Demand wanted;
    bool is_optional, is_variadic;
} Port;

typedef struct Target {
    TargetKind kind;
    const char *name;
    const json_t *described; /* the op's or the model's description, or the graph */
    tp_request *request;
    int port_count;
    Port *ports; /* in the order in which inputs without names fill them */
} Target;

/* An op, a model, or a file with a graph or a circuit. */
Target target_find(const char *word);
Target target_find_model(const char *name);

/* Whether a port or an attribute of an op goes by that name. */
bool member_is_named(const json_t *member, const char *name);

/* The JSON for a value whose words have no quotes, and whose list has no brackets. */
const char *typed_as_json(const char *text, bool is_list);

/* Gives the request its parameters and its loop, from the options. */
void target_configure(const Target *target);

/* The same, and its inputs and attributes from `words`. Returns the request's body, if one of
 * them is that; else NULL. */
const json_t *target_bind(const Target *target, Words words);
