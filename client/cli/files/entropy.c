/* The reader of tables seeds its hash with this. The server's own would bring its ops along. */
#include "kernels/core/draws.h"
#include "kernels/core/util.h"

uint64_t draw_entropy(void) {
    return draw_mix((uint64_t)clock_ns());
}
