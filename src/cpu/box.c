#include "cpu/box.h"

enum { ROW_MULTIPLE = 24 }; /* of the rows of every kernel's tile */

cvy_shape_t cvy_shape_limit(const cvy_shape_t *shape, int64_t size)
{
    cvy_shape_t limit;

    for (int i = CVY_BOX_AXES - 1; i >= 0; i--) {
        limit.axis[i] = max64(1, min64(shape->axis[i], size));
        size /= limit.axis[i];
    }
    return limit;
}

bool cvy_next_box(cvy_box_t *box, cvy_range_t *rest, const cvy_shape_t *shape,
                  const cvy_shape_t *limit)
{
    int64_t position = rest->first, size = 1;
    bool whole = true; /* so far, and so the box can grow along the next axis */

    if (rest->count <= 0)
        return false;
    for (int i = CVY_BOX_AXES - 1; i >= 0; i--) {
        const int64_t first = position % shape->axis[i];
        const int64_t room = whole ? min64(shape->axis[i] - first, rest->count / size) : 1;
        int64_t count = even_part(room, limit->axis[i]);

        if (size == 1 && count < room)
            count = min64(round_up(count, ROW_MULTIPLE), limit->axis[i]);
        box->axis[i] = (cvy_range_t){first, count};
        whole = whole && count == shape->axis[i];
        position /= shape->axis[i];
        size *= count;
    }
    *rest = (cvy_range_t){rest->first + size, rest->count - size};
    return true;
}
