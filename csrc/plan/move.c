#include "plan/move.h"

IndexRule index_rule(Mode mode, DType dtype, int64_t size) {
    bool has_no_answer = size == 0 && mode != MODE_SKIP && mode != MODE_STRICT;
    return (IndexRule){has_no_answer ? MODE_RAISE : mode, dtype, size};
}

DType position_dtype(int64_t size) {
    return size <= INT8_MAX ? INT8 : size <= INT16_MAX ? INT16 : size <= INT32_MAX ? INT32 : INT64;
}

static Status along_shape(Shape *shape, const Shape *x, const Shape *indices, int axis) {
    if (indices->ndim != x->ndim)
        return fail(VALUE_ERROR, "idx must have as many dimensions as the array, %d, not %d",
                    x->ndim, indices->ndim);
    TRY(shape_extend(shape, x, 0, x->ndim));
    shape->dims[axis] = indices->dims[axis];
    if (!shape_broadcast(shape, indices))
        return fail(INDEX_ERROR, "shape mismatch: idx %s does not broadcast against the array %s",
                    shape_text(indices).text, shape_text(x).text);
    return OK;
}

Status indexed_shape(Shape *shape, const Shape *x, const Shape *indices, Indexing indexing) {
    shape->ndim = 0;
    if (indexing.along)
        return along_shape(shape, x, indices, indexing.first);
    TRY(shape_extend(shape, x, 0, indexing.first));
    TRY(shape_extend(shape, indices, 0, indices->ndim));
    return shape_extend(shape, x, indexing.end, x->ndim);
}

void plan_copy_between(CopyPlan *plan, char *out, Format out_format, const char *in,
                       Format in_format) {
    plan->out = out;
    plan->in = in;
    plan->out_format = out_format;
    plan->in_format = in_format;
    plan->read_axis = loop_finest(&plan->loop, IN);
}

void plan_raw_copy(CopyPlan *plan, char *out, const char *in, int64_t item_size) {
    // A longer run is copied as a run, which blocks can share.
    enum { WIDEST_ITEM = 64 };
    Format item = raw_bytes(loop_widen_item(&plan->loop, item_size, WIDEST_ITEM));
    plan_copy_between(plan, out, item, in, item);
}

void plan_copy(CopyPlan *plan, const View *out, const View *in) {
    loop_over(&plan->loop, out, in, NULL);
    if (same_format(out->format, in->format))
        plan_raw_copy(plan, out->data, in->data, in->format.size);
    else
        plan_copy_between(plan, out->data, out->format, in->data, in->format);
}

bool plan_is_transpose(const CopyPlan *plan, int64_t smallest_tile) {
    const Axis *write = innermost(&plan->loop);
    return plan->read_axis != plan->loop.rank - 1 && write->stride.of[IN] != 0 &&
           plan->loop.axes[plan->read_axis].size * write->size >= smallest_tile;
}

void plan_split_transpose(const CopyPlan *plan, Axis *read, Axis *write, Loop *batch) {
    loop_copy(batch, &plan->loop);
    *write = batch->axes[--batch->rank];
    batch->count /= write->size;
    *read = loop_take(batch, plan->read_axis);
}

Work gather_work(const GatherPlan *plan) {
    bool elements = is_element_width(plan->width);
    const Axis *items = innermost(&plan->loop);
    int64_t indices =
        items->stride.of[AUX] ? plan->loop.count : plan->loop.count / greatest(items->size, 1);
    return (Work){.pattern = elements ? PATTERN_GATHER_ELEMENTS : PATTERN_GATHER_ROWS,
                  .width = plan->width,
                  .bytes = 2 * plan->loop.count * plan->width + indices * plan->index_format.size};
}

static int64_t stride_unless_stretched(const View *view, int axis) {
    return view->shape.dims[axis] == 1 ? 0 : view->strides[axis];
}

void plan_gather(GatherPlan *plan, const View *out, const View *x, const View *indices,
                 Indexing indexing) {
    // Longer rows are copied in parts, which blocks can share.
    const int64_t widest_row = 64 * KIB;
    int first = indexing.first;
    int index_end = first + (indexing.along ? 1 : indices->shape.ndim);
    Loop *loop = &plan->loop;
    loop_start(loop);
    for (int d = 0; d < out->shape.ndim; d++) {
        bool indexed = d >= first && d < index_end;
        int x_axis = d < first ? d : d - index_end + indexing.end;
        int64_t index_stride = indexing.along ? stride_unless_stretched(indices, d)
                               : indexed      ? indices->strides[d - first]
                                              : 0;
        loop_add(loop, out->shape.dims[d], out->strides[d],
                 indexed ? 0 : stride_unless_stretched(x, x_axis), index_stride);
    }
    loop_sort(loop, OUT);
    loop_finish(loop);
    loop_over_axes(&plan->source, x, first, indexing.end);
    plan->out = out->data;
    plan->in = x->data;
    plan->indices = indices->data;
    plan->index_format = indices->format;
    plan->rule = index_rule(indexing.mode, indices->format.dtype, plan->source.count);
    plan->item_size = x->format.size;
    plan->width = loop_widen_item(loop, plan->item_size, widest_row);
    plan->fill = NULL;
}

void plan_index(IndexPlan *plan, const View *out, const View *outer, const View *indices,
                IndexRule rule) {
    plan->out = out ? out->data : NULL;
    plan->outer = outer ? outer->data : NULL;
    plan->position_dtype = out ? out->format.dtype : INT64;
    plan->indices = indices->data;
    plan->index_format = indices->format;
    plan->rule = rule;
    loop_over(&plan->loop, out ? out : indices, outer, indices);
}
