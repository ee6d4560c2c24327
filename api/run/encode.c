/* A finished Job becomes a Reply. */
#include "api/json_write.h"
#include "api/run/request.h"
#include "api/tensor_json.h"
#include "kernels/core/util.h"

/* Rough sizes of the parts of a reply's text. */
enum { BASE_BYTES = 1024, OUTPUT_BYTES = 128, STEP_BYTES = 160 };

/* That many take seconds to print, and half a gigabyte. */
enum { MOST_PRINTED_ELEMENTS = 50000000 };

bool run_streams(const RunRequest *request) {
    return request->streams;
}

static bool is_streamed(const RunRequest *request, int output) {
    return request->streams && request->job->repeat->outputs[output] == RETAIN_EACH;
}

static size_t data_bytes(const RunRequest *request, int output, const Tensor *tensor) {
    if (!request->outputs[output].binary)
        return tensor_json_bytes(tensor);
    return request->streams ? tensor->bytes / 3 * 4 : 0;
}

size_t run_reply_text_bytes(const RunRequest *request) {
    const Job *job = request->job;
    size_t bytes = BASE_BYTES;
    if (job->status != STATUS_OK)
        return bytes;
    for (int i = 0; i < request->output_count; i++) {
        bytes += OUTPUT_BYTES;
        if (!job->outputs[i].store && !is_streamed(request, i))
            bytes += data_bytes(request, i, &job->outputs[i].tensor);
    }
    if (job->parameters.report == REPORT_STEPS || job->parameters.report == REPORT_PROFILE)
        bytes += (size_t)job->report.step_count * STEP_BYTES;
    return bytes;
}

/* Events are text, so there raw bytes are in base64. */
static Status write_output(const RunRequest *request, int index, const Tensor *tensor, Reply *reply,
                           Error *error) {
    Text *text = &reply->text;
    const ReplyOutput *wanted = &request->outputs[index];
    const JobOutput *output = &request->job->outputs[index];
    if (!output->store && !wanted->binary) {
        tensor_json_write(text, wanted->name, tensor);
        return STATUS_OK;
    }
    text_add(text, "{");
    tensor_json_write_head(text, wanted->name, tensor->dtype, &tensor->shape);
    if (output->store) {
        text_add(text, ",\"stored\":");
        json_write_string(text, output->store);
        text_add(text, "}");
        return STATUS_OK;
    }
    text_add(text, ",\"parameters\":{\"binary_data_size\":");
    json_write_integer(text, (int64_t)tensor->bytes);
    if (request->streams) {
        text_add(text, "},\"base64\":");
        json_write_base64(text, tensor->data, tensor->bytes);
        text_add(text, "}");
        return STATUS_OK;
    }
    text_add(text, "}}");
    reply->names_text_size = true;
    return reply_add_tensor(reply, tensor, error);
}

/* Adds to the count of a reply's elements. */
static Status count_printed(const RunRequest *request, int output, const Tensor *tensor,
                            int64_t *printed, Error *error) {
    if (!request->outputs[output].binary && !request->job->outputs[output].store)
        *printed += shape_count(&tensor->shape);
    if (*printed <= MOST_PRINTED_ELEMENTS)
        return STATUS_OK;
    return FAIL_AT(error, STATUS_TOO_LARGE, "outputs",
                   "a reply holds at most %d elements as JSON; ask for raw bytes "
                   "(binary_data_output), or `store` the output",
                   MOST_PRINTED_ELEMENTS);
}

Status run_encode_step(const RunRequest *request, int64_t step, const Tensor *outputs, Reply *reply,
                       Error *error) {
    size_t bytes = 0;
    int64_t printed = 0;
    for (int i = 0; i < request->output_count; i++) {
        if (!is_streamed(request, i))
            continue;
        TRY(count_printed(request, i, &outputs[i], &printed, error));
        bytes += OUTPUT_BYTES + data_bytes(request, i, &outputs[i]);
    }
    TRY(reply_reserve_text(reply, bytes, error));
    text_printf(&reply->text, "{\"step\":%lld,\"outputs\":[", (long long)step);
    for (int i = 0, written = 0; i < request->output_count; i++) {
        if (!is_streamed(request, i))
            continue;
        json_write_separator(&reply->text, written++);
        TRY(write_output(request, i, &outputs[i], reply, error));
    }
    text_add(&reply->text, "]}\n");
    return STATUS_OK;
}

static Status write_result(const RunRequest *request, Reply *reply, Error *error) {
    const Job *job = request->job;
    Text *text = &reply->text;
    int64_t printed = 0;
    for (int i = 0; i < request->output_count; i++)
        if (!is_streamed(request, i))
            TRY(count_printed(request, i, &job->outputs[i].tensor, &printed, error));
    TRY(reply_reserve_text(reply, run_reply_text_bytes(request), error));
    text_add(text, "{\"model_name\":");
    json_write_string(text, request->model_name);
    if (request->is_v2) {
        text_add(text, ",\"model_version\":\"");
        json_write_integer(text, request->model ? request->model->version : 1);
        text_add(text, "\"");
    }
    if (request->id) {
        text_add(text, ",\"id\":");
        if (request->id_is_number)
            text_add(text, request->id);
        else
            json_write_string(text, request->id);
    }
    text_add(text, ",\"outputs\":[");
    for (int i = 0, written = 0; i < request->output_count; i++) {
        if (is_streamed(request, i))
            continue;
        json_write_separator(text, written++);
        TRY(write_output(request, i, &job->outputs[i].tensor, reply, error));
    }
    text_add(text, "]");
    if (request->counts_steps)
        text_printf(text, ",\"steps\":%lld", (long long)job->repeat->steps);
    if (job->parameters.report != REPORT_NONE && request->is_v2) {
        text_add(text, ",\"parameters\":");
        report_write_scalars(text, request);
    } else if (job->parameters.report != REPORT_NONE) {
        text_add(text, ",\"report\":");
        report_write(text, request);
    }
    text_add(text, reply->names_text_size ? "}" : "}\n");
    reply->http_status = 200;
    reply->content_type = reply->names_text_size ? "application/octet-stream" : "application/json";
    return text->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

void run_encode(RunRequest *request, Reply *reply) {
    const Job *job = request->job;
    if (request->statistics)
        statistics_add(request->statistics, job, clock_ns() - request->arrived_ns);
    Error error;
    if (job->status != STATUS_OK) {
        error = job->error;
        model_locate_error(request->model, request_calls(request), &error);
    } else if (write_result(request, reply, &error) == STATUS_OK) {
        return;
    }
    reply_error(reply, &error);
}
