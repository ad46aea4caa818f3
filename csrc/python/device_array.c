#include "python/device_array.h"

#include "cpu/memory.h"
#include "python/devices.h"

void operand_from_device_array(Operand *operand, PyObject *array) {
    const DeviceArray *source = (const DeviceArray *)array;
    operand->kind = KIND_DEVICE_ARRAY;
    operand->ordinal = source->ordinal;
    operand->writable = true;
    operand->stream = source->ordinal == CPU ? NULL : LEGACY_STREAM;
    operand->owner = array;
    operand->type = source->type;
    view_contiguous(&operand->view, source->data, source->type.format, &source->shape);
}

static Status allocate(DeviceArray *array, Call *call) {
    int64_t bytes = shape_product(&array->shape, 0, array->shape.ndim) * array->type.format.size;
    void *stream = call->stream;
    if (array->ordinal != CPU)
        TRY(gpu_of(call)->check_may_wait(call, "a new DeviceArray (pass out= instead)"));
    call->stream = LEGACY_STREAM;
    Status status = call->backend->allocate(call, greatest(bytes, 1), (void **)&array->data);
    call->stream = stream;
    return status;
}

Status device_array_create(Operand *operand, Call *call, const ElementType *type,
                           const Shape *shape) {
    DeviceArray *array = PyObject_New(DeviceArray, &DeviceArrayType);
    NEED(operand->owner = (PyObject *)array);
    array->data = NULL;
    array->ordinal = call->device->ordinal;
    array->shared_across_streams = false;
    array->type = *type;
    array->type.format.swapped = false;
    if (type->format.swapped)
        array->type.descr = NULL;
    Py_XINCREF(array->type.descr);
    array->shape.ndim = 0;
    TRY(shape_extend(&array->shape, shape, 0, shape->ndim));
    TRY(allocate(array, call));
    operand_from_device_array(operand, (PyObject *)array);
    return OK;
}

static Status release_on_gpu(const DeviceArray *array) {
    Call call;
    TRY(gpu_enter(&call, array->ordinal));
    // A consumer may still have work queued on a stream that only it knows.
    Status status = array->shared_across_streams ? gpu_wait_for_device(&call) : OK;
    return gpu_leave(&call, first_failure(status, call.backend->release(&call, array->data)));
}

static void destroy(DeviceArray *array) {
    if (array->ordinal == CPU)
        host_release(array->data);
    else if (array->data)
        (void)release_on_gpu(array); // fails only where the memory is lost anyway, as after a fork
    Py_XDECREF(array->type.descr);
    PyObject_Free(array);
}

PyObject *shape_tuple(const Shape *shape) {
    return PyArray_IntTupleFromIntp(shape->ndim, (const npy_intp *)shape->dims);
}

static int64_t count_of(const DeviceArray *array) {
    return shape_product(&array->shape, 0, array->shape.ndim);
}

static PyObject *get_shape(DeviceArray *array, void *unused) { return shape_tuple(&array->shape); }
static PyObject *get_ndim(DeviceArray *array, void *unused) {
    return PyLong_FromLong(array->shape.ndim);
}
static PyObject *get_size(DeviceArray *array, void *unused) {
    return PyLong_FromLongLong(count_of(array));
}
static PyObject *get_device(DeviceArray *array, void *unused) { return device_id(array->ordinal); }
static PyObject *get_nbytes(DeviceArray *array, void *unused) {
    return PyLong_FromLongLong(count_of(array) * array->type.format.size);
}
static PyObject *get_dtype(DeviceArray *array, void *unused) {
    return (PyObject *)type_to_descr(&array->type);
}

static PyObject *represent(DeviceArray *array) {
    PyObject *parts = Py_BuildValue("(NNN)", shape_tuple(&array->shape), type_text(&array->type),
                                    device_id(array->ordinal));
    PyObject *text =
        parts ? PyUnicode_FromFormat("DeviceArray(shape=%S, dtype=%S, device=%R)",
                                     PyTuple_GET_ITEM(parts, 0), PyTuple_GET_ITEM(parts, 1),
                                     PyTuple_GET_ITEM(parts, 2))
              : NULL;
    Py_XDECREF(parts);
    return text;
}

static Py_ssize_t length(DeviceArray *array) {
    if (array->shape.ndim)
        return array->shape.dims[0];
    PyErr_SetString(PyExc_TypeError, "a 0-d array has no length");
    return -1;
}

static PyObject *to_numpy(PyObject *array, PyObject *unused) {
    return call_imported("_simtops", "to_numpy", "(O)", array);
}

static PyObject *as_array(PyObject *array, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"dtype", "copy", NULL};
    PyObject *dtype = NULL; // NumPy casts for itself
    PyObject *copy = NULL;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OO", names, &dtype, &copy))
        return NULL;
    if (copy == Py_False)
        return PyErr_Format(PyExc_ValueError, "a DeviceArray reaches NumPy only as a copy");
    return to_numpy(array, NULL);
}

static PyObject *item(PyObject *array, PyObject *unused) {
    PyObject *copy = to_numpy(array, NULL);
    PyObject *value = copy ? PyObject_CallMethod(copy, "item", NULL) : NULL;
    Py_XDECREF(copy);
    return value;
}

static PyObject *converted_item(PyObject *array, unaryfunc convert) {
    PyObject *value = item(array, NULL);
    PyObject *converted = value ? convert(value) : NULL;
    Py_XDECREF(value);
    return converted;
}

static PyObject *to_float_object(PyObject *array) { return converted_item(array, PyNumber_Float); }
static PyObject *to_int_object(PyObject *array) { return converted_item(array, PyNumber_Long); }

static int truth(PyObject *array) {
    PyObject *value = item(array, NULL);
    int answer = value ? PyObject_IsTrue(value) : -1;
    Py_XDECREF(value);
    return answer;
}

static PyMethodDef methods[] = {
    {"numpy", to_numpy, METH_NOARGS, "numpy($self)\n--\n\nA copy in host memory."},
    {"item", item, METH_NOARGS, "item($self)\n--\n\nThe only element, as a Python object."},
    {"__array__", AS_METHOD(as_array), METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack__", AS_METHOD(device_array_dlpack), METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack_device__", AS_METHOD(device_array_dlpack_device), METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "shape", .get = (getter)get_shape},
    {.name = "ndim", .get = (getter)get_ndim},
    {.name = "size", .get = (getter)get_size},
    {.name = "nbytes", .get = (getter)get_nbytes},
    {.name = "dtype", .get = (getter)get_dtype},
    {.name = "device", .get = (getter)get_device},
    {.name = "__cuda_array_interface__", .get = (getter)device_array_interface},
    {0},
};

PyTypeObject DeviceArrayType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "simtops.DeviceArray",
    .tp_doc = "A C-contiguous array that stays on one device. Make one with to_device.",
    .tp_basicsize = sizeof(DeviceArray),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = (destructor)destroy,
    .tp_repr = (reprfunc)represent,
    .tp_as_number =
        &(PyNumberMethods){.nb_bool = truth, .nb_int = to_int_object, .nb_float = to_float_object},
    .tp_as_mapping = &(PyMappingMethods){.mp_length = (lenfunc)length},
    .tp_methods = methods,
    .tp_getset = properties,
};
