/* Lists of axes, as the shape ops take them. */
#include "kernels/ops/shape/axes.h"

#include <string.h>

Status axes_resolve(int64_t *axes, int count, int rank, const char *field, bool *listed,
                    Error *error) {
    bool seen[SHAPE_MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        int axis = 0;
        TRY(shape_axis(axes[i], rank, field, &axis, error));
        if (seen[axis])
            return INVALID(error, field, "axis %d is listed twice; list each axis once", axis);
        seen[axis] = true;
        axes[i] = axis;
    }
    if (listed)
        memcpy(listed, seen, sizeof seen);
    return STATUS_OK;
}
