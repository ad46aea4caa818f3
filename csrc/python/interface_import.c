// Reading __cuda_array_interface__.
#include "python/operand.h"

#include "cuda/gpu.h"

static Status read_numbers(PyObject *tuple, const char *key, int64_t *numbers, int *count) {
    if (!tuple || !PyTuple_Check(tuple) || PyTuple_GET_SIZE(tuple) > NDIM_LIMIT)
        return fail(TYPE_ERROR,
                    "__cuda_array_interface__['%s'] must be a tuple of at most %d integers", key,
                    NDIM_LIMIT);
    *count = (int)PyTuple_GET_SIZE(tuple);
    for (int d = 0; d < *count; d++)
        numbers[d] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, d));
    return PyErr_Occurred() ? RAISED : OK;
}

static Status read_type(Operand *operand, PyObject *interface) {
    PyObject *name = PyDict_GetItemString(interface, "typestr");
    if (!name || !PyUnicode_Check(name))
        return fail(TYPE_ERROR, "__cuda_array_interface__['typestr'] must be a string");
    PyArray_Descr *descr = NULL;
    NEED(PyArray_DescrConverter(name, &descr));
    NEED(operand->owner = Py_BuildValue("(ON)", operand->object, descr));
    TRY(type_from_descr(&operand->type, descr));
    return operand->type.format.swapped ? fail(TYPE_ERROR, "GPU arrays must have native byte order")
                                        : OK;
}

static Status read_layout(Operand *operand, PyObject *interface) {
    View *view = &operand->view;
    PyObject *data = PyDict_GetItemString(interface, "data");
    unsigned long long address = 0;
    int read_only = 0;
    NEED(PyArg_Parse(data ? data : Py_None,
                     "(Kp);__cuda_array_interface__['data'] must be (address, read-only)", &address,
                     &read_only));
    operand->writable = !read_only;
    TRY(read_numbers(PyDict_GetItemString(interface, "shape"), "shape", view->shape.dims,
                     &view->shape.ndim));
    TRY(shape_check(&view->shape, operand->type.format.size));
    view_contiguous(view, (void *)address, operand->type.format, &view->shape);
    PyObject *strides = PyDict_GetItemString(interface, "strides");
    int count = view->shape.ndim;
    if (is_given(strides))
        TRY(read_numbers(strides, "strides", view->strides, &count));
    return count == view->shape.ndim
               ? OK
               : fail(TYPE_ERROR, "__cuda_array_interface__ must have a stride for each axis");
}

Status operand_from_interface(Operand *operand, PyObject *interface) {
    if (is_given(PyDict_GetItemString(interface, "mask")))
        return fail(TYPE_ERROR, "masked arrays are not supported; fill the masked elements first");
    TRY(read_type(operand, interface));
    TRY(read_layout(operand, interface));
    PyObject *stream = PyDict_GetItemString(interface, "stream");
    if (is_given(stream)) {
        operand->stream = PyLong_AsVoidPtr(stream);
        if (!operand->stream)
            return PyErr_Occurred()
                       ? RAISED
                       : fail(VALUE_ERROR, "__cuda_array_interface__['stream'] may not be 0");
    }
    if (operand->ordinal != ANY_GPU || !view_bytes(&operand->view))
        return OK;
    const Gpu *gpu = NULL;
    TRY(gpu_open(&gpu));
    return gpu->device_of_pointer(operand->view.data, &operand->ordinal);
}
