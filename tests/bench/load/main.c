/* Loads a server on this machine with prepared requests over bare sockets, checks every reply, and
 * prints the figures as JSON.
 *
 *     bench_load PORT CONNECTIONS THREADS REQUESTS SECONDS TOLERANCE RATE < SCRIPT
 *
 * It stops at REQUESTS or SECONDS, whichever comes first. A RATE other than 0 offers that many a
 * second, and sends again what is refused with 429. The script is a file of exchanges: two 64-bit
 * sizes, the request, then the expected FP32 values, both padded to a multiple of 8 bytes.
 */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tests/bench/load/load.h"

enum { MAX_THREADS = 64, MAX_EXCHANGES = 1 << 16 };

int64_t load_clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void load_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(1);
}

static double read_argument(const char *text, const char *name, double low, double high) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= low && value <= high))
        load_fail("%s is '%s', not a number from %g to %g", name, text, low, high);
    return value;
}

static const char *take(const char **cursor, const char *end, uint64_t bytes) {
    const char *start = *cursor;
    if (bytes > (uint64_t)(end - start))
        load_fail("the script is cut short");
    *cursor += (bytes + 7) / 8 * 8;
    return start;
}

static void read_script(Load *load) {
    static Exchange exchanges[MAX_EXCHANGES];
    struct stat file;
    if (fstat(STDIN_FILENO, &file) != 0 || file.st_size == 0 || file.st_size % 8 != 0)
        load_fail("standard input must be a script file");
    const char *cursor =
        mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, STDIN_FILENO, 0);
    if (cursor == MAP_FAILED)
        load_fail("cannot map the script");
    for (const char *end = cursor + file.st_size; cursor < end;) {
        if (load->exchange_count == MAX_EXCHANGES)
            load_fail("a script holds at most %d exchanges", MAX_EXCHANGES);
        const uint64_t *sizes = (const uint64_t *)take(&cursor, end, 2 * sizeof *sizes);
        const char *request = take(&cursor, end, sizes[0]);
        const float *expected = (const float *)take(&cursor, end, sizes[1]);
        exchanges[load->exchange_count++] = (Exchange){request, sizes[0], expected, sizes[1]};
    }
    load->exchanges = exchanges;
}

/* Returns the seconds that it took. */
static double run(Load *load, double seconds) {
    int count = load->thread_count;
    Worker *workers[MAX_THREADS];
    pthread_t threads[MAX_THREADS];
    for (int i = 0; i < count; i++)
        workers[i] = worker_create(load, i);
    int64_t started = load_clock_ns();
    load->deadline_ns = started + (int64_t)(seconds * 1e9);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, worker_run, workers[i]) != 0)
            load_fail("cannot start a thread");
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return (double)(load_clock_ns() - started) / 1e9;
}

static int compare_floats(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static void print_figures(Load *load, double seconds) {
    int64_t count = load->started < load->request_limit ? load->started : load->request_limit;
    if (count == 0)
        load_fail("no request was sent in time");
    float *sorted = load->latencies_us;
    qsort(sorted, (size_t)count, sizeof *sorted, compare_floats);
    printf("{\"requests\": %lld, \"seconds\": %.6f, \"median_us\": %.2f, \"p99_us\": %.2f, "
           "\"refused\": %lld, \"samples\": [",
           (long long)count, seconds, sorted[count / 2], sorted[count * 99 / 100],
           (long long)load->refused);
    const char *separator = "";
    for (int64_t i = 0; i * SAMPLE_STRIDE < count; i++) {
        if (!load->samples[i])
            continue;
        printf("%s%s", separator, load->samples[i]);
        separator = ",\n";
    }
    puts("]}");
}

int main(int argc, char **argv) {
    static Load load;
    if (argc != 8)
        load_fail("usage: %s PORT CONNECTIONS THREADS REQUESTS SECONDS TOLERANCE RATE < SCRIPT",
                  argv[0]);
    load.port = (int)read_argument(argv[1], "PORT", 1, 65535);
    load.connection_count = (int)read_argument(argv[2], "CONNECTIONS", 1, 1000);
    load.thread_count = (int)read_argument(argv[3], "THREADS", 1, MAX_THREADS);
    load.request_limit = (int64_t)read_argument(argv[4], "REQUESTS", 1, 1e8);
    double seconds = read_argument(argv[5], "SECONDS", 0.001, 3600);
    load.tolerance = read_argument(argv[6], "TOLERANCE", 0, 1);
    double rate = read_argument(argv[7], "RATE", 0, 1e8);
    load.interval_ns = rate > 0 ? (int64_t)(1e9 * load.connection_count / rate) : 0;
    load.latencies_us = calloc((size_t)load.request_limit, sizeof *load.latencies_us);
    load.samples = calloc((size_t)load.request_limit / SAMPLE_STRIDE + 1, sizeof *load.samples);
    if (!load.latencies_us || !load.samples)
        load_fail("out of memory");
    read_script(&load);
    print_figures(&load, run(&load, seconds));
    return 0;
}
