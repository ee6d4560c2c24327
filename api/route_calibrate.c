/* POST /v1/models/{name}/calibrate. It runs the samples three times: natively, to see the
 * activations, and then in int8 and fp8 with the new ranges. All of it waits on a worker. */
#include <math.h>
#include <stdlib.h>

#include "api/json_write.h"
#include "api/routes.h"
#include "api/run/request.h"

typedef struct Calibrator {
    Call *call;
    Model *model; /* a reference: the model as it was, and then as calibrated */
    Calibration *calibration;
    RunRequest *native;
    Error *error;
} Calibrator;

/* Whatever happens, the caller destroys `*request`. */
static Status run_samples(const Calibrator *calibrator, Precision precision, RunRequest **request) {
    RunSource source = route_run_source(calibrator->call, calibrator->model);
    source.calibrates = true;
    source.observes = precision == PRECISION_NATIVE;
    TRY(run_decode(&source, request, calibrator->error));
    Job *job = run_job(*request);
    job->parameters.plan.precision = precision;
    job->parameters.plan.strict = false;
    if (scheduler_run(calibrator->call->api->scheduler, job) == STATUS_OK)
        return STATUS_OK;
    *calibrator->error = job->error;
    model_locate_error(calibrator->model, calibrator->model->calls, calibrator->error);
    return job->status;
}

static int node_of_site(const Model *model, int site) {
    return model_calling_node(model->calls, model->sites[site]->origins[0].index);
}

static Status count_activations(const Calibrator *calibrator) {
    const Model *model = calibrator->model;
    JobOutput *seen = calibrator->native->job->outputs + model->graph->output_count;
    for (int i = 0; i < model->site_count; i++) {
        Tensor *tensor = &seen[i].tensor;
        if (dtype_in(tensor->dtype, TYPES_FLOAT) &&
            !histogram_add(&calibrator->calibration->activations[i].histogram, tensor))
            return INVALID(calibrator->error, "inputs",
                           "these samples bring a NaN or an infinity to the %s at nodes[%d]; "
                           "calibrate with samples that keep it finite",
                           model->sites[i]->op->name, node_of_site(model, i));
        tensor_release(tensor);
    }
    calibrator->calibration->calls = 1;
    return STATUS_OK;
}

static void write_real(Text *text, const char *key, double number) {
    if (isfinite(number))
        text_printf(text, ",\"%s\":%.9g", key, number);
    else
        text_printf(text, ",\"%s\":null", key);
}

static void write_activations(Text *text, const Model *model, const Calibration *calibration) {
    for (int i = 0; i < model->site_count; i++) {
        json_write_separator(text, i);
        text_printf(text, "{\"node\":%d,\"op\":\"%s\"", node_of_site(model, i),
                    model->sites[i]->op->name);
        write_real(text, "maximum", calibration->activations[i].histogram.maximum);
        write_real(text, "range", calibration->activations[i].range);
        text_add(text, "}");
    }
}

/* An output's shape may depend on data, and then the two need not be comparable. */
static void write_difference(Text *text, const Tensor *actual, const Tensor *native) {
    bool comparable = shape_equal(&actual->shape, &native->shape);
    int64_t count = comparable ? shape_count(&native->shape) : 0;
    double squares = comparable ? 0 : NAN, native_squares = 0, largest = 0;
    for (int64_t i = 0; i < count; i++) {
        double wanted = dtype_load(native->dtype, native->data, i);
        double difference = fabs(dtype_load(actual->dtype, actual->data, i) - wanted);
        squares += difference * difference;
        native_squares += wanted * wanted;
        largest = fmax(largest, difference);
    }
    write_real(text, "relative", squares == 0 ? 0 : sqrt(squares / native_squares));
    write_real(text, "max_absolute", isnan(squares) ? NAN : largest);
}

static Status write_cost(const Calibrator *calibrator, Precision precision) {
    const Model *model = calibrator->model;
    Text *text = &calibrator->call->reply.text;
    RunRequest *request = NULL;
    Status status = run_samples(calibrator, precision, &request);
    text_printf(text, "\"%s\":[", precision_name(precision));
    for (int i = 0, written = 0; status == STATUS_OK && i < model->graph->output_count; i++) {
        const Tensor *native = &calibrator->native->job->outputs[i].tensor;
        if (!dtype_in(native->dtype, TYPES_FLOAT))
            continue;
        json_write_separator(text, written++);
        text_add(text, "{\"name\":");
        json_write_string(text, model->outputs[i].declared.name);
        write_difference(text, &request->job->outputs[i].tensor, native);
        text_add(text, "}");
    }
    text_add(text, "]");
    run_destroy(request);
    if (status != STATUS_OK)
        error_prefix(calibrator->error, "the samples are kept, but their run in %s failed: ",
                     precision_name(precision));
    /* A client sends again what gets these, and the samples would count twice. */
    if (status == STATUS_BUSY || status == STATUS_UNAVAILABLE)
        status = calibrator->error->status = STATUS_INTERNAL;
    return status;
}

static Status write_reply(const Calibrator *calibrator) {
    Text *text = &calibrator->call->reply.text;
    text_add(text, "{\"name\":");
    json_write_string(text, calibrator->model->name);
    text_printf(text, ",\"method\":\"%s\",\"calls\":%lld,\"activations\":[",
                RANGE_METHOD_NAMES[calibrator->native->method],
                (long long)calibrator->calibration->calls);
    write_activations(text, calibrator->model, calibrator->calibration);
    text_add(text, "],\"errors\":{");
    TRY(write_cost(calibrator, PRECISION_INT8));
    text_add(text, ",");
    TRY(write_cost(calibrator, PRECISION_FP8));
    text_add(text, "}}\n");
    return call_reply(calibrator->call, CONTENT_JSON, calibrator->error);
}

static Status calibrate(Calibrator *calibrator) {
    const Call *call = calibrator->call;
    Error *error = calibrator->error;
    if (calibrator->model->is_shared)
        return FAIL(error, STATUS_FORBIDDEN,
                    "\"%.200s\" comes from --models, for every key, and is read-only; PUT a "
                    "stored graph whose one node calls it, and calibrate that",
                    call->name);
    TRY(calibration_create(calibrator->model, &calibrator->calibration, error));
    TRY(run_samples(calibrator, PRECISION_NATIVE, &calibrator->native));
    TRY(count_activations(calibrator));
    Model *calibrated;
    TRY(registry_calibrate(call->api->registry, call->owner, call->name, calibrator->calibration,
                           calibrator->native->method, &calibrated, error));
    model_release(calibrator->model);
    calibrator->model = calibrated;
    return write_reply(calibrator);
}

Status route_model_calibrate(Call *call, Error *error) {
    Calibrator calibrator = {.call = call, .error = error};
    TRY(registry_look(call->api->registry, error));
    TRY(call_acquire_model(call, &calibrator.model, error));
    Status status = calibrate(&calibrator);
    run_destroy(calibrator.native);
    free(calibrator.calibration);
    model_release(calibrator.model);
    return status;
}
