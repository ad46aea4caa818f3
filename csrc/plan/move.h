// Plans for moving data: copies, gathers, and turning indices into positions.
#pragma once

#include "core/index.h"
#include "plan/normalise.h"
#include "plan/table.h"

typedef struct {
    char *out;
    const char *in;
    Format out_format, in_format; // the same, or both real
    Loop loop;                    // sorted for writing
    int read_axis; // finest axis of the input; a transpose if that is not the innermost
} CopyPlan;

// Step s of `loop` copies `width` bytes to OUT from IN + locate(source, the index at AUX).
typedef struct {
    char *out;
    const char *in;
    const char *indices;
    Format index_format;
    IndexRule rule;
    int64_t item_size, width;
    const char *fill; // one item in host memory, or NULL for zeros
    Loop loop, source;
} GatherPlan;

// Each step resolves the index at AUX and writes ravel_position(IN, size, it) to OUT. With no
// `outer`, the offset IN stands in for the number there. With no `out` it only checks.
typedef struct {
    char *out;
    const char *outer;
    DType position_dtype; // of `out` and `outer`
    const char *indices;
    Format index_format;
    IndexRule rule;
    Loop loop;
} IndexPlan;

// Which axes of an array are indexed, and how.
typedef struct {
    int first, end; // taken together in C order
    bool along;     // the indices have the array's other axes too, as in take_along_axis
    Mode mode;
} Indexing;

enum { WIDEST_ELEMENT = 16 };

INLINE bool is_element_width(int64_t width) {
    return width <= WIDEST_ELEMENT && is_power_of_two(width);
}

IndexRule index_rule(Mode mode, DType dtype, int64_t size);
// How many positions indices of the rule's dtype can name, as far as that limits their spread.
INLINE int64_t reachable(IndexRule rule) {
    int size = dtype_size(rule.dtype);
    return size > 2 ? rule.size : least(rule.size, INT64_C(1) << 8 * size);
}

// The bytes over which they can spread, when `positions` lays them out in its array IN.
INLINE int64_t reach_of(const Loop *positions, IndexRule rule) {
    return positions->rank > 1
               ? loop_span(positions, IN)
               : (reachable(rule) - 1) * magnitude(positions->axes[0].stride.of[IN]);
}

// The narrowest signed type that holds NOWHERE and every position below `size`.
DType position_dtype(int64_t size);
// The shape of x[indices].
Status indexed_shape(Shape *shape, const Shape *x, const Shape *indices, Indexing indexing);

// Completes a plan that has its loop.
void plan_copy_between(CopyPlan *plan, char *out, Format out_format, const char *in,
                       Format in_format);
void plan_copy(CopyPlan *plan, const View *out, const View *in);
// Completes a plan that has its loop, for items that are moved as they are.
void plan_raw_copy(CopyPlan *plan, char *out, const char *in, int64_t item_size);
// True if reading and writing want different axes, which together span `smallest_tile` items.
bool plan_is_transpose(const CopyPlan *plan, int64_t smallest_tile);
void plan_split_transpose(const CopyPlan *plan, Axis *read, Axis *write, Loop *batch);
// Leaves the units to the back end.
Work gather_work(const GatherPlan *plan);
void plan_gather(GatherPlan *plan, const View *out, const View *x, const View *indices,
                 Indexing indexing);
void plan_index(IndexPlan *plan, const View *out, const View *outer, const View *indices,
                IndexRule rule);
