/* Decides which port or attribute each word is for. Words with names are placed first, then
 * what a request's body holds, and the others fill the ports that are left, in order. */
#include <string.h>

#include "client/cli/json.h"
#include "client/cli/run/body.h"
#include "client/cli/terminal.h"

typedef struct Bound {
    const char *name;
    int port; /* -1 for a name that is no port, like a gradient's seed */
    Input input;
} Bound;

typedef struct Binding {
    const Target *target;
    Bound *bound;
    int count, capacity;
    json_t *attributes; /* the names of those that were given */
} Binding;

static int port_named(const Target *target, const char *name) {
    bool is_op = target->kind == TARGET_OP;
    for (int i = 0; i < target->port_count; i++)
        if (is_op ? member_is_named(target->ports[i].described, name)
                  : strcmp(target->ports[i].name, name) == 0)
            return i;
    return is_op && target->port_count > 0 && names_match_any("x input", name) ? 0 : -1;
}

static const json_t *attribute_named(const Target *target, const char *name) {
    const json_t *attributes =
        target->kind == TARGET_OP ? json_object_get(target->described, "attributes") : NULL;
    for (size_t i = 0; i < json_array_size(attributes); i++)
        if (member_is_named(json_array_get(attributes, i), name))
            return json_array_get(attributes, i);
    return NULL;
}

/* Also seeds of gradients, and the inputs of a model that have defaults. */
static bool takes_input(const Target *target, const char *name) {
    const json_t *optional = json_object_get(target->described, "optional_inputs");
    for (size_t i = 0; i < json_array_size(optional); i++)
        if (strcmp(json_shown(json_array_get(optional, i)), name) == 0)
            return true;
    return port_named(target, name) >= 0 || path_ends_with(name, ".grad");
}

static const char *port_names(const Target *target) {
    Text names = {0};
    for (int i = 0; i < target->port_count; i++)
        text_printf(&names, "%s%s", i ? ", " : "", target->ports[i].name);
    return target->port_count ? own_text(&names) : "none";
}

static _Noreturn void refuse_name(const Target *target, const char *name) {
    NameSearch search = {.typed = name};
    const json_t *attributes = json_object_get(target->described, "attributes");
    for (size_t i = 0; i < json_array_size(attributes); i++)
        names_offer(&search, json_text_at(json_array_get(attributes, i), "name"));
    for (int i = 0; i < target->port_count; i++)
        names_offer(&search, target->ports[i].name);
    bool is_op = target->kind == TARGET_OP;
    const char *advice = suggestion(&search, "");
    const Option *option = option_named(printed("--%s", name));
    if (option)
        advice = printed("; did you mean --%s?", option->name);
    else if (!*advice && is_op)
        advice = printed("; `tensorpost ops %s` lists them", target->name);
    else if (!*advice)
        advice = printed("; its inputs are %s", port_names(target));
    quit(EXIT_USAGE, "%s has no input%s \"%s\"%s", target->name, is_op ? " or attribute" : "", name,
         advice);
}

static bool is_bound(const Binding *binding, int port) {
    for (int i = 0; i < binding->count; i++)
        if (binding->bound[i].port == port)
            return true;
    return false;
}

static void bind(Binding *binding, const char *name, Input input) {
    const Target *target = binding->target;
    int port = port_named(target, name);
    name = port >= 0 ? target->ports[port].name : name;
    for (int i = 0; i < binding->count; i++)
        if (strcmp(binding->bound[i].name, name) == 0 &&
            !(port >= 0 && target->ports[port].is_variadic))
            quit(EXIT_USAGE, "the input \"%s\" is given twice", name);
    if (binding->count == binding->capacity) {
        binding->capacity = 2 * binding->capacity + 8;
        Bound *more = allocate((size_t)binding->capacity, sizeof *more);
        for (int i = 0; i < binding->count; i++)
            more[i] = binding->bound[i];
        binding->bound = more;
    }
    binding->bound[binding->count++] = (Bound){name, port, input};
}

static void bind_one(Binding *binding, const char *name, Inputs inputs) {
    bind(binding, name, inputs.items[0]);
    int port = port_named(binding->target, "y");
    if (inputs.labels.dtype != DTYPE_NONE && port >= 0 && !is_bound(binding, port))
        bind(binding, "y", (Input){INPUT_TENSOR, .tensor = inputs.labels});
}

static void set_attribute(Binding *binding, const json_t *attribute, const char *value) {
    tp_request *request = binding->target->request;
    const char *name = json_text_at(attribute, "name"), *type = json_text_at(attribute, "type");
    if (json_object_get(binding->attributes, name))
        quit(EXIT_USAGE, "the attribute \"%s\" is given twice", name);
    json_object_set_new(binding->attributes, name, json_true());
    if (strcmp(name, "qasm") == 0 && !strchr(value, ';'))
        tp_attribute_string(request, name, file_text(file_read(value)));
    else if (strcmp(type, "string") == 0)
        tp_attribute_string(request, name, value);
    else
        tp_attribute_json(request, name,
                          typed_as_json(value, strchr(value, ',') || strcmp(type, "strings") == 0));
}

static void bind_named(Binding *binding, const char *name, const char *value) {
    const Target *target = binding->target;
    const json_t *attribute = attribute_named(target, name);
    if (attribute) {
        set_attribute(binding, attribute, value);
        return;
    }
    if (!takes_input(target, name))
        refuse_name(target, name);
    int index = port_named(target, name);
    const Port *port = index >= 0 ? &target->ports[index] : &(Port){name};
    /* `shape=2,3` reads like an attribute, and the server takes it as one too. */
    if (json_is_true(json_object_get(port->described, "also_attribute")) &&
        value[strspn(value, "0123456789-,.")] == '\0') {
        tp_attribute_json(target->request, port->name,
                          typed_as_json(value, strchr(value, ',') != NULL));
        json_object_set_new(binding->attributes, port->name, json_true());
        return;
    }
    Inputs inputs = input_read(value, &port->wanted);
    if (inputs.count > 1)
        quit(EXIT_USAGE, "%s holds %d tensors; pick one, as in %s=%s:%s", value, inputs.count, name,
             value, inputs.items[0].key);
    bind_one(binding, name, inputs);
}

static bool is_given(const Binding *binding, int port) {
    return is_bound(binding, port) ||
           json_object_get(binding->attributes, binding->target->ports[port].name);
}

static const Port *next_port(const Binding *binding) {
    const Target *target = binding->target;
    for (int i = 0; i < target->port_count; i++) {
        const Port *port = &target->ports[i];
        if ((port->is_variadic || !is_given(binding, i)) &&
            !(target->kind == TARGET_GRAPH && port->is_optional))
            return port;
    }
    return NULL;
}

static void bind_unnamed(Binding *binding, const char *word) {
    const Target *target = binding->target;
    const json_t *qasm = attribute_named(target, "qasm");
    if (qasm && !input_is_inline(word) && !strchr(word, ':') &&
        file_kind(file_read(word)) == FILE_CIRCUIT) {
        set_attribute(binding, qasm, word);
        return;
    }
    const Port *port = next_port(binding);
    Inputs inputs = input_read(word, port ? &port->wanted : &(Demand){0});
    if (inputs.count == 1 && !port)
        quit(EXIT_USAGE, "%s has no input left for %.60s; its inputs are %s%s", target->name, word,
             port_names(target),
             target->kind == TARGET_OP ? ", and an attribute is given as NAME=VALUE"
                                       : ", and NAME=VALUE replaces one that has a value");
    if (inputs.count == 1) {
        bind_one(binding, port->name, inputs);
        return;
    }
    /* A file of several tensors gives each to the input of its name. */
    int taken = 0;
    for (const Input *input = inputs.items; input < inputs.items + inputs.count; input++) {
        if (takes_input(target, input->key)) {
            bind(binding, input->key, *input);
            taken++;
        }
    }
    if (taken == 0)
        quit(
            EXIT_USAGE,
            "none of the %d tensors in %s is named like an input of %s (%s); pick one, as in %s:%s",
            inputs.count, word, target->name, port_names(target), word, inputs.items[0].key);
    if (taken < inputs.count)
        note("%s: %s takes %d of its %d tensors", word, target->name, taken, inputs.count);
}

static bool is_named_already(const Binding *binding, const char *name) {
    int port = port_named(binding->target, name);
    for (int i = 0; i < binding->count; i++)
        if (strcmp(binding->bound[i].name, name) == 0)
            return true;
    return port >= 0 && is_given(binding, port);
}

/* The server judges a name that is unknown here. */
static void bind_attributes(Binding *binding, const Binding *typed, json_t *attributes) {
    const Target *target = binding->target;
    const char *key;
    json_t *value;
    json_object_foreach (attributes, key, value) {
        const json_t *attribute = attribute_named(target, key);
        int port = attribute ? -1 : port_named(target, key);
        const char *name = attribute   ? json_text_at(attribute, "name")
                           : port >= 0 ? target->ports[port].name
                                       : key;
        if (json_object_get(typed->attributes, name) || (port >= 0 && is_bound(typed, port)))
            continue;
        json_object_set_new(binding->attributes, name, json_true());
        tp_request_json(target->request,
                        input_dump(own_json(json_pack("{s{sO}}", "attributes", key, value))));
    }
}

/* What was given as NAME=VALUE takes the place of the body's own. */
static void bind_body(Binding *binding, const json_t *body) {
    const Target *target = binding->target;
    if (json_object_get(body, "nodes"))
        quit(EXIT_USAGE, "a graph is no input of %s; run it alone, as `tensorpost run FILE`",
             target->name);
    Binding typed = *binding;
    typed.attributes = own_json(json_copy(binding->attributes));
    bind_attributes(binding, &typed, json_object_get(body, "attributes"));
    Inputs inputs = body_inputs(target, body);
    for (const Input *input = inputs.items; input < inputs.items + inputs.count; input++) {
        if (!takes_input(target, input->key))
            refuse_name(target, input->key);
        if (!is_named_already(&typed, input->key))
            bind(binding, input->key, *input);
    }
    body_configure(target, body);
}

static void give(tp_request *request, const char *name, const Input *input) {
    const Tensor *tensor = &input->tensor;
    if (input->kind == INPUT_STORED)
        tp_input_stored(request, name, input->text);
    else if (input->kind == INPUT_JSON)
        tp_input_json(request, name, input->text);
    else
        tp_input(request, name, (tp_datatype)tensor->dtype, (size_t)tensor->shape.rank,
                 tensor->shape.dims, tensor->data, tensor->bytes);
}

/* The inputs of an op that takes any number of them go by position. */
static void give_all(const Binding *binding) {
    const Target *target = binding->target;
    bool by_position = target->port_count > 0 && target->ports[target->port_count - 1].is_variadic;
    for (int port = 0; port < target->port_count; port++) {
        if (!is_given(binding, port) && !target->ports[port].is_optional &&
            !json_object_get(target->ports[port].described, "also_attribute"))
            quit(EXIT_USAGE, "%s needs the input \"%s\": a file, a value like '[1, 2]', or @stored",
                 target->name, target->ports[port].name);
        for (int i = 0, position = port; i < binding->count; i++)
            if (binding->bound[i].port == port)
                give(target->request,
                     by_position ? printed("%d", position++) : binding->bound[i].name,
                     &binding->bound[i].input);
    }
    for (int i = 0; i < binding->count; i++)
        if (binding->bound[i].port < 0)
            give(target->request, binding->bound[i].name, &binding->bound[i].input);
}

/* A file's name may hold '=' too. */
static const char *name_in(const char **word) {
    return file_exists(*word) ? NULL : word_take_name(word);
}

const json_t *target_bind(const Target *target, Words words) {
    Binding binding = {target, .attributes = own_json(json_object())};
    Words unnamed = {0, allocate((size_t)words.count, sizeof(char *))};
    const json_t *body = NULL;
    for (int i = 0; i < words.count; i++) {
        const char *value = words.items[i], *name = name_in(&value);
        const json_t *found = name ? NULL : body_read(value);
        if (found && body)
            quit(EXIT_USAGE, "%.60s is a second request; a run takes one", value);
        if (found)
            body = found;
        else if (name)
            bind_named(&binding, name, value);
        else
            unnamed.items[unnamed.count++] = value;
    }
    if (body)
        bind_body(&binding, body);
    for (int i = 0; i < unnamed.count; i++)
        bind_unnamed(&binding, unnamed.items[i]);
    give_all(&binding);
    options_check_heeded();
    target_configure(target);
    return body;
}
