/* bench_client URL COUNT: what the C client adds to a small request.
 *
 * Relu on 4 KiB goes through the client and through a bare libcurl handle in turn, each on a kept
 * connection. The bare one is set up once, and only copies the reply into a buffer. It prints the
 * median times of both as JSON. */
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorpost.h>
#include <time.h>

enum { FLOATS = 1024, HEAD_BYTES = 192, WARMUP_SHARE = 10 };

static float x[FLOATS], expected[FLOATS];

typedef struct Bare {
    CURL *curl;
    struct curl_slist *headers;
    char body[HEAD_BYTES + sizeof x];
    char reply[4 * sizeof x];
    size_t reply_bytes;
} Bare;

typedef struct Ours {
    tp_client *client;
    tp_request *request;
} Ours;

static size_t keep_reply(char *data, size_t size, size_t count, void *context) {
    Bare *bare = context;
    size_t bytes = size * count;
    if (bytes > sizeof bare->reply - bare->reply_bytes)
        return 0;
    memcpy(bare->reply + bare->reply_bytes, data, bytes);
    bare->reply_bytes += bytes;
    return bytes;
}

static void prepare_bare(Bare *bare, const char *server) {
    char url[1024], length[64];
    snprintf(url, sizeof url, "%s/v1/ops/Relu", server);
    snprintf(length, sizeof length, "Inference-Header-Content-Length: %d", HEAD_BYTES);
    snprintf(bare->body, sizeof bare->body, "%-*s", HEAD_BYTES,
             "{\"inputs\":{\"x\":{\"datatype\":\"FP32\",\"shape\":[1,1024],\"parameters\":"
             "{\"binary_data_size\":4096}}},\"parameters\":{\"binary_data_output\":true}}");
    memcpy(bare->body + HEAD_BYTES, x, sizeof x);
    bare->headers = curl_slist_append(NULL, length);
    bare->curl = curl_easy_init();
    curl_easy_setopt(bare->curl, CURLOPT_URL, url);
    curl_easy_setopt(bare->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(bare->curl, CURLOPT_HTTPHEADER, bare->headers);
    curl_easy_setopt(bare->curl, CURLOPT_POSTFIELDSIZE, (long)sizeof bare->body);
    curl_easy_setopt(bare->curl, CURLOPT_POSTFIELDS, bare->body);
    curl_easy_setopt(bare->curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(bare->curl, CURLOPT_WRITEDATA, bare);
}

static bool is_expected(const void *bytes) {
    return memcmp(bytes, (const void *)expected, sizeof expected) == 0;
}

/* These two are not inlined, so that a profile shows each. */
__attribute__((noinline)) static bool call_bare(Bare *bare) {
    bare->reply_bytes = 0;
    return curl_easy_perform(bare->curl) == CURLE_OK && bare->reply_bytes > sizeof x &&
           is_expected(bare->reply + bare->reply_bytes - sizeof x);
}

__attribute__((noinline)) static bool call_ours(const Ours *ours) {
    tp_result *result;
    tp_input_data(ours->request, "x", x);
    bool is_right = tp_run(ours->client, ours->request, &result) == TP_OK &&
                    is_expected(tp_result_tensor(result, 0)->data);
    tp_result_destroy(result);
    return is_right;
}

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int by_size(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median(double *times, long count) {
    qsort(times, (size_t)count, sizeof *times, by_size);
    return times[count / 2];
}

static bool measure(const Ours *ours, Bare *bare, long count) {
    double *ours_us = calloc(2 * (size_t)count, sizeof *ours_us);
    if (!ours_us)
        return false;
    double *bare_us = ours_us + count;
    bool is_right = true;
    for (long i = -count / WARMUP_SHARE; is_right && i < count; i++) {
        double start = now_us();
        is_right = call_ours(ours);
        double middle = now_us();
        is_right = is_right && call_bare(bare);
        if (i >= 0) {
            bare_us[i] = now_us() - middle;
            ours_us[i] = middle - start;
        }
    }
    if (is_right)
        printf("{\"ours_us\": %.2f, \"bare_us\": %.2f}\n", median(ours_us, count),
               median(bare_us, count));
    free(ours_us);
    return is_right;
}

int main(int argc, char **argv) {
    long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (count < 1) {
        fprintf(stderr, "usage: %s URL COUNT\n", argv[0]);
        return 2;
    }
    for (int i = 0; i < FLOATS; i++) {
        x[i] = (float)(i % 2 ? i : -1 - i);
        expected[i] = i % 2 ? (float)i : 0;
    }
    Ours ours = {tp_client_create(argv[1]), tp_request_op("Relu")};
    tp_input(ours.request, "x", TP_FP32, TP_SHAPE(1, FLOATS), x, sizeof x);
    static Bare bare;
    prepare_bare(&bare, argv[1]);
    bool is_right = measure(&ours, &bare, count);
    if (!is_right)
        fprintf(stderr, "a request failed, or its answer was wrong. %s\n",
                tp_last_error(ours.client)->message);
    curl_easy_cleanup(bare.curl);
    curl_slist_free_all(bare.headers);
    tp_request_destroy(ours.request);
    tp_client_destroy(ours.client);
    return !is_right;
}
