/* tensorpost jobs. An id may end with @REPLICA, as `run --detach` prints it. */
#include <poll.h>
#include <string.h>

#include "client/cli/command.h"
#include "client/cli/commands/follow.h"
#include "client/cli/json.h"
#include "client/cli/progress.h"
#include "client/cli/run/deliver.h"
#include "client/cli/session.h"
#include "client/cli/terminal.h"
#include "kernels/core/util.h"

enum { LONGEST_PAUSE_MS = 200, PAUSE_SHARE = 8, CANCEL_MS = 10000, MS = 1000000 };

/* Aims the client at the job's replica, and returns the bare id. */
static const char *aim_at(const char *word) {
    const char *sign = strchr(word, '@');
    session_check(
        tp_client_set_replica(session(), sign ? sign + 1 : option_text(OPTION_REPLICA, NULL)));
    return printed("%.*s", (int)strcspn(word, "@"), word);
}

/* On a client of its own, which keeps the session's error and pays no heed to Ctrl-C. */
static bool drop_job(const char *id) {
    tp_client *client = session_create(session_url());
    tp_client_set_progress(client, NULL, NULL);
    tp_client_set_timeouts(client, 0, CANCEL_MS);
    if (*tp_last_replica(session()))
        tp_client_set_replica(client, tp_last_replica(session()));
    return tp_job_cancel(client, id) == TP_OK;
}

static void leave(const char *id, bool is_ours) {
    if (is_ours && drop_job(id))
        note("The run is cancelled.");
    else
        note("The job goes on; `tensorpost jobs cancel %s` stops it.", id);
}

/* Returns once the job has ended. A finished job's poll carries its outputs. */
static tp_result *await_end(const char *id, bool is_ours) {
    double limit_ms = 1000 * option_seconds(OPTION_TIMEOUT, 0);
    for (int64_t start = clock_ns();;) {
        tp_result *result;
        tp_status status = tp_job_poll(session(), id, &result);
        const tp_job *job = tp_result_job(result);
        if (job && job->state > TP_JOB_RUNNING)
            return own_result(result);
        int64_t waited_ms = (clock_ns() - start) / MS;
        bool is_late = limit_ms > 0 && ((double)waited_ms > limit_ms || status == TP_ERROR_TIMEOUT);
        if (process_is_interrupted() || is_late)
            leave(id, is_ours);
        process_heed_interrupt();
        session_check(status);
        if (is_late || !job)
            quit(EXIT_UNREACHABLE, "the job did not end within %g s", limit_ms / 1000);
        progress_draw(job->state == TP_JOB_QUEUED ? "queued" : "running", job->progress, "");
        tp_result_destroy(result);
        poll(NULL, 0, (int)min_i64(waited_ms / PAUSE_SHARE + 1, LONGEST_PAUSE_MS));
    }
}

tp_result *job_follow(const char *id, bool is_ours) {
    progress_hide_calls(true);
    tp_result *result = await_end(id, is_ours);
    tp_status status = TP_OK;
    if (tp_result_job(result)->state != TP_JOB_SUCCEEDED)
        status = tp_job_wait(session(), id, 0, NULL); /* for the run's own error */
    if (is_ours)
        drop_job(id);
    session_check(status);
    return result;
}

static void add_job(Grid *grid, const json_t *job) {
    const json_t *error = json_object_get(json_object_get(job, "result"), "error");
    GRID_ROW(grid, json_text_at(job, "id"), json_text_at(job, "state"),
             printed("%.0f%%", 100 * json_number_at(job, "progress")), json_shown(error));
}

static Grid job_grid(void) {
    Grid grid = {.columns = 4, .flush_right = 1 << 2, .has_heading = true};
    GRID_ROW(&grid, "ID", "STATE", "PROGRESS", "");
    return grid;
}

ExitCode jobs_list(Words arguments) {
    (void)arguments;
    tp_result *result;
    const json_t *reply = json_of_result(session_take(tp_list_jobs(session(), &result), &result));
    if (json_answer(reply))
        return EXIT_OK;
    const json_t *jobs = json_object_get(reply, "jobs");
    Grid grid = job_grid();
    for (size_t i = 0; i < json_array_size(jobs); i++)
        add_job(&grid, json_array_get(jobs, i));
    if (json_array_size(jobs) > 0)
        grid_print(&grid);
    else
        note("There are no jobs. `tensorpost run --detach` starts one.");
    return EXIT_OK;
}

ExitCode jobs_show(Words arguments) {
    const char *id = aim_at(arguments.items[0]);
    tp_result *result;
    json_t *job = json_of_result(session_take(tp_job_poll(session(), id, &result), &result));
    if (tp_result_job(result)->state == TP_JOB_SUCCEEDED)
        json_object_del(job, "result"); /* its data is not in the JSON; `jobs wait` gives it */
    if (json_answer(job))
        return EXIT_OK;
    Grid grid = job_grid();
    add_job(&grid, job);
    grid_print(&grid);
    return EXIT_OK;
}

ExitCode jobs_wait(Words arguments) {
    Places places = places_read(false);
    const tp_result *result = job_follow(aim_at(arguments.items[0]), false);
    deliver(&places, tensors_of(result), result);
    return EXIT_OK;
}

ExitCode jobs_cancel(Words arguments) {
    json_t *done = own_json(json_array());
    for (int i = 0; i < arguments.count; i++) {
        session_check(tp_job_cancel(session(), aim_at(arguments.items[i])));
        json_array_append_new(done, json_of_text(arguments.items[i]));
    }
    json_answer(own_json(json_pack("{sO}", "cancelled", done)));
    return EXIT_OK;
}
