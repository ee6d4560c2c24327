#include "kernels/core/draws.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/random.h>

#include "kernels/core/graph.h"
#include "kernels/core/util.h"

DrawSeed draw_seed(const Node *node) {
    int index = op_attribute_index(node->op, "seed");
    const Attribute *seed = index >= 0 ? &node->attributes[index] : NULL;
    bool given = seed && seed->given;
    uint64_t bits = given ? (uint64_t)seed->integer : 0;
    if (given && node->op->attributes[index].kind == ATTRIBUTE_REAL)
        memcpy(&bits, &seed->real, sizeof bits);
    uint64_t place = node->origin_count > 0 ? (uint64_t)node->origins[0].index : 0;
    return (DrawSeed){draw_mix(draw_mix(bits) + place), !given};
}

static _Atomic uint64_t entropy_counter;

static void start_entropy(void) {
    uint64_t start;
    if (getrandom(&start, sizeof start, GRND_NONBLOCK) != sizeof start)
        start = (uint64_t)clock_ns();
    entropy_counter = start;
}

uint64_t draw_entropy(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_entropy);
    return draw_mix(entropy_counter++);
}
