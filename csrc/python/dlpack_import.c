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
    if (is_gpu(tensor->device_type) && tensor->device_id < 0)
        return fail(VALUE_ERROR, "there is no GPU with DLPack number %d", tensor->device_id);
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

static Status read_managed(Operand *operand, DLManaged *managed) {
    operand->owner = PyCapsule_New(managed, NULL, delete_managed);
    if (!operand->owner && managed->deleter)
        managed->deleter(managed);
    NEED(operand->owner);
    operand->writable = !(managed->flags & (DL_READ_ONLY | DL_COPIED));
    return read_tensor(operand, &managed->tensor);
}

// Only PyTorch's tensors, and their like, have this attribute.
static Status refuse_gradients(PyObject *object, bool *is_tensor) {
    PyObject *answer = NULL;
    TRY(optional_attribute(object, ATTRIBUTE(requires_grad), &answer));
    *is_tensor = answer != NULL;
    bool tracked = answer == Py_True;
    Py_XDECREF(answer);
    return tracked ? fail(TYPE_ERROR, "tensors that require gradients are not supported, since "
                                      "simtops has no autograd; pass tensor.detach()")
                   : OK;
}

static Status refuse_flag(PyObject *tensor, PyObject *method) {
    PyObject *answer = PyObject_CallMethodNoArgs(tensor, method);
    if (!answer && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
        return OK;
    }
    NEED(answer);
    bool set = answer == Py_True;
    Py_DECREF(answer);
    return set ? fail(TYPE_ERROR, "the tensor is lazily conjugated or negated; pass "
                                  "tensor.resolve_conj().resolve_neg()")
               : OK;
}

static bool has_signs(const Operand *operand) {
    return is_float(operand->type.format.dtype) || is_complex(operand->type.format.dtype);
}

// PyTorch may keep a conjugation or a negation as a flag, which DLPack does not carry.
static Status refuse_lazy_signs(const Operand *operand) {
    DType dtype = operand->type.format.dtype;
    if (is_complex(dtype))
        TRY(refuse_flag(operand->object, ATTRIBUTE(is_conj)));
    return has_signs(operand) ? refuse_flag(operand->object, ATTRIBUTE(is_neg)) : OK;
}

// The last type that had an exchange table, which lives as long as the process.
static struct {
    PyObject *type;
    const DLExchange *exchange;
    bool lends; // its objects are tensors, and can be borrowed
} known;

static Status find_exchange(PyObject *object, const DLExchange **exchange) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    *exchange = known.exchange;
    if (type == known.type)
        return OK;
    PyObject *capsule = NULL;
    TRY(optional_attribute(type, ATTRIBUTE(__dlpack_c_exchange_api__), &capsule));
    const char *name = "dlpack_exchange_api";
    *exchange = PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    Py_XDECREF(capsule);
    while (*exchange && (*exchange)->version.major != DL_MAJOR)
        *exchange = (*exchange)->older;
    if (*exchange) {
        bool lends =
            (*exchange)->borrow_from_object && PyObject_HasAttr(type, ATTRIBUTE(requires_grad));
        known.exchange = *exchange;
        known.lends = lends;
        Py_XSETREF(known.type, Py_NewRef(type));
    }
    return OK;
}

static Status take_tensor(Operand *operand) {
    DLManaged *managed = NULL;
    CHECK(operand->exchange->from_object(operand->object, &managed));
    return read_managed(operand, managed);
}

// Allocates nothing, but cannot say whether the array may be written. A tensor always may.
static Status borrow_tensor(Operand *operand) {
    DLTensor tensor;
    CHECK(operand->exchange->borrow_from_object(operand->object, &tensor));
    operand->owner = Py_NewRef(operand->object);
    operand->writable = true;
    return read_tensor(operand, &tensor);
}

static Status from_exchange(Operand *operand, bool is_tensor) {
    operand->kind = KIND_EXCHANGE;
    TRY(is_tensor && operand->exchange->borrow_from_object ? borrow_tensor(operand)
                                                           : take_tensor(operand));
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

bool operand_from_known_tensor(Operand *operand) {
    if ((PyObject *)Py_TYPE(operand->object) != known.type || !known.lends)
        return false;
    DLTensor tensor;
    operand->exchange = known.exchange;
    if (operand->exchange->borrow_from_object(operand->object, &tensor)) {
        PyErr_Clear();
        return false;
    }
    operand->kind = KIND_EXCHANGE;
    operand->writable = true;
    return tensor.device_type == DL_CPU && !read_tensor(operand, &tensor) &&
           operand->type.format.dtype != OPAQUE;
}

bool tensor_is_plain(const Operand *operand) {
    bool is_tensor = false;
    return !has_signs(operand) ||
           (!refuse_gradients(operand->object, &is_tensor) && !refuse_lazy_signs(operand));
}

Status operand_from_protocols(Operand *operand, PyObject *object, void *stream) {
    if (operand_from_known_tensor(operand) && tensor_is_plain(operand)) {
        operand->owner = Py_NewRef(object);
        return OK;
    }
    if (PyErr_Occurred())
        return RAISED;
    bool is_tensor = false;
    TRY(refuse_gradients(object, &is_tensor));
    TRY(find_exchange(object, &operand->exchange));
    TRY(operand->exchange ? from_exchange(operand, is_tensor)
                          : from_python_protocols(operand, stream));
    return operand->owner && is_tensor ? refuse_lazy_signs(operand) : OK;
}
