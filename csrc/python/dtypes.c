#include "python/dtypes.h"

static const struct {
    const char *name;
    int number;
    uint8_t code;
} NUMBERS[OPAQUE] = {
    [BOOL] = {"bool", NPY_BOOL, DL_BOOL},
    [INT8] = {"int8", NPY_INT8, DL_INT},
    [UINT8] = {"uint8", NPY_UINT8, DL_UINT},
    [INT16] = {"int16", NPY_INT16, DL_INT},
    [UINT16] = {"uint16", NPY_UINT16, DL_UINT},
    [INT32] = {"int32", NPY_INT32, DL_INT},
    [UINT32] = {"uint32", NPY_UINT32, DL_UINT},
    [INT64] = {"int64", NPY_INT64, DL_INT},
    [UINT64] = {"uint64", NPY_UINT64, DL_UINT},
    [FLOAT16] = {"float16", NPY_HALF, DL_FLOAT},
    [BFLOAT16] = {"bfloat16", NPY_NOTYPE, DL_BFLOAT},
    [FLOAT32] = {"float32", NPY_FLOAT32, DL_FLOAT},
    [FLOAT64] = {"float64", NPY_FLOAT64, DL_FLOAT},
    [COMPLEX64] = {"complex64", NPY_COMPLEX64, DL_COMPLEX},
    [COMPLEX128] = {"complex128", NPY_COMPLEX128, DL_COMPLEX},
};

const char *dtype_name(DType dtype) { return NUMBERS[dtype].name; }

HOT_DATA PyArray_Descr *builtin_descrs[OPAQUE];
HOT_DATA uint8_t builtin_dtypes[NPY_NTYPES_LEGACY];

Status dtypes_prepare(void) {
    memset(builtin_dtypes, OPAQUE, sizeof builtin_dtypes);
    for (DType dtype = 0; dtype < OPAQUE; dtype++)
        if (dtype != BFLOAT16) {
            NEED(builtin_descrs[dtype] = PyArray_DescrFromType(NUMBERS[dtype].number));
            builtin_dtypes[NUMBERS[dtype].number] = (uint8_t)dtype;
        }
    // Two of C's integer types have the same size.
    builtin_dtypes[NPY_LONGLONG] = INT64;
    builtin_dtypes[NPY_ULONGLONG] = UINT64;
    return OK;
}

static DType dtype_of_descr(PyArray_Descr *descr) {
    if (PyTypeNum_ISUSERDEF(descr->type_num))
        return strcmp(descr->typeobj->tp_name, "ml_dtypes.bfloat16") ? OPAQUE : BFLOAT16;
    return builtin_dtype(descr->type_num);
}

Status type_from_descr(ElementType *type, PyArray_Descr *descr) {
    if (PyDataType_REFCHK(descr) || !PyDataType_ISLEGACY(descr))
        return raise_error(PyExc_TypeError,
                           "arrays of dtype %S hold references to objects or variable-length "
                           "strings; convert to a fixed-size dtype with astype",
                           descr);
    DType dtype = dtype_of_descr(descr);
    bool swapped = dtype != OPAQUE && !PyArray_ISNBO(descr->byteorder);
    *type = (ElementType){{dtype, swapped, descr->elsize}, descr};
    return OK;
}

Status type_from_dlpack(ElementType *type, DLType exchanged) {
    int bits = exchanged.bits * exchanged.lanes;
    if (bits == 0 || bits % 8)
        return fail(TYPE_ERROR, "elements of %d bits are not whole bytes; widen them first", bits);
    *type = (ElementType){raw_bytes(bits / 8), NULL, exchanged};
    for (DType dtype = 0; dtype < OPAQUE && exchanged.lanes == 1; dtype++)
        if (NUMBERS[dtype].code == exchanged.code && 8 * dtype_size(dtype) == bits)
            type->format.dtype = dtype;
    return OK;
}

Status type_to_dlpack(const ElementType *type, DLType *exchanged) {
    DType dtype = type->format.dtype;
    if (dtype == OPAQUE && type->descr)
        return raise_error(PyExc_BufferError, "DLPack cannot describe dtype %S", type->descr);
    *exchanged = dtype == OPAQUE
                     ? type->exchanged
                     : (DLType){NUMBERS[dtype].code, (uint8_t)(8 * dtype_size(dtype)), 1};
    return OK;
}

static PyArray_Descr *descr_from(PyObject *specification) {
    PyArray_Descr *descr = NULL;
    if (specification)
        PyArray_DescrConverter(specification, &descr);
    Py_XDECREF(specification);
    return descr;
}

PyArray_Descr *type_to_descr(const ElementType *type) {
    DType dtype = type->format.dtype;
    if (type->descr)
        return (PyArray_Descr *)Py_NewRef(type->descr);
    if (dtype == OPAQUE)
        return descr_from(PyUnicode_FromFormat("V%d", (int)type->format.size));
    if (dtype == BFLOAT16)
        return descr_from(imported("ml_dtypes", "bfloat16"));
    return (PyArray_Descr *)Py_NewRef(builtin_descrs[dtype]);
}

PyObject *type_text(const ElementType *type) {
    if (type->descr)
        return PyObject_Str((PyObject *)type->descr);
    if (type->format.dtype != OPAQUE)
        return PyUnicode_FromString(dtype_name(type->format.dtype));
    return PyUnicode_FromFormat("%d-bit DLPack type %d", type->exchanged.bits,
                                type->exchanged.code);
}

bool same_type(const ElementType *a, const ElementType *b) {
    if (!same_format(a->format, b->format) || a->format.dtype != OPAQUE)
        return same_format(a->format, b->format);
    if (a->descr && b->descr)
        return PyArray_EquivTypes(a->descr, b->descr);
    return !a->descr && !b->descr && a->exchanged.code == b->exchanged.code;
}

Status require_numbers(const ElementType *type, const char *operation, bool complex_too) {
    DType dtype = type->format.dtype;
    if (is_real(dtype) || (complex_too && is_complex(dtype)))
        return OK;
    PyObject *text = type_text(type);
    NEED(text);
    PyErr_Format(
        PyExc_TypeError,
        "%s does not support dtype %U; convert to bool, an integer or a float of up to 64 bits",
        operation, text);
    Py_DECREF(text);
    return RAISED;
}

static Status parse_torch_dtype(PyObject *argument, DType *dtype) {
    PyObject *text = PyObject_Str(argument);
    NEED(text);
    const char *name = PyUnicode_AsUTF8(text);
    for (*dtype = 0; name && *dtype < OPAQUE; ++*dtype)
        if (!strcmp(name + strlen("torch."), dtype_name(*dtype)))
            break;
    Py_DECREF(text);
    NEED(name);
    return *dtype == OPAQUE ? raise_error(PyExc_TypeError, "dtype=%S is not supported", argument)
                            : OK;
}

Status parse_dtype(PyObject *argument, DType *dtype) {
    if (!is_given(argument))
        return OK;
    if (!strcmp(Py_TYPE(argument)->tp_name, "torch.dtype"))
        return parse_torch_dtype(argument, dtype);
    PyArray_Descr *descr = descr_from(Py_NewRef(argument));
    NEED(descr);
    *dtype = dtype_of_descr(descr);
    Status status =
        *dtype == OPAQUE ? raise_error(PyExc_TypeError, "dtype=%S is not supported", descr) : OK;
    Py_DECREF(descr);
    return status;
}

Status pack_scalar(const ElementType *type, PyObject *value, char *item) {
    if (type->format.dtype == BFLOAT16) {
        double number = PyFloat_AsDouble(value);
        store_bits(2, item, 0, from_double(BFLOAT16, number));
        return PyErr_Occurred() ? RAISED : OK;
    }
    PyArray_Descr *descr = type_to_descr(type);
    NEED(descr);
    memset(item, 0, (size_t)type->format.size);
    int code = PyArray_Pack(descr, item, value);
    Py_DECREF(descr);
    return code < 0 ? RAISED : OK;
}

// The size of the smallest float that NumPy takes to hold the type.
static int float_size_for(DType dtype) {
    int size = dtype_size(real_part(dtype));
    return dtype < FLOAT16 ? (int)least(INT64_C(2) * size, 8) : size;
}

DType promote(DType a, DType b) {
    DType low = a < b ? a : b;
    DType high = a < b ? b : a;
    if (low == high || low == BOOL)
        return high;
    if (is_integer(high)) {
        if (is_signed(low) == is_signed(high) || is_signed(high))
            return high;
        return high == UINT64 ? FLOAT64 : signed_of_size(INT64_C(2) * dtype_size(high));
    }
    int64_t size = greatest(float_size_for(low), float_size_for(high));
    if (is_complex(high))
        return size == 8 ? COMPLEX128 : COMPLEX64;
    return size == 8 ? FLOAT64 : size == 4 || low == FLOAT16 ? FLOAT32 : high;
}

static int kind_rank(DType t) {
    return t == BOOL ? 0 : is_integer(t) ? 1 + is_signed(t) : is_float(t) ? 3 : 4;
}

Status require_same_kind(DType from, DType to, const char *what) {
    if (kind_rank(from) <= kind_rank(to))
        return OK;
    return fail(TYPE_ERROR, "cannot cast %s from %s to %s under the rule 'same_kind'", what,
                dtype_name(from), dtype_name(to));
}

Status require_imaginary_parts(DType given, DType wanted) {
    if (is_complex(given) && !is_complex(wanted))
        return fail(TYPE_ERROR, "dtype=%s would drop the imaginary parts; pass x.real instead",
                    dtype_name(wanted));
    return OK;
}
