/* Runs that go on at the server while the client does something else, or is gone. */
#include <stdio.h>
#include <time.h>

#include "client/src/client.h"
#include "client/src/request.h"
#include "client/src/result.h"

/* The pauses between polls grow with the wait, and add at most an eighth to it. */
enum { LONGEST_PAUSE_MS = 500, PAUSE_SHARE = 8 };

tp_status tp_job_start(tp_client *client, tp_request *request, char id[TP_JOB_ID_BYTES]) {
    id[0] = '\0';
    if (!client)
        return TP_ERROR_MEMORY;
    Message message;
    tp_result *started = NULL;
    tp_status status = request_message(request, &message, client_failure(client));
    message.reply = REPLY_JOB;
    message.prefers_job = true;
    message.repetition = REPEAT_NEVER;
    if (status == TP_OK)
        status = client_exchange(client, &message, &started);
    if (status == TP_OK)
        snprintf(id, TP_JOB_ID_BYTES, "%s", tp_result_job(started)->id);
    tp_result_destroy(started);
    return status;
}

static tp_status ask(tp_client *client, const char *method, const char *id, tp_result **result) {
    if (result)
        *result = NULL;
    if (!client)
        return TP_ERROR_MEMORY;
    if (!id || !*id)
        return failure_set(client_failure(client), TP_ERROR_ARGUMENT, "the job's id is empty");
    Message message = {method, "/v1/jobs/", id, .reply = REPLY_JOB, .job = id};
    return client_exchange(client, &message, result);
}

tp_status tp_job_poll(tp_client *client, const char *id, tp_result **result) {
    return ask(client, "GET", id, result);
}

tp_status tp_job_cancel(tp_client *client, const char *id) {
    return ask(client, "DELETE", id, NULL);
}

static void pause_for(int64_t ms) {
    nanosleep(&(struct timespec){.tv_nsec = ms * 1000000}, NULL);
}

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static tp_status await_end(tp_client *client, const char *id, long timeout_ms, tp_result **ended) {
    int64_t started = client_now_ms();
    for (;;) {
        tp_status status = tp_job_poll(client, id, ended);
        if (status != TP_OK || tp_result_job(*ended)->state > TP_JOB_RUNNING)
            return status;
        tp_result_destroy(*ended);
        *ended = NULL;
        int64_t waited = client_now_ms() - started;
        int64_t left = timeout_ms < 0 ? LONGEST_PAUSE_MS : timeout_ms - waited;
        if (left <= 0)
            return failure_set(client_failure(client), TP_ERROR_TIMEOUT,
                               "the job did not end within %ld ms, and goes on", timeout_ms);
        pause_for(least(least(waited / PAUSE_SHARE + 1, LONGEST_PAUSE_MS), left));
    }
}

tp_status tp_job_wait(tp_client *client, const char *id, long timeout_ms, tp_result **result) {
    tp_result *ended;
    tp_status status = await_end(client, id, timeout_ms, &ended);
    if (status == TP_OK && tp_result_job(ended)->state != TP_JOB_SUCCEEDED)
        status = result_explain_job(ended, client_failure(client));
    if (result)
        *result = status == TP_OK ? ended : NULL;
    if (!result || status != TP_OK)
        tp_result_destroy(ended);
    return status;
}
