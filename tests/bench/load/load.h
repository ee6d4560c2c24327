/* The load generator's parts: main.c reads the script and sums up, worker.c drives connections,
 * and reply.c reads and checks what comes back. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A whole HTTP request, and the FP32 values that its reply must end with. */
typedef struct Exchange {
    const char *request;
    size_t request_bytes;
    const float *expected;
    size_t expected_bytes;
} Exchange;

typedef struct Load {
    int port;
    int connection_count;
    int thread_count;
    int64_t request_limit;
    double tolerance;    /* of 1 + |expected| */
    int64_t interval_ns; /* between one connection's requests; 0 for none */
    size_t exchange_count;
    const Exchange *exchanges;
    int64_t deadline_ns;
    atomic_llong started; /* requests so far */
    atomic_llong refused; /* with 429, which only a paced load accepts */
    float *latencies_us;  /* by the order of starting */
    char **samples;       /* the JSON of every SAMPLE_STRIDE-th reply that has some */
} Load;

enum { SAMPLE_STRIDE = 61 };

typedef struct Reply {
    char *data;
    size_t capacity;
    size_t received;
    size_t header_bytes; /* 0 until the headers are whole */
    size_t body_bytes;
    size_t json_bytes; /* at the start of the body */
} Reply;

int64_t load_clock_ns(void);

/* Ends the program: a figure from a run that went wrong would mean nothing. */
_Noreturn void load_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Reads what the socket has. True once the reply is whole. */
bool reply_receive(Reply *reply, int socket);

bool reply_is_overload(const Reply *reply);

/* Fails unless the status is 200 and the values are those expected. */
void reply_check(const Reply *reply, const Exchange *exchange, double tolerance);

/* Opens thread `index`'s share of the connections. */
typedef struct Worker Worker;
Worker *worker_create(Load *load, int index);

/* A thread's body, given a Worker: runs until the count or the deadline, and frees the worker. */
void *worker_run(void *argument);
