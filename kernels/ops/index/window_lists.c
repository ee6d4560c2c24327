/* Reading strides, dilations and pads. */
#include "kernels/ops/index/window_lists.h"

#include <inttypes.h>

enum { LARGEST_ENTRY = 1 << 18 };

Status window_list(const Node *node, const char *name, int count, int64_t lowest, int64_t *list,
                   Error *error) {
    const Attribute *given = node_attribute(node, name);
    Status status = STATUS_OK;
    if (given->count > 1 && given->count != count)
        status = INVALID(error, "", "%s has %d entries; give %d, or one for all", name,
                         given->count, count);
    for (int i = 0; i < count && status == STATUS_OK; i++) {
        list[i] = given->count == 0 ? lowest : given->integers[i % given->count];
        if (list[i] < lowest || list[i] > LARGEST_ENTRY)
            status = INVALID(error, "", "%s holds %" PRId64 "; each must be from %" PRId64 " to %d",
                             name, list[i], lowest, LARGEST_ENTRY);
    }
    if (status != STATUS_OK)
        error_locate(error, "attributes.%s", name);
    return status;
}

Status window_lists_read(const Node *node, int rank, WindowLists *lists, Error *error) {
    TRY(window_list(node, "strides", rank, 1, lists->strides, error));
    TRY(window_list(node, "dilations", rank, 1, lists->dilations, error));
    return window_list(node, "pads", 2 * rank, 0, lists->pads, error);
}

Status window_lists_count(const WindowLists *lists, const Shape *image, const Shape *block,
                          Shape *places, Error *error) {
    *places = *image;
    for (int i = 0; i < image->rank; i++) {
        int64_t padded = image->dims[i] + lists->pads[i] + lists->pads[image->rank + i];
        int64_t extent = (block->dims[i] - 1) * lists->dilations[i] + 1;
        if (block->dims[i] < 1 || extent > padded)
            return INVALID(error, "attributes.pads",
                           "a window of %s must not be empty, and once dilated must fit in the "
                           "image %s and its pads",
                           shape_text(block).text, shape_text(image).text);
        places->dims[i] = (padded - extent) / lists->strides[i] + 1;
    }
    return shape_check(places, error);
}
