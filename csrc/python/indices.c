#include "python/indices.h"

static Status add_index_array(Request *request, PyObject *object, Indices *indices) {
    Operand *operand = NULL;
    TRY(request_indices(request, object, "idx", &operand));
    indices->arrays[indices->count++] = &operand->view;
    if (shape_broadcast(&indices->shape, &operand->view.shape))
        return OK;
    return fail(INDEX_ERROR,
                "shape mismatch: index arrays of shapes %s and %s do not broadcast together",
                shape_text(&indices->arrays[0]->shape).text, shape_text(&operand->view.shape).text);
}

static Status add_index_arrays(Request *request, PyObject *idx, bool along, Indices *indices) {
    indices->count = 0;
    indices->shape.ndim = 0;
    if (along || !PyTuple_Check(idx))
        return add_index_array(request, idx, indices);
    Py_ssize_t count = PyTuple_GET_SIZE(idx);
    if (count < 1 || count > INDEX_ARRAY_LIMIT)
        return fail(INDEX_ERROR, "a tuple for idx must hold from 1 to %d index arrays, not %zd",
                    INDEX_ARRAY_LIMIT, count);
    for (Py_ssize_t k = 0; k < count; k++)
        TRY(add_index_array(request, PyTuple_GET_ITEM(idx, k), indices));
    return shape_check(&indices->shape, sizeof(int64_t));
}

Status parse_indices(Request *request, View *array, bool along, ModeSet modes, Indices *indices,
                     Shape *shape) {
    const Arguments *arguments = request->arguments;
    Indexing *indexing = &indices->indexing;
    TRY(add_index_arrays(request, arguments->idx, along, indices));
    TRY(parse_mode(arguments->mode, modes, &indexing->mode));
    if (array->shape.ndim == 0 && !along)
        view_insert_axis(array, 0, 1, 0);
    int ndim = array->shape.ndim;
    if (arguments->axis == Py_None) {
        if (indices->count > 1 || (along && indices->shape.ndim != 1))
            return fail(VALUE_ERROR, "with axis=None, idx must be a single%s array",
                        along ? " 1-D" : "");
        *indexing = (Indexing){0, ndim, false, indexing->mode};
    } else {
        indexing->first = along ? -1 : 0;
        TRY(parse_axis(arguments->axis, ndim, &indexing->first));
        indexing->end = indexing->first + indices->count;
        indexing->along = along;
    }
    if (indexing->end > ndim)
        return fail(INDEX_ERROR,
                    "too many indices: %d index arrays from axis %d, for an array of %d dimensions",
                    indices->count, indexing->first, ndim);
    return indexed_shape(shape, &array->shape, &indices->shape, *indexing);
}
