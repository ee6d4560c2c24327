/* Threads read the parts between an outline's marks. A part knows the index of its first element,
 * and so which brackets must stand around each. */
#include <string.h>

#include "api/json/element.h"
#include "api/json/numbers.h"
#include "kernels/core/parallel.h"

typedef struct Reading {
    Span data;
    const Outline *outline;
    const Nesting *nesting;
    DType dtype;
    void *array;
} Reading;

/* How many lists begin at this element, and so end before it. */
static int lists_at(const Nesting *nesting, int64_t index) {
    int lists = 0;
    for (int axis = nesting->depth - 1; axis >= 0 && index % nesting->lengths[axis] == 0; axis--) {
        index /= nesting->lengths[axis];
        lists++;
    }
    return lists;
}

static bool take(const char **at, const char *end, char sign, int times) {
    for (; times > 0; times--, ++*at) {
        *at = syntax_skip_space(*at, end);
        if (*at == end || **at != sign)
            return false;
    }
    return true;
}

static bool read_elements(const Reading *reading, const char *at, int64_t index, int64_t stop) {
    const char *end = reading->data.end;
    int64_t count = reading->outline->counts[0];
    int64_t width = reading->nesting->lengths[reading->nesting->depth - 1];
    int64_t next_row = index - index % width + width;
    int lists = lists_at(reading->nesting, index);
    while (index < stop) {
        if (!take(&at, end, '[', lists))
            return false;
        at = syntax_skip_space(at, end);
        if (element_read(&at, end, reading->dtype, reading->array, index++) != ELEMENT_OK)
            return false;
        lists = 0;
        if (index == next_row) {
            lists = lists_at(reading->nesting, index);
            next_row += width;
        }
        if (!take(&at, end, ']', lists) || !(index == count ? at == end : take(&at, end, ',', 1)))
            return false;
    }
    return true;
}

/* Every part but the first begins after the comma that follows its mark. */
static Status read_part(void *context, int worker, int64_t part) {
    (void)worker;
    const Reading *reading = context;
    const Outline *outline = reading->outline;
    int64_t first = part > 0 ? outline->marks[part - 1].commas + 1 : 0;
    int64_t stop =
        part < outline->mark_count ? outline->marks[part].commas + 1 : outline->counts[0];
    if (first == stop)
        return STATUS_OK;
    const char *at = reading->data.start;
    if (part > 0)
        at = (const char *)rawmemchr(outline->marks[part - 1].at, ',') + 1;
    return read_elements(reading, at, first, stop) ? STATUS_OK : STATUS_INVALID_ARGUMENT;
}

bool numbers_read(Span data, const Outline *outline, const Nesting *nesting, DType dtype,
                  void *array) {
    Reading reading = {data, outline, nesting, dtype, array};
    int parts = outline->mark_count + 1;
    return parallel_for(numbers_threads(parts), parts, read_part, &reading) == STATUS_OK;
}
