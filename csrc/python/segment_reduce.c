// segment_reduce and gather_reduce.
#include "python/operation.h"

#include <inttypes.h>

#include "ops/reduce.h"
#include "python/reduction.h"
#include "python/segments.h"

static Status check_per_entry(const View *view, const char *what, const Segments *segments) {
    if (view->shape.ndim == 1 && view->shape.dims[0] == segments->count)
        return OK;
    return fail(VALUE_ERROR, "the segments cover %" PRId64 " entries, but %s has shape %s",
                segments->count, what, shape_text(&view->shape).text);
}

static Status take_weights(Request *request, const Segments *segments, Reduction *reduction,
                           const View **view) {
    Operand *weights = NULL;
    reduction->weights = OPAQUE;
    if (!is_given(request->arguments->weights))
        return OK;
    if (reduction->op != OP_SUM && reduction->op != OP_MEAN && !is_spread(reduction->op))
        return fail(VALUE_ERROR, "weights apply only to sum, mean, var and std");
    TRY(request_input(request, request->arguments->weights, &weights));
    TRY(require_numbers(&weights->type, "weights", false));
    reduction->weights = weights->view.format.dtype;
    *view = &weights->view;
    return check_per_entry(*view, "weights", segments);
}

static Status take_entries(Request *request, const Segments *segments, const View *x,
                           Segmentation *s) {
    if (!request->arguments->idx) {
        if (x->shape.dims[s->axis] == segments->count)
            return OK;
        return fail(VALUE_ERROR,
                    "the segments cover %" PRId64 " entries, but axis %d of x has %" PRId64,
                    segments->count, s->axis, x->shape.dims[s->axis]);
    }
    Operand *indices = NULL;
    TRY(request_indices(request, request->arguments->idx, "idx", &indices));
    s->indices = &indices->view;
    TRY(parse_mode(request->arguments->mode, UPDATING_MODES, &s->mode));
    return check_per_entry(s->indices, "idx", segments);
}

// The result is of the kind of x even if that is a list.
static Status take_stored(Request *request, PyObject *array, const View **view) {
    const Operand *like = request->like;
    Operand *operand = NULL;
    if (!array)
        return OK;
    TRY(request_input(request, array, &operand));
    request->like = like;
    // Segments are complete once built and never change, so any stream may read them at once.
    operand->stream = NULL;
    *view = &operand->view;
    return OK;
}

// Once the device is known: the ids if its back end would rather have those, else the grouping.
static Status take_segments(Request *request, Segments *segments, Operator op, const View *x,
                            Segmentation *s) {
    if (segments->ids && !s->indices && prefers_ids(request->call, op, x, s->axis, segments->size))
        return take_stored(request, segments->ids, &s->ids);
    TRY(segments_group(request, segments));
    if (!s->offsets)
        TRY(take_stored(request, segments->offsets, &s->offsets));
    return take_stored(request, segments->order, &s->order);
}

static Status reduce_segments(Request *request, const Arguments *arguments, int mode) {
    if (!Py_IS_TYPE(arguments->segments, &SegmentsType))
        return fail(TYPE_ERROR, "segments must be a simtops.Segments, not %s",
                    Py_TYPE(arguments->segments)->tp_name);
    Segments *segments = (Segments *)arguments->segments;
    Operand *x = NULL;
    Operand *out = NULL;
    Reduction reduction = {.mode = mode, .segmented = true};
    Segmentation s = {.size = segments->size, .drops = segments->drops};
    TRY(request_input(request, arguments->x, &x));
    TRY(parse_reducing_operator(arguments->op, &reduction.op));
    TRY(parse_axis(arguments->axis, x->view.shape.ndim, &s.axis));
    TRY(take_entries(request, segments, &x->view, &s));
    TRY(take_weights(request, segments, &reduction, &s.weights));
    TRY(parse_reduction(request, x, &reduction));
    // Segments on a GPU always have offsets, which take part in the choice of device.
    TRY(take_stored(request, segments->offsets, &s.offsets));
    Shape shape;
    shape.ndim = 0;
    TRY(shape_extend(&shape, &x->view.shape, 0, x->view.shape.ndim));
    shape.dims[s.axis] = segments->size;
    TRY(reduction_output(request, arguments->out, &reduction, &shape, &out));
    TRY(take_segments(request, segments, reduction.op, &x->view, &s));
    TRY(request_start(request));
    View results;
    view_copy(&results, &out->view);
    results.shape.ndim = shape.ndim; // Partials have an axis more.
    return op_segment_reduce(request->call, &results, &x->view, &s, reduction);
}

#define SEGMENT_KEYWORDS "skipna=False, ddof=0, fill_value=None, dtype=None, " COMMON_KEYWORDS

OPERATION(segment_reduce, reduce_segments, FINISH_WRITE,
          "x, segments, op='sum', *, axis=0, weights=None, " SEGMENT_KEYWORDS,
          "Reduce each segment of the entries along an axis of x.\n\n"
          "op is 'sum', 'mean', 'min', 'max', 'argmin', 'argmax', 'count', 'var' or 'std'.\n"
          "weights has one number for each entry. An empty segment gives fill_value: by\n"
          "default 0 for sums and counts, NaN for means and variances, the identity for\n"
          "min and max, and -1 for positions.\n\n"
          ">>> simtops.segment_reduce([1, 2, 4], simtops.Segments(ids=[2, 0, 2]))\n"
          "array([2, 0, 5])");

OPERATION(gather_reduce, reduce_segments, FINISH_WRITE,
          "x, idx, segments, op='sum', *, axis=0, weights=None, mode='raise', " SEGMENT_KEYWORDS,
          "segment_reduce of gather(x, idx, axis), without building the gathered array.\n\n"
          "The segments divide idx, and positions count along it. mode is 'raise', 'wrap',\n"
          "'clip' or 'drop'.\n\n"
          ">>> bags = simtops.Segments(offsets=[0, 2, 3])\n"
          ">>> simtops.gather_reduce([[1, 2], [10, 20]], [0, 1, 1], bags)\n"
          "array([[11, 22],\n"
          "       [10, 20]])");

OPERATION(partial_segment_reduce, reduce_segments, FINISH_LATER,
          "x, segments, op, report, *, weights=None, skipna=False, ddof=0, fill_value=None",
          "segment_reduce as far as its partials, for simtops.mpi.");

Operation *const segment_operations[] = {&segment_reduce_operation, &gather_reduce_operation,
                                         &partial_segment_reduce_operation, NULL};
