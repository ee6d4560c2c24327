/* Values and their names, and carrying a value of an outer scope into a subgraph. */
#include <stdio.h>

#include "api/formats/onnx/reader.h"

/* The id in a table of names that stands for the placeholder. */
enum { LEFT_OUT = -1, UNKNOWN = -2 };

/* It also stands for what an unsupported op or type would give. No such graph is ever run. */
const Value *scope_placeholder(void) {
    static const Value placeholder = {.id = UNKNOWN, .kind = VALUE_COMPUTED};
    return &placeholder;
}

Value *scope_add_value(Reader *reader, Graph *graph, const char *name, ValueKind kind) {
    if (reader->value_count++ >= ONNX_MOST_VALUES)
        reader_fail(reader, STATUS_TOO_LARGE,
                    "the model has more than %d values, which is the most", ONNX_MOST_VALUES);
    Value *value = reader_ok(reader) ? graph_add_value(graph, name, kind) : NULL;
    return reader_has(reader, value) ? value : NULL;
}

void scope_bind(Scope *scope, const char *name, const Value *value) {
    if (!*name)
        READER_INVALID(scope->reader, "an input or an initializer has no name");
    else if (json_object_get(scope->names, name))
        READER_INVALID(scope->reader, "\"%.80s\" is defined twice; each value needs its own name",
                       name);
    else
        reader_enter(scope->reader, scope->names, name, value ? value->id : LEFT_OUT);
}

static const Value *add_constant(Reader *reader, Graph *graph, const char *name, DType dtype,
                                 const Shape *shape, const void *data) {
    Value *value = scope_add_value(reader, graph, name, VALUE_CONSTANT);
    if (!value)
        return scope_placeholder();
    value->dtype = dtype;
    value->shape = *shape;
    value->constant = region_copy(&graph->region, data, value_bytes(value));
    return reader_has(reader, value->constant) ? value : scope_placeholder();
}

const Value *scope_constant(Scope *scope, const char *name, DType dtype, const Shape *shape,
                            const void *data) {
    return add_constant(scope->reader, scope->level->graph, name, dtype, shape, data);
}

/* The stand-in, in a subgraph, for a value of the graph around it. */
static const Value *capture(Reader *reader, Level *level, const Value *outer) {
    Captures *captures = level->captures;
    char key[16];
    snprintf(key, sizeof key, "%d", outer->id);
    const json_t *known = json_object_get(captures->by_id, key);
    int64_t index =
        known ? json_integer_value(known) : (int64_t)(captures->list.length / sizeof(Capture));
    if (!known && reader_append(reader, &captures->list, &(Capture){outer}, sizeof(Capture)))
        reader_enter(reader, captures->by_id, key, index);
    if (!reader_ok(reader))
        return scope_placeholder();
    const Value **inner = &((Capture *)captures->list.data)[index].inner[level->position];
    if (!*inner)
        *inner = scope_add_value(reader, level->graph, NULL, VALUE_REQUEST);
    return *inner ? *inner : scope_placeholder();
}

/* Makes a value of `owner` readable in `level`, which is the same or lies within it. */
static const Value *carry_in(Reader *reader, Level *level, const Level *owner, const Value *value) {
    if (level == owner || value == scope_placeholder())
        return value;
    if (value->kind == VALUE_CONSTANT && value_bytes(value) <= ONNX_CONSTANT_BYTES)
        return add_constant(reader, level->graph, NULL, value->dtype, &value->shape,
                            value->constant);
    return capture(reader, level, carry_in(reader, level->outer, owner, value));
}

const Value *scope_find(Scope *scope, const char *name) {
    Reader *reader = scope->reader;
    for (const Scope *owner = scope; owner && reader_ok(reader); owner = owner->outer) {
        const json_t *entry = json_object_get(owner->names, name);
        if (!entry)
            continue;
        json_int_t id = json_integer_value(entry);
        if (id < 0)
            return id == LEFT_OUT ? NULL : scope_placeholder();
        return carry_in(reader, scope->level, owner->level, owner->level->graph->values[id]);
    }
    READER_INVALID(reader, "\"%.80s\" is read, but nothing defines it, or it depends on itself",
                   name);
    return scope_placeholder();
}

/* The weights of subgraphs, too, are inputs of the main graph. */
static const Value *add_weight(Scope *scope, const char *name, Tensor *tensor) {
    Reader *reader = scope->reader;
    Level *top = scope->level;
    while (top->outer)
        top = top->outer;
    Value *value =
        scope_add_value(reader, top->graph, top == scope->level ? name : NULL, VALUE_STORED);
    if (!value || !reader_has(reader, graph_add_input(top->graph, value) ? value : NULL) ||
        !reader_append(reader, &reader->weights, tensor, sizeof *tensor))
        return scope_placeholder();
    value->dtype = tensor->dtype;
    value->shape = tensor->shape;
    *tensor = (Tensor){0};
    return carry_in(reader, scope->level, top, value);
}

const Value *scope_add_tensor(Scope *scope, const char *name, Tensor *tensor) {
    const Value *value =
        tensor->bytes > ONNX_CONSTANT_BYTES
            ? add_weight(scope, name, tensor)
            : scope_constant(scope, name, tensor->dtype, &tensor->shape, tensor->data);
    tensor_release(tensor);
    return value;
}
