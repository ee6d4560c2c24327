/* An entry of a graph's `nodes`, checked on its own. */
#include "api/run/node_form.h"

#include "api/json/field.h"

enum { OP, INPUTS, OUTPUTS, ATTRIBUTES, ALGORITHM, NAME, MODEL, MEMBER_COUNT };

static const Member MEMBERS[MEMBER_COUNT] = {
    [OP] = {"op", "op_type"},      [INPUTS] = {"inputs"},       [OUTPUTS] = {"outputs"},
    [ATTRIBUTES] = {"attributes"}, [ALGORITHM] = {"algorithm"}, [NAME] = {"name"},
    [MODEL] = {"model"},
};

const char *node_form_name(const json_t *names, int position) {
    const char *name = json_string_value(json_array_get(names, (size_t)position));
    return name && name[0] ? name : NULL;
}

static Status check_names(const json_t *names, const char *key, const Op *op, const Port *ports,
                          Error *error) {
    if (!json_is_array(names))
        return FIELD_WRONG(names, key, "a list of names like [\"x\", \"w\"]", error);
    int count = (int)json_array_size(names); /* the envelope's size bounds it */
    if (count > 0 && !op_port_at(ports, count - 1))
        return INVALID(error, key, "%s has at most %d %s, but the node lists %d", op->name,
                       op_port_count(ports), key, count);
    for (int i = 0; i < count; i++) {
        const json_t *name = json_array_get(names, (size_t)i);
        if (json_is_string(name) || json_is_null(name))
            continue;
        field_explain_wrong(name, "each entry",
                            "the name of a value (tensors go in the request's own `inputs`)",
                            error);
        error_locate(error, "%s[%d]", key, i);
        return STATUS_INVALID_ARGUMENT;
    }
    return STATUS_OK;
}

static bool names_any(const json_t *names) {
    for (int i = 0; i < (int)json_array_size(names); i++)
        if (node_form_name(names, i))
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

Status node_form_read(json_t *entry, NodeForm *form, Error *error) {
    json_t *members[MEMBER_COUNT];
    TRY(field_members(entry, "a node", MEMBERS, MEMBER_COUNT, members, error));
    if (members[MODEL])
        return FAIL_AT(error, STATUS_UNSUPPORTED, "model",
                       "this server keeps no models; give the model's nodes, each with its `op`");
    *form = (NodeForm){
        .inputs = members[INPUTS], .outputs = members[OUTPUTS], .attributes = members[ATTRIBUTES]};
    const char *name;
    TRY(field_string(members[NAME], "name", &name, error));
    TRY(field_string(members[ALGORITHM], "algorithm", &form->algorithm, error));
    TRY(find_op(members[OP], form, error));
    TRY(check_names(form->inputs, "inputs", form->op, form->op->inputs, error));
    TRY(check_names(form->outputs, "outputs", form->op, form->op->outputs, error));
    if (!names_any(form->outputs))
        return INVALID(error, "outputs", "the node names no output; give at least one name");
    return STATUS_OK;
}
