#include "python/operand.h"

#include "core/loop.h"
#include "plan/table.h"
#include "python/device_array.h"

Status operand_from_numpy(Operand *operand, PyObject *array) {
    PyArrayObject *source = (PyArrayObject *)array;
    operand->owner = array;
    NEED(array);
    TRY(type_from_descr(&operand->type, PyArray_DESCR(source)));
    View *view = &operand->view;
    view_of_numpy(view, source, operand->type.format.dtype, operand->type.format.swapped);
    operand->writable = PyArray_ISWRITEABLE(source);
    return view->shape.ndim > LONG_AXIS_LIMIT ? shape_check(&view->shape, 1) : OK;
}

static Status refuse_mask(PyObject *array) {
    PyObject *mask = NULL;
    TRY(optional_attribute(array, ATTRIBUTE(_mask), &mask));
    if (!mask)
        return OK;
    Py_DECREF(mask);
    return fail(TYPE_ERROR, "masked arrays are not supported, since the mask would be ignored; "
                            "pass x.filled(np.nan) with skipna=True, or x.compressed()");
}

static bool is_plain(PyObject *object) {
    return PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) ||
           PyFloat_Check(object) || PyComplex_Check(object) || PyArray_IsScalar(object, Generic);
}

Status operand_import(Operand *operand, PyObject *object, void *stream) {
    operand->kind = KIND_NUMPY;
    operand->ordinal = CPU;
    operand->stream = NULL;
    operand->owner = NULL;
    operand->object = object;
    if (PyArray_CheckExact(object))
        return operand_from_numpy(operand, Py_NewRef(object));
    if (Py_IS_TYPE(object, &DeviceArrayType)) {
        operand_from_device_array(operand, Py_NewRef(object));
        return OK;
    }
    if (is_plain(object))
        operand->kind = KIND_PLAIN;
    else if (!PyArray_Check(object))
        TRY(operand_from_protocols(operand, object, stream));
    if (operand->owner)
        return OK;
    TRY(operand_from_numpy(operand, PyArray_FROM_O(object)));
    // Anything else may have been copied, and a write to the copy would be lost.
    operand->writable &= PyArray_Check(object);
    return PyArray_CheckExact(operand->owner) ? OK : refuse_mask(operand->owner);
}
