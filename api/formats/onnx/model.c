/* A whole ModelProto: its declared inputs and outputs, and the refusal of what is unsupported. */
#include <stdlib.h>
#include <string.h>

#include "api/formats/detect.h"
#include "api/formats/onnx/reader.h"
#include "kernels/core/util.h"

/* Before it, every initializer had to be listed as an input, so that did not make it one. */
enum { IR_WITH_DEFAULTS = 4 };
enum { IR_VERSION_TAG = MODEL_IR_VERSION << 3, LIST_BYTES = 480 };
#define LEAST_ALLOWANCE (32 * MIB)

static const struct {
    int field;
    const char *words;
} foreign_kinds[] = {{TYPE_SEQUENCE, "sequences"},
                     {TYPE_MAP, "maps"},
                     {TYPE_SPARSE, "sparse tensors"},
                     {TYPE_OPTIONAL, "optional values"}};

static const char *keep_string(Reader *reader, const char *string) {
    const char *copy = region_string(&reader->model->graph->region, string);
    return reader_has(reader, copy) ? copy : "";
}

static void read_sizes(Reader *reader, Span shape, OnnxPort *port) {
    port->has_shape = shape.at != NULL;
    for (Span axis; proto_next(&shape, SHAPE_DIMENSION, &axis); port->shape.rank++) {
        if (port->shape.rank == SHAPE_MAX_RANK) {
            reader_lacks(reader, "more than %d axes", SHAPE_MAX_RANK);
            return;
        }
        int64_t size = max_i64(proto_integer(axis, DIMENSION_SIZE, -1), -1);
        const char *name = reader_field(reader, axis, DIMENSION_NAME);
        port->shape.dims[port->shape.rank] = size;
        if (size < 0 && *name)
            port->axis_names[port->shape.rank] = keep_string(reader, name);
    }
}

static void read_port(Reader *reader, Span info, bool is_input, OnnxPort *port) {
    port->name = keep_string(reader, reader_field(reader, info, INFO_NAME));
    Span type = proto_bytes(info, INFO_TYPE);
    for (int i = 0; i < COUNT_OF(foreign_kinds); i++) {
        if (proto_bytes(type, foreign_kinds[i].field).at) {
            reader_lacks(reader, "%s", foreign_kinds[i].words);
            return;
        }
    }
    Span tensor = proto_bytes(type, TYPE_TENSOR);
    int64_t code = proto_integer(tensor, TENSOR_TYPE_ELEMENT, 0);
    if (code != 0)
        port->dtype = tensors_dtype(reader, code);
    else if (is_input)
        READER_INVALID(reader, "the input \"%.80s\" has no datatype", port->name);
    read_sizes(reader, proto_bytes(tensor, TENSOR_TYPE_SHAPE), port);
}

/* NULL after an error. */
static OnnxPort *allocate_ports(Reader *reader, Span graph, int field) {
    size_t count = proto_count(graph, field);
    if (count > GRAPH_MAX_NODES)
        reader_fail(reader, STATUS_TOO_LARGE, "the model has more than %d inputs or outputs",
                    GRAPH_MAX_NODES);
    OnnxPort *ports =
        reader_ok(reader) ? REGION_NEW(&reader->model->graph->region, OnnxPort, count) : NULL;
    return reader_has(reader, ports) ? ports : NULL;
}

static void read_inputs(Scope *scope, Span graph, bool has_defaults) {
    Reader *reader = scope->reader;
    OnnxModel *model = reader->model;
    json_t *fixed = json_object();
    for (Span rest = graph, tensor; !has_defaults && proto_next(&rest, GRAPH_INITIALIZER, &tensor);)
        reader_enter(reader, fixed, reader_field(reader, tensor, TENSOR_NAME), 0);
    model->inputs = allocate_ports(reader, graph, GRAPH_INPUT);
    for (Span info; model->inputs && proto_next(&graph, GRAPH_INPUT, &info);) {
        if (json_object_get(fixed, reader_field(reader, info, INFO_NAME)))
            continue;
        OnnxPort *port = &model->inputs[model->input_count++];
        read_port(reader, info, true, port);
        Value *value = scope_add_value(reader, model->graph, port->name, VALUE_REQUEST);
        if (!value || !reader_has(reader, graph_add_input(model->graph, value) ? value : NULL))
            break;
        value->dtype = port->dtype;
        scope_bind(scope, port->name, value);
    }
    json_decref(fixed);
}

static void declare_outputs(Reader *reader, Span graph) {
    OnnxModel *model = reader->model;
    json_t *seen = json_object();
    model->outputs = allocate_ports(reader, graph, GRAPH_OUTPUT);
    for (Span info; model->outputs && proto_next(&graph, GRAPH_OUTPUT, &info);) {
        OnnxPort *port = &model->outputs[model->output_count++];
        read_port(reader, info, false, port);
        if (json_object_get(seen, port->name))
            READER_INVALID(reader, "the output \"%.80s\" is listed twice", port->name);
        reader_enter(reader, seen, port->name, 0);
    }
    if (model->output_count == 0)
        READER_INVALID(reader, "the model has no outputs");
    json_decref(seen);
}

static void read_model(Reader *reader, Span file) {
    OnnxModel *model = reader->model;
    Span graph = proto_bytes(file, MODEL_GRAPH);
    if (!graph.at || proto_count(file, MODEL_OPSET) == 0)
        READER_INVALID(reader, "the ONNX file has no %s, so it may be cut off; send the whole file",
                       graph.at ? "opset" : "graph");
    model->opset = functions_opset(reader, file, MODEL_OPSET);
    functions_index(reader, file);
    Level level = {model->graph};
    Scope scope = {reader, &level, NULL, json_object(), NULL, model->opset};
    read_inputs(&scope, graph, proto_integer(file, MODEL_IR_VERSION, 0) >= IR_WITH_DEFAULTS);
    declare_outputs(reader, graph);
    graphs_read_initializers(&scope, graph);
    graphs_read_nodes(&scope, graph, GRAPH_NODE);
    graphs_read_outputs(&scope, graph);
    json_decref(scope.names);
}

/* It replaces any later error, which what is unsupported may have caused. */
static void refuse_unsupported(Reader *reader) {
    size_t left = json_object_size(reader->unsupported);
    if (left == 0)
        return;
    Text list = {0};
    const char *words;
    json_t *unused;
    json_object_foreach (reader->unsupported, words, unused) {
        if (list.length + strlen(words) > LIST_BYTES)
            break;
        text_printf(&list, "%s%s", list.length > 0 ? ", " : "", words);
        left--;
    }
    if (left > 0)
        text_printf(&list, " and %zu more", left);
    reader->status =
        FAIL(reader->error, STATUS_UNSUPPORTED,
             "the model needs what this server lacks: %s; GET /v1/ops lists the ops that it has",
             text_string(&list));
    if (list.failed)
        reader->status = FAIL_NO_MEMORY(reader->error);
    text_destroy(&list);
}

/* Hands the model its arrays, so that onnx_destroy frees them whatever has happened. */
static void finish_reader(Reader *reader) {
    OnnxModel *model = reader->model;
    model->weights = (Tensor *)reader->weights.data;
    model->weight_count = (int)(reader->weights.length / sizeof(Tensor));
    model->initializers = (OnnxInitializer *)reader->initializers.data;
    model->initializer_count = (int)(reader->initializers.length / sizeof(OnnxInitializer));
    model->node_names = (const char **)reader->node_names.data;
    model->named_count = (int)(reader->node_names.length / sizeof(const char *));
    model->subgraphs = (Graph **)reader->subgraphs.data;
    model->subgraph_count = (int)(reader->subgraphs.length / sizeof(Graph *));
    for (size_t i = 0; i < reader->opened.length / sizeof(Tensor); i++)
        tensor_release((Tensor *)reader->opened.data + i);
    text_destroy(&reader->opened);
    json_decref(reader->opened_by_path);
    json_decref(reader->functions_by_name);
    json_decref(reader->unsupported);
    region_destroy(&reader->scratch);
}

bool onnx_recognise(const void *data, size_t bytes) {
    return bytes > 0 && *(const char *)data == IR_VERSION_TAG &&
           (bytes == 1 || ((const char *)data)[1] != 0);
}

Status onnx_read(Buffer *buffer, const void *data, size_t bytes, const OnnxFiles *files,
                 OnnxModel **model, Error *error) {
    *model = NULL;
    Span file = {data, bytes};
    if (!onnx_recognise(data, bytes))
        return format_refuse_as_model(data, bytes, error);
    TRY(proto_check(file, error));
    Reader reader = {calloc(1, sizeof(OnnxModel)), buffer, files, .error = error,
                     .allowance = LEAST_ALLOWANCE + 2 * bytes};
    if (!reader.model)
        return FAIL_NO_MEMORY(error);
    reader.model->graph = graph_create();
    reader.opened_by_path = json_object();
    reader.functions_by_name = json_object();
    reader.unsupported = json_object();
    if (reader_has(&reader, reader.model->graph))
        read_model(&reader, file);
    refuse_unsupported(&reader);
    finish_reader(&reader);
    if (reader_ok(&reader))
        *model = reader.model;
    else
        onnx_destroy(reader.model);
    return reader.status;
}

void onnx_destroy(OnnxModel *model) {
    if (!model)
        return;
    for (int i = 0; i < model->input_count; i++)
        tensor_release(&model->inputs[i].fallback);
    for (int i = 0; i < model->weight_count; i++)
        tensor_release(&model->weights[i]);
    for (int i = 0; i < model->subgraph_count; i++)
        graph_destroy(model->subgraphs[i]);
    free(model->weights);
    free(model->initializers);
    free(model->subgraphs);
    free((void *)model->node_names);
    graph_destroy(model->graph);
    free(model);
}
