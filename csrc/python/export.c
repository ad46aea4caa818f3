// Lending a DeviceArray to other libraries.
#include "python/device_array.h"

#include "python/devices.h"

#if PY_VERSION_HEX < 0x030D0000
#define Py_IsFinalizing _Py_IsFinalizing
#endif

Status describe_tensor(DLTensor *tensor, int64_t *numbers, int ordinal, const ElementType *type,
                       const Shape *shape) {
    *tensor = (DLTensor){.device_type = ordinal == CPU ? DL_CPU : DL_CUDA,
                         .device_id = ordinal == CPU ? 0 : ordinal,
                         .ndim = shape->ndim,
                         .shape = numbers,
                         .strides = numbers + shape->ndim};
    int64_t stride = 1;
    for (int d = shape->ndim - 1; d >= 0; d--) {
        tensor->shape[d] = shape->dims[d];
        tensor->strides[d] = stride;
        stride *= greatest(shape->dims[d], 1);
    }
    return type_to_dlpack(type, &tensor->type);
}

// One allocation serves either form of capsule.
typedef struct {
    DLManaged managed;
    DLUnversioned unversioned;
    int64_t numbers[];
} Loan;

// May run on any thread, even after Python has gone; then the array is left to the system.
static void end_loan(DLManaged *managed) {
    if (Py_IsInitialized() && !Py_IsFinalizing()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF((PyObject *)managed->context);
        PyGILState_Release(state);
    }
    free(managed);
}

static void end_unversioned_loan(DLUnversioned *unversioned) { end_loan(unversioned->context); }

static Status start_loan(DeviceArray *array, DLManaged **managed) {
    Loan *loan = malloc(sizeof(Loan) + 2 * (size_t)array->shape.ndim * sizeof(int64_t));
    if (!loan)
        return fail(MEMORY_ERROR, "unable to allocate a DLPack tensor");
    DLTensor tensor;
    Status status =
        describe_tensor(&tensor, loan->numbers, array->ordinal, &array->type, &array->shape);
    if (status) {
        free(loan);
        return status;
    }
    tensor.data = array->data;
    loan->managed = (DLManaged){{DL_MAJOR, DL_MINOR}, Py_NewRef(array), end_loan, 0, tensor};
    loan->unversioned = (DLUnversioned){tensor, loan, end_unversioned_loan};
    *managed = &loan->managed;
    return OK;
}

// A consumer that takes the tensor renames the capsule.
static void end_unused_loan(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor_versioned"))
        end_loan(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
    else if (PyCapsule_IsValid(capsule, "dltensor"))
        end_unversioned_loan(PyCapsule_GetPointer(capsule, "dltensor"));
}

static Status prepare_for_stream(DeviceArray *array, PyObject *argument) {
    if (array->ordinal == CPU)
        return is_given(argument) ? fail(VALUE_ERROR, "an array on the CPU takes stream=None") : OK;
    long long stream = is_given(argument) ? PyLong_AsLongLong(argument) : (intptr_t)LEGACY_STREAM;
    NEED(!PyErr_Occurred());
    if (stream == 0 || stream < -1)
        return fail(VALUE_ERROR, "stream must be None, -1, 1, 2 or a handle, not %lld", stream);
    array->shared_across_streams |= stream != (intptr_t)LEGACY_STREAM;
    if (stream == -1)
        return OK;
    Call call;
    TRY(gpu_enter(&call, array->ordinal));
    return gpu_leave(&call, gpu_of(&call)->order(&call, LEGACY_STREAM, (void *)stream));
}

PyObject *device_array_dlpack_device(DeviceArray *array, PyObject *unused) {
    return array->ordinal == CPU ? Py_BuildValue("(ii)", DL_CPU, 0)
                                 : Py_BuildValue("(ii)", DL_CUDA, array->ordinal);
}

static PyObject *lend(DeviceArray *array, PyObject *stream, bool versioned, uint64_t flags) {
    DLManaged *managed = NULL;
    Status status = prepare_for_stream(array, stream);
    status = status ? status : start_loan(array, &managed);
    if (status)
        return raise_status(status);
    managed->flags = flags;
    PyObject *capsule =
        versioned ? PyCapsule_New(managed, "dltensor_versioned", end_unused_loan)
                  : PyCapsule_New(&((Loan *)managed)->unversioned, "dltensor", end_unused_loan);
    if (!capsule)
        end_loan(managed);
    return capsule;
}

PyObject *device_array_dlpack(DeviceArray *array, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    PyObject *stream = NULL;
    PyObject *version = NULL;
    PyObject *device = NULL;
    PyObject *copy = NULL;
    int major = 0;
    int minor = 0;
    int type = array->ordinal == CPU ? DL_CPU : DL_CUDA;
    int id = array->ordinal;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO", names, &stream, &version,
                                     &device, &copy) ||
        (is_given(version) && !PyArg_Parse(version, "(ii)", &major, &minor)) ||
        (is_given(device) && !PyArg_Parse(device, "(ii)", &type, &id)))
        return NULL;
    int ordinal = type == DL_CPU ? CPU : id;
    if (ordinal == array->ordinal && (type == DL_CPU || type == DL_CUDA) && copy != Py_True)
        return lend(array, stream, major >= DL_MAJOR, 0);
    if (copy == Py_False || (type != DL_CPU && type != DL_CUDA))
        return PyErr_Format(PyExc_BufferError, "the array cannot be lent to device %R", device);
    PyObject *moved = call_imported("_simtops", "to_device", "(ON)", array, device_id(ordinal));
    PyObject *capsule =
        moved ? lend((DeviceArray *)moved, stream, major >= DL_MAJOR, DL_COPIED) : NULL;
    Py_XDECREF(moved);
    return capsule;
}

PyObject *device_array_interface(DeviceArray *array, void *unused) {
    if (array->ordinal == CPU)
        return PyErr_Format(PyExc_AttributeError,
                            "an array on the CPU has no __cuda_array_interface__");
    PyObject *descr = (PyObject *)type_to_descr(&array->type);
    if (!descr)
        return NULL;
    array->shared_across_streams = true;
    bool empty = !shape_product(&array->shape, 0, array->shape.ndim);
    PyObject *interface = Py_BuildValue(
        "{sNsNsNs(KO)sOsisi}", "shape", shape_tuple(&array->shape), "typestr",
        PyObject_GetAttrString(descr, "str"), "descr", PyObject_GetAttrString(descr, "descr"),
        "data", empty ? 0ULL : (unsigned long long)array->data, Py_False, "strides", Py_None,
        "stream", (int)(intptr_t)LEGACY_STREAM, "version", 3);
    Py_DECREF(descr);
    return interface;
}
