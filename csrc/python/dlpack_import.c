// Arrays of other libraries: which protocol to use, and DLPack itself.
#include "python/operand.h"

#include "cuda/gpu.h"

static bool is_gpu(int64_t device_type) {
    return device_type == DL_CUDA || device_type == DL_CUDA_MANAGED;
}

static Status read_tensor(Operand *operand, const DLTensor *tensor) {
    if (!is_gpu(tensor->device_type) && tensor->device_type != DL_CPU &&
        tensor->device_type != DL_CUDA_HOST)
        return fail(TYPE_ERROR,
                    "arrays on DLPack device type %d are not supported; move them to "
                    "the CPU or a CUDA GPU",
                    tensor->device_type);
    if (tensor->ndim < 0 || tensor->ndim > NDIM_LIMIT)
        return fail(VALUE_ERROR, "an array may have at most %d dimensions", NDIM_LIMIT);
    operand->ordinal = is_gpu(tensor->device_type) ? tensor->device_id : CPU;
    TRY(type_from_dlpack(&operand->type, tensor->type));
    View *view = &operand->view;
    Format format = operand->type.format;
    view->shape.ndim = tensor->ndim;
    for (int d = 0; d < tensor->ndim; d++)
        view->shape.dims[d] = tensor->shape[d];
    TRY(shape_check(&view->shape, format.size));
    view_contiguous(view, (void *)((uintptr_t)tensor->data + tensor->byte_offset), format,
                    &view->shape);
    for (int d = 0; tensor->strides && d < tensor->ndim; d++)
        view->strides[d] = tensor->shape[d] > 1 ? tensor->strides[d] * format.size : 0;
    if (!view->data && view_bytes(view))
        return fail(TYPE_ERROR, "the array has a shape but no data");
    return OK;
}

static void delete_managed(PyObject *capsule) {
    DLManaged *managed = PyCapsule_GetPointer(capsule, NULL);
    if (managed->deleter)
        managed->deleter(managed);
}

Status operand_from_managed(Operand *operand, DLManaged *managed) {
    operand->owner = PyCapsule_New(managed, NULL, delete_managed);
    if (!operand->owner && managed->deleter)
        managed->deleter(managed);
    NEED(operand->owner);
    operand->writable = !(managed->flags & (DL_READ_ONLY | DL_COPIED));
    return read_tensor(operand, &managed->tensor);
}

// Whether an attribute, or the result of a method, is true. A missing one is false.
static Status ask(PyObject *object, PyObject *name, bool *truth) {
    PyObject *answer = NULL;
    TRY(optional_attribute(object, name, &answer));
    if (answer && PyCallable_Check(answer)) {
        Py_SETREF(answer, PyObject_CallNoArgs(answer));
        NEED(answer);
    }
    *truth = answer == Py_True;
    Py_XDECREF(answer);
    return OK;
}

static Status refuse_gradients(PyObject *object) {
    bool tracked = false;
    TRY(ask(object, ATTRIBUTE(requires_grad), &tracked));
    return tracked ? fail(TYPE_ERROR, "tensors that require gradients are not supported, since "
                                      "simtops has no autograd; pass tensor.detach()")
                   : OK;
}

// PyTorch may keep a conjugation or a negation as a flag, which DLPack does not carry.
static Status refuse_lazy_signs(const Operand *operand) {
    bool lazy = false;
    DType dtype = operand->type.format.dtype;
    if (is_complex(dtype))
        TRY(ask(operand->object, ATTRIBUTE(is_conj), &lazy));
    if (!lazy && (is_complex(dtype) || is_float(dtype)))
        TRY(ask(operand->object, ATTRIBUTE(is_neg), &lazy));
    return lazy ? fail(TYPE_ERROR, "the tensor is lazily conjugated or negated; pass "
                                   "tensor.resolve_conj().resolve_neg()")
                : OK;
}

// The table lives as long as the process.
static Status find_exchange(PyObject *object, const DLExchange **exchange) {
    PyObject *capsule = NULL;
    TRY(optional_attribute((PyObject *)Py_TYPE(object), ATTRIBUTE(__dlpack_c_exchange_api__),
                           &capsule));
    const char *name = "dlpack_exchange_api";
    *exchange = PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    Py_XDECREF(capsule);
    while (*exchange && (*exchange)->version.major != DL_MAJOR)
        *exchange = (*exchange)->older;
    return OK;
}

static Status from_exchange(Operand *operand) {
    DLManaged *managed = NULL;
    operand->kind = KIND_EXCHANGE;
    CHECK(operand->exchange->from_object(operand->object, &managed));
    TRY(operand_from_managed(operand, managed));
    if (operand->ordinal == CPU)
        return OK;
    CHECK(operand->exchange->current_stream(DL_CUDA, operand->ordinal, &operand->stream));
    operand->stream = operand->stream ? operand->stream : LEGACY_STREAM;
    return OK;
}

// The capsule is never marked as used, so its own destructor frees the tensor.
static Status from_capsule(Operand *operand, void *stream) {
    PyObject *capsule = call_imported("simtops._interop", "export", "(ON)", operand->object,
                                      stream ? PyLong_FromVoidPtr(stream) : Py_NewRef(Py_None));
    NEED(operand->owner = capsule);
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        // This form cannot say whether it may be written; PyTorch's tensors always may.
        operand->writable = PyObject_HasAttr(operand->object, ATTRIBUTE(requires_grad));
        const DLUnversioned *unversioned = PyCapsule_GetPointer(capsule, "dltensor");
        return read_tensor(operand, &unversioned->tensor);
    }
    const DLManaged *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    NEED(managed);
    if (managed->version.major != DL_MAJOR)
        return raise_error(PyExc_BufferError, "DLPack %u is not supported", managed->version.major);
    operand->writable = !(managed->flags & (DL_READ_ONLY | DL_COPIED));
    return read_tensor(operand, &managed->tensor);
}

static Status dlpack_device_type(PyObject *object, int *device_type, int *ordinal) {
    PyObject *device = PyObject_CallMethodNoArgs(object, ATTRIBUTE(__dlpack_device__));
    NEED(device);
    int parsed = PyArg_Parse(device, "(ii)", device_type, ordinal);
    Py_DECREF(device);
    return parsed ? OK : RAISED;
}

// The array interface is better where it names a stream, since the kernel can then run on it.
static Status from_python_protocols(Operand *operand, void *stream) {
    PyObject *object = operand->object;
    bool has_dlpack = PyObject_HasAttr(object, ATTRIBUTE(__dlpack__));
    int device_type = DL_CUDA;
    int ordinal = ANY_GPU;
    if (has_dlpack)
        TRY(dlpack_device_type(object, &device_type, &ordinal));
    PyObject *interface = NULL;
    if (is_gpu(device_type) &&
        optional_attribute(object, ATTRIBUTE(__cuda_array_interface__), &interface)) {
        if (!has_dlpack || !PyErr_ExceptionMatches(PyExc_Exception))
            return RAISED;
        PyErr_Clear(); // it has fewer dtypes than DLPack
    }
    Status status = OK;
    if (interface && !PyDict_Check(interface)) {
        status = fail(TYPE_ERROR, "__cuda_array_interface__ must be a dict");
    } else if (interface && (!has_dlpack || is_given(PyDict_GetItemString(interface, "stream")))) {
        operand->ordinal = ordinal;
        status = operand_from_interface(operand, interface);
    } else if (has_dlpack) {
        status = from_capsule(operand, is_gpu(device_type) ? stream : NULL);
    }
    Py_XDECREF(interface);
    operand->kind = operand->owner ? KIND_FOREIGN : KIND_NUMPY;
    return status;
}

Status operand_from_protocols(Operand *operand, PyObject *object, void *stream) {
    TRY(refuse_gradients(object));
    TRY(find_exchange(object, &operand->exchange));
    TRY(operand->exchange ? from_exchange(operand) : from_python_protocols(operand, stream));
    return operand->owner ? refuse_lazy_signs(operand) : OK;
}
