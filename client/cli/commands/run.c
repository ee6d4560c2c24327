/* tensorpost run. */
#include <string.h>

#include "client/cli/command.h"
#include "client/cli/commands/follow.h"
#include "client/cli/json.h"
#include "client/cli/progress.h"
#include "client/cli/run/deliver.h"
#include "client/cli/run/ranking.h"
#include "client/cli/session.h"
#include "client/cli/terminal.h"

static bool print_step(void *context, int64_t step, const tp_result *outputs) {
    (void)context;
    progress_hide_calls(true);
    deliver_step(step, outputs);
    return !process_is_interrupted();
}

static void detach(const Target *target, const Places *places) {
    for (int i = 0; i < places->count; i++)
        if (places->items[i].format)
            quit(EXIT_USAGE, "a detached job writes no file; give %s to `tensorpost jobs wait`",
                 places->items[i].path);
    char id[TP_JOB_ID_BYTES];
    session_check(tp_job_start(session(), target->request, id));
    const char *replica = tp_last_replica(session());
    /* The id takes the replica along, so that another process finds the job behind a balancer. */
    const char *whole = *replica ? printed("%s@%s", id, replica) : id;
    if (!json_answer(own_json(json_pack("{ss}", "id", whole))))
        SAY("%s\n", whole);
}

static const json_t *loop_of(const Target *target) {
    return target->kind == TARGET_GRAPH ? json_object_get(target->described, "repeat") : NULL;
}

/* Only a job tells its progress, and only fits and loops have any. */
static bool is_worth_a_bar(const Target *target) {
    bool is_fit = target->kind == TARGET_OP &&
                  (path_ends_with(target->name, "Fit") || strcmp(target->name, "TSNE") == 0);
    return progress_is_shown() && (is_fit || loop_of(target) || option_is_set(OPTION_REPEAT));
}

static tp_result *run(const Target *target) {
    tp_result *result;
    bool streams =
        option_is_set(OPTION_STREAM) || json_is_true(json_object_get(loop_of(target), "stream"));
    if (streams && top_option() && !option_is_set(OPTION_LAST))
        quit(EXIT_USAGE, "%s does not apply to the steps of a stream; name an output with --last",
             top_option());
    if (streams)
        return session_take(tp_stream(session(), target->request, print_step, NULL, &result),
                            &result);
    /* A stored graph may stream by default. */
    if (option_is_set(OPTION_REPEAT))
        tp_request_json(target->request, "{\"repeat\": {\"stream\": false}}");
    if (is_worth_a_bar(target)) {
        char id[TP_JOB_ID_BYTES];
        session_check(tp_job_start(session(), target->request, id));
        return job_follow(id, true);
    }
    tp_status status = tp_run(session(), target->request, &result);
    if (status == TP_ERROR_ARGUMENT && strstr(tp_last_error(session())->message, "tp_stream"))
        quit(EXIT_USAGE, "%s streams its steps; add --stream", target->name);
    return session_take(status, &result);
}

ExitCode command_run(Words arguments) {
    if (option_is_set(OPTION_STREAM) && option_is_set(OPTION_DETACH))
        quit(EXIT_USAGE, "a job cannot stream; give --stream or --detach");
    Places places = places_read(true);
    Target target = target_find(arguments.items[0]);
    target_bind(&target, (Words){arguments.count - 1, arguments.items + 1});
    places_ask(&places, &target);
    if (option_is_set(OPTION_DETACH)) {
        detach(&target, &places);
        return EXIT_OK;
    }
    const tp_result *result = run(&target);
    deliver(&places, tensors_of(result), result);
    return EXIT_OK;
}
