#include "server/cold_copy.h"

#include <stdint.h>
#include <string.h>

#include "kernels/core/util.h"

#ifdef __SSE2__
#include <emmintrin.h>

enum { LINE_BYTES = 64 };

void cold_copy(char *target, const char *source, size_t bytes) {
    size_t done = min_size(-(uintptr_t)target % LINE_BYTES, bytes);
    memcpy(target, source, done);
    size_t lines_end = bytes - (bytes - done) % LINE_BYTES;
    for (; done < lines_end; done += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(target + done),
                         _mm_loadu_si128((const __m128i *)(source + done)));
    memcpy(target + done, source + done, bytes - done);
    _mm_sfence(); /* nothing else orders those stores for other threads, or for a GPU */
}
#else
void cold_copy(char *target, const char *source, size_t bytes) {
    memcpy(target, source, bytes);
}
#endif
