/* A user of libtensorpost, for the tests behind HAProxy. It repeats one kind of work until its
 * standard input closes, and prints a line for each success. It retries nothing itself, and exits
 * with 1 at the first failure or wrong answer.
 *
 *   deploy_traffic put|run|job|held small|large NAME */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorpost.h>
#include <unistd.h>

/* A large body does not fit in the proxy's buffer, so only the client can send it again. */
enum { SMALL_COUNT = 4, LARGE_COUNT = 1 << 16, PAUSE_MS = 10 };

typedef struct Round {
    tp_client *client;
    char name[64];
    int64_t count;
    int32_t values[LARGE_COUNT]; /* they count up from the round's number */
} Round;

static void require(bool is_true, const Round *round, const char *otherwise) {
    if (is_true)
        return;
    fprintf(stderr, "%s: %s\n", round->name, otherwise);
    _exit(EXIT_FAILURE);
}

static void check(tp_status status, const Round *round) {
    require(status == TP_OK, round, tp_last_error(round->client)->message);
}

static tp_request *negation(const Round *round) {
    tp_request *request = tp_request_op("Neg");
    tp_input(request, "x", TP_INT32, 1, &round->count, round->values,
             (size_t)round->count * sizeof(int32_t));
    return request;
}

/* Also destroys the result. */
static void check_negated(tp_result *result, const Round *round) {
    const tp_tensor *tensor = tp_result_tensor(result, 0);
    require(tensor && tensor->count == (size_t)round->count, round, "a wrong size");
    const int32_t *values = tensor->data;
    for (int64_t i = 0; i < round->count; i++)
        require(values[i] == -round->values[i], round, "a wrong value");
    tp_result_destroy(result);
}

static void put(const Round *round) {
    check(tp_put_tensor(round->client, round->name, TP_INT32, 1, &round->count, round->values,
                        (size_t)round->count * sizeof(int32_t)),
          round);
}

static void run(const Round *round) {
    tp_request *request = negation(round);
    tp_result *result;
    check(tp_run(round->client, request, &result), round);
    check_negated(result, round);
    tp_request_destroy(request);
}

static void job(const Round *round) {
    tp_request *request = negation(round);
    char id[TP_JOB_ID_BYTES];
    check(tp_job_start(round->client, request, id), round);
    tp_result *result;
    check(tp_job_wait(round->client, id, -1, &result), round);
    check_negated(result, round);
    tp_request_destroy(request);
}

/* A result that stays on the device of one replica. */
static void held(const Round *round) {
    tp_request *request = negation(round);
    tp_output_store(request, "Y", round->name);
    check(tp_run(round->client, request, NULL), round);
    tp_result *result;
    check(tp_get_tensor(round->client, round->name, &result), round);
    check_negated(result, round);
    tp_request_destroy(request);
}

typedef void Work(const Round *round);

static Work *work_named(const char *name) {
    static const struct {
        const char *name;
        Work *work;
    } kinds[] = {{"put", put}, {"run", run}, {"job", job}, {"held", held}};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(name, kinds[i].name) == 0)
            return kinds[i].work;
    }
    return NULL;
}

int main(int count, char **arguments) {
    Work *work = count == 4 ? work_named(arguments[1]) : NULL;
    if (!work) {
        fputs("usage: deploy_traffic put|run|job|held small|large NAME\n", stderr);
        return 2;
    }
    static Round round;
    round.client = tp_client_create(NULL);
    round.count = strcmp(arguments[2], "large") == 0 ? LARGE_COUNT : SMALL_COUNT;

    struct pollfd input = {STDIN_FILENO, POLLIN};
    for (int32_t number = 0; poll(&input, 1, PAUSE_MS) == 0; number++) {
        snprintf(round.name, sizeof round.name, "%s/%d", arguments[3], number);
        for (int32_t i = 0; i < round.count; i++)
            round.values[i] = number + i;
        work(&round);
        printf("%s %s\n", round.name, tp_last_replica(round.client));
        fflush(stdout);
    }
    tp_client_destroy(round.client);
    return EXIT_SUCCESS;
}
