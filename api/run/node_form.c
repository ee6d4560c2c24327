/* An entry of a graph's `nodes`, checked on its own. */
#include "api/run/node_form.h"

#include "api/json/field.h"

enum { OP, INPUTS, OUTPUTS, ATTRIBUTES, ALGORITHM, NAME, MODEL, WEIGHTS, TRAIN, MEMBER_COUNT };

static const Member MEMBERS[MEMBER_COUNT] = {
    [OP] = {"op", "op_type"},      [INPUTS] = {"inputs"},       [OUTPUTS] = {"outputs"},
    [ATTRIBUTES] = {"attributes"}, [ALGORITHM] = {"algorithm"}, [NAME] = {"name"},
    [MODEL] = {"model"},           [WEIGHTS] = {"weights"},     [TRAIN] = {"train"},
};

static Status read_name(const json_t *value, const char **name, Error *error) {
    if (!json_is_string(value) && !json_is_null(value)) {
        field_explain_wrong(value, "each entry",
                            "the name of a value (tensors go in the request's own `inputs`)",
                            error);
        error->field[0] = '\0';
        return STATUS_INVALID_ARGUMENT;
    }
    *name = json_string_length(value) > 0 ? json_string_value(value) : NULL;
    return STATUS_OK;
}

static Status read_list(const json_t *names, const char *key, const Op *op, const Port *ports,
                        Region *region, NameList *list, Error *error) {
    if (!json_is_array(names))
        return FIELD_WRONG(names, key, "a list of names like [\"x\", \"w\"]", error);
    int count = (int)json_array_size(names); /* the envelope's size bounds it */
    if (count > 0 && !op_port_at(ports, count - 1))
        return INVALID(error, key, "%s has at most %d %s, but the node lists %d", op->name,
                       op_port_count(ports), key, count);
    *list = (NameList){count, REGION_NEW(region, const char *, (size_t)count)};
    if (!list->names)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < count; i++)
        TRY_WITHIN(read_name(json_array_get(names, (size_t)i), &list->names[i], error), error,
                   "%s[%d]", key, i);
    return STATUS_OK;
}

static Status read_ports(json_t *names, const char *key, Region *region, NameList *list,
                         Error *error) {
    if (!json_is_object(names))
        return FIELD_WRONG(names, key,
                           "an object from the model's names to the graph's, like {\"x\": \"a\"}",
                           error);
    list->names = REGION_NEW(region, const char *, json_object_size(names));
    list->ports = REGION_NEW(region, const char *, json_object_size(names));
    if (!list->names || !list->ports)
        return FAIL_NO_MEMORY(error);
    const char *port;
    json_t *name;
    json_object_foreach (names, port, name) {
        list->ports[list->count] = port;
        TRY_WITHIN(read_name(name, &list->names[list->count++], error), error, "%s.%s", key, port);
    }
    return STATUS_OK;
}

static bool names_any(const NameList *list) {
    for (int i = 0; i < list->count; i++)
        if (list->names[i])
            return true;
    return false;
}

static Status find_op(const json_t *name, NodeForm *form, Error *error) {
    if (!json_is_string(name))
        return FIELD_WRONG(name, "op", "the name of an op like \"Relu\"", error);
    Status status = op_find(json_string_value(name), &form->op, &form->spatial_rank, error);
    if (status != STATUS_OK)
        error_locate(error, "op");
    return status;
}

static Status read_op_node(json_t **members, Region *region, NodeForm *form, Error *error) {
    if (members[WEIGHTS] || members[TRAIN])
        return INVALID(error, members[TRAIN] ? "train" : "weights",
                       "only a node that calls a `model` has `weights` or `train`");
    form->attributes = members[ATTRIBUTES];
    TRY(field_string(members[ALGORITHM], "algorithm", &form->algorithm, error));
    TRY(find_op(members[OP], form, error));
    const Op *op = form->op;
    TRY(read_list(members[INPUTS], "inputs", op, op->inputs, region, &form->inputs, error));
    return read_list(members[OUTPUTS], "outputs", op, op->outputs, region, &form->outputs, error);
}

static Status read_model_node(json_t **members, Region *region, NodeForm *form, Error *error) {
    if (members[OP] || members[ATTRIBUTES] || members[ALGORITHM])
        return INVALID(error, "model",
                       "a node that calls a model has no `op`, `attributes` or `algorithm`");
    form->weights = members[WEIGHTS];
    form->train = members[TRAIN];
    TRY(field_string(members[MODEL], "model", &form->model, error));
    TRY(read_ports(members[INPUTS], "inputs", region, &form->inputs, error));
    return read_ports(members[OUTPUTS], "outputs", region, &form->outputs, error);
}

Status node_form_read(json_t *entry, Region *region, NodeForm *form, Error *error) {
    json_t *members[MEMBER_COUNT];
    TRY(field_members(entry, "a node", MEMBERS, MEMBER_COUNT, members, error));
    *form = (NodeForm){0};
    const char *name;
    TRY(field_string(members[NAME], "name", &name, error));
    TRY(members[MODEL] ? read_model_node(members, region, form, error)
                       : read_op_node(members, region, form, error));
    if (!names_any(&form->outputs))
        return INVALID(error, "outputs", "the node names no output; give at least one name");
    return STATUS_OK;
}
