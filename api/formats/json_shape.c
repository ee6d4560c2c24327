/* A shape in the JSON header of a binary format. */
#include "api/formats/json_shape.h"

Status json_shape_read(const json_t *list, Shape *shape, Error *error) {
    if (!json_is_array(list) || json_array_size(list) > SHAPE_MAX_RANK)
        return INVALID(error, "shape", "\"shape\" must be a list of at most %d sizes, like [2, 3]",
                       SHAPE_MAX_RANK);
    *shape = (Shape){.rank = (int)json_array_size(list)};
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *size = json_array_get(list, (size_t)axis);
        if (!json_is_integer(size))
            return INVALID(error, "shape", "size %d of \"shape\" must be an integer", axis);
        shape->dims[axis] = json_integer_value(size);
    }
    return shape_check(shape, error);
}
