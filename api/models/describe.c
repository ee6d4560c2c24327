/* A model's description, as JSON. */
#include "api/models/describe.h"

#include "api/json_write.h"

const char *describe_platform(const Model *model) {
    return model->onnx ? "onnx_onnxv1" : "tensorpost_graph";
}

void describe_sizes(Text *text, const Declaration *declared) {
    text_add(text, declared->has_shape ? "[" : "[-1");
    for (int axis = 0; declared->has_shape && axis < declared->shape.rank; axis++) {
        json_write_separator(text, axis);
        json_write_integer(text, declared->shape.dims[axis]);
    }
    text_add(text, "]");
}

void describe_port(Text *text, int index, const Declaration *declared) {
    text_add(text, index ? ",{\"name\":" : "{\"name\":");
    json_write_string(text, declared->name);
    text_printf(text, ",\"datatype\":\"%s\",\"shape\":",
                declared->dtype == DTYPE_NONE ? "UNKNOWN" : dtype_name(declared->dtype));
    describe_sizes(text, declared);
    text_add(text, "}");
}

void describe_model(Text *text, const Model *model) {
    text_add(text, "\"name\":");
    json_write_string(text, model->name);
    text_printf(text, ",\"versions\":[\"%lld\"],\"platform\":\"%s\",\"inputs\":[",
                (long long)model->version, describe_platform(model));
    for (int i = 0, written = 0; i < model->graph->input_count; i++)
        if (model_input_is_required(&model->inputs[i]))
            describe_port(text, written++, &model->inputs[i].declared);
    text_add(text, "],\"outputs\":[");
    for (int i = 0; i < model->graph->output_count; i++)
        describe_port(text, i, &model->outputs[i].declared);
    text_add(text, "]");
}
