/* Many requests at once: each gets its own answer, also when the server batches them. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/client/suite.h"

enum { CLIENTS = 64, WIDTH = 512, RUNS = 4, MAX_ROUNDS = 50 };

typedef struct Sender {
    float *x;
    float expected[WIDTH];
    pthread_barrier_t *start;
    int wrong;
    int batch_sizes[RUNS];
} Sender;

/* Stores a layer, and gives each sender its own input and the answer to it. */
static Sender *senders_create(void) {
    float *w = suite_random(WIDTH * WIDTH, 1), *b = suite_random(WIDTH, 2);
    for (int i = 0; i < WIDTH * WIDTH; i++)
        w[i] /= 8;
    size_t row_bytes = WIDTH * sizeof(float);
    REQUIRE_OK(
        tp_put_tensor(client, "client/w", TP_FP32, TP_SHAPE(WIDTH, WIDTH), w, WIDTH * row_bytes));
    REQUIRE_OK(tp_put_tensor(client, "client/b", TP_FP32, TP_SHAPE(WIDTH), b, row_bytes));
    Sender *senders = calloc(CLIENTS, sizeof *senders);
    REQUIRE(senders);
    for (int i = 0; i < CLIENTS; i++) {
        senders[i].x = suite_random(WIDTH, 100U + (unsigned)i);
        for (int out = 0; out < WIDTH; out++) {
            double sum = b[out];
            for (int in = 0; in < WIDTH; in++)
                sum += (double)w[out * WIDTH + in] * senders[i].x[in];
            senders[i].expected[out] = (float)(sum / 2 * (1 + erf(sum / sqrt(2))));
        }
    }
    free(w);
    free(b);
    return senders;
}

static void senders_destroy(Sender *senders) {
    for (int i = 0; i < CLIENTS; i++)
        free(senders[i].x);
    free(senders);
    REQUIRE_OK(tp_delete_tensor(client, "client/w"));
    REQUIRE_OK(tp_delete_tensor(client, "client/b"));
}

static tp_request *layer_request(const float *x) {
    tp_request *request = tp_request_graph();
    tp_input(request, "x", TP_FP32, TP_SHAPE(1, WIDTH), x, WIDTH * sizeof *x);
    tp_input_stored(request, "w", "client/w");
    tp_input_stored(request, "b", "client/b");
    tp_node(request, "Linear", TP_NAMES("x", "w", "b"), TP_NAMES("h"));
    tp_node(request, "Gelu", TP_NAMES("h"), TP_NAMES("y"));
    return request;
}

/* CUnit is not for threads, so this only records what it saw. */
static void *send_runs(void *argument) {
    Sender *sender = argument;
    tp_client *own = tp_client_create(NULL);
    tp_request *request = layer_request(sender->x);
    pthread_barrier_wait(sender->start);
    for (int run = 0; run < RUNS; run++) {
        tp_result *result;
        if (tp_run(own, request, &result) != TP_OK)
            puts(tp_last_error(own)->message);
        sender->wrong += !suite_close(tp_result_tensor(result, 0), sender->expected, WIDTH);
        sender->batch_sizes[run] = result ? tp_result_report(result)->batch_size : 0;
        tp_result_destroy(result);
    }
    tp_request_destroy(request);
    tp_client_destroy(own);
    return NULL;
}

/* Counts replies by batch size in `seen`, and returns how many were batched. */
static int send_round(Sender *senders, int seen[CLIENTS + 1]) {
    pthread_t threads[CLIENTS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, CLIENTS);
    for (int i = 0; i < CLIENTS; i++) {
        senders[i].start = &start;
        if (pthread_create(&threads[i], NULL, send_runs, &senders[i]) != 0)
            abort();
    }
    for (int i = 0; i < CLIENTS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&start);

    int batched = 0;
    for (int i = 0; i < CLIENTS; i++) {
        REQUIRE(senders[i].wrong == 0);
        for (int run = 0; run < RUNS; run++) {
            int size = senders[i].batch_sizes[run];
            REQUIRE(size >= 1 && size <= CLIENTS);
            seen[size]++;
            batched += size > 1;
        }
    }
    return batched;
}

TEST(batching, sixty_four_clients_each_get_their_own_answer) {
    Sender *senders = senders_create();
    int seen[CLIENTS + 1] = {0};
    int batched = 0;
    for (int round = 0; round < MAX_ROUNDS && (round < 2 || batched == 0); round++)
        batched += send_round(senders, seen);
    printf("replies by batch size:");
    for (int size = 1; size <= CLIENTS; size++)
        if (seen[size] > 0)
            printf(" %d:%d", size, seen[size]);
    printf(" ");
    CU_ASSERT(batched > 0);
    senders_destroy(senders);
}

TEST(batching, one_client_has_many_calls_in_flight) {
    Sender *senders = senders_create();
    tp_request *request = layer_request(senders[0].x);
    tp_call *calls[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        tp_input_data(request, "x", senders[i].x);
        REQUIRE_OK(tp_submit(client, request, &senders[i], &calls[i]));
    }
    tp_request_destroy(request);
    tp_cancel(calls[3]);

    /* The last is waited for by name, and the others as they end. */
    tp_call *call = calls[CLIENTS - 1];
    int answers = 0;
    do {
        const Sender *sender = tp_call_context(call);
        tp_result *result;
        REQUIRE_OK(tp_wait(call, &result));
        CU_ASSERT(suite_close(tp_result_tensor(result, 0), sender->expected, WIDTH));
        tp_result_destroy(result);
        answers++;
    } while (tp_wait_any(client, -1, &call) == TP_OK);
    CU_ASSERT(answers == CLIENTS - 1 && suite_said(TP_ERROR_ARGUMENT, "no call"));
    senders_destroy(senders);
}
