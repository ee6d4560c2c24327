/* What a model promises of its inputs, and whether it keeps its word on its outputs. */
#include "api/models/check.h"
#include "api/models/check/checker.h"

/* A request may replace an input that has a name, and a default need not be as it is declared. */
static Known know_input(const ModelInput *input) {
    const Declaration *declared = &input->declared;
    const StoredInfo *kept = input->constant ? stored_info(input->constant) : NULL;
    if (kept && !declared->name)
        return (Known){{.dtype = kept->dtype, .shape = kept->shape}, true};
    bool is_fixed = declaration_free_axes(declared) == 0 &&
                    shape_check(&declared->shape, &(Error){0}) == STATUS_OK &&
                    (!kept || shape_equal(&kept->shape, &declared->shape));
    return (Known){{.dtype = declared->dtype, .shape = declared->shape}, is_fixed};
}

/* Declared shapes are not compared: exporters get them wrong, and ONNX Runtime only warns. */
static Status check_outputs(const Model *model, const Known *outputs, Error *error) {
    for (int i = 0; i < model->graph->output_count; i++) {
        const Declaration *declared = &model->outputs[i].declared;
        DType made = outputs[i].value.dtype;
        if (made == DTYPE_NONE || declared->dtype == DTYPE_NONE || made == declared->dtype)
            continue;
        error_format(error, STATUS_INVALID_ARGUMENT,
                     "the output \"%.80s\" is declared %s, but the graph makes it %s; declare "
                     "that, or Cast it",
                     declared->name, dtype_name(declared->dtype), dtype_name(made));
        error_locate(error, "outputs[%d]", i);
        return STATUS_INVALID_ARGUMENT;
    }
    return STATUS_OK;
}

static Status check_ports_and_graph(Checker *checker, const Model *model) {
    const Graph *graph = model->graph;
    Known *inputs = REGION_NEW(&checker->region, Known, (size_t)graph->input_count);
    Known *outputs = REGION_NEW(&checker->region, Known, (size_t)graph->output_count);
    if (!inputs || !outputs)
        return FAIL_NO_MEMORY(checker->error);
    for (int i = 0; i < graph->input_count; i++)
        inputs[i] = know_input(&model->inputs[i]);
    Status status = check_graph(checker, graph, inputs, outputs);
    if (status != STATUS_OK) {
        model_locate_error(model, model->calls, checker->error);
        return status;
    }
    /* A stored graph declares no outputs. */
    return model->onnx ? check_outputs(model, outputs, checker->error) : STATUS_OK;
}

Status check_model(const Model *model, Error *error) {
    Checker checker = {model->graph, .effort = effort_begin(), .error = error};
    Status status = check_ports_and_graph(&checker, model);
    region_destroy(&checker.region);
    return status;
}
