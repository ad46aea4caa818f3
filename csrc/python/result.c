#include "python/result.h"

#include <inttypes.h>
#include <numpy/arrayscalars.h>

#include "cpu/memory.h"
#include "python/device_array.h"

static void *numpy_allocate(void *context, size_t bytes) { return host_allocate((int64_t)bytes); }
static void numpy_release(void *context, void *memory, size_t bytes) { host_release(memory); }

static void *numpy_allocate_zeros(void *context, size_t count, size_t size) {
    void *memory = host_allocate((int64_t)(count * size));
    return memory ? memset(memory, 0, count * size) : NULL;
}

static void *numpy_resize(void *context, void *memory, size_t bytes) {
    void *moved = host_allocate((int64_t)bytes);
    if (moved && memory) {
        memcpy(moved, memory, (size_t)least((int64_t)bytes, host_capacity(memory)));
        host_release(memory);
    }
    return moved;
}

// Lets a large NumPy result own memory of ours.
static PyObject *numpy_allocator;

Status results_prepare(void) {
    static PyDataMem_Handler handler = {
        "simtops", 1, {NULL, numpy_allocate, numpy_allocate_zeros, numpy_resize, numpy_release}};
    NEED(numpy_allocator = PyCapsule_New(&handler, "mem_handler", NULL));
    return OK;
}

static PyObject *new_numpy(const ElementType *type, const Shape *shape) {
    PyArray_Descr *descr = type_to_descr(type);
    return descr ? PyArray_NewFromDescr(&PyArray_Type, descr, shape->ndim,
                                        (const npy_intp *)shape->dims, NULL, NULL, 0, NULL)
                 : NULL;
}

// Reorders the strides of a view in C order. False if they stay as they are.
static bool follow_layout(View *view, const View *layout) {
    int ndim = view->shape.ndim;
    if (!layout || ndim < 2 || layout->shape.ndim != ndim || view_is_contiguous(layout) ||
        view_is_stretched(layout) || !view_count(view))
        return false;
    // Some libraries give an axis of one element the least stride, which must not make it the
    // finest.
    int64_t steps[NDIM_LIMIT];
    for (int d = ndim - 1; d >= 0; d--)
        steps[d] = greatest(magnitude(layout->strides[d]),
                            layout->shape.dims[d] == 1 && d + 1 < ndim ? steps[d + 1] : 0);
    for (int d = 0; d < ndim; d++) {
        view->strides[d] = view->format.size;
        for (int other = 0; other < ndim; other++) {
            int64_t gap = steps[d] - steps[other];
            if (gap > 0 || (gap == 0 && other > d))
                view->strides[d] *= view->shape.dims[other];
        }
    }
    return true;
}

void lay_out_numpy(Operand *result, const View *layout) {
    if (!follow_layout(&result->view, layout))
        return;
    PyArrayObject *array = (PyArrayObject *)result->owner;
    for (int d = 0; d < result->view.shape.ndim; d++)
        PyArray_STRIDES(array)[d] = result->view.strides[d];
    PyArray_UpdateFlags(array, NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS);
}

// Below this, switching allocators takes longer than ours saves.
enum { OWN_MEMORY_FROM_BYTES = 512 * 1024 };

static Status create_numpy(Operand *result, const ElementType *type, const Shape *shape) {
    if (shape_product(shape, 0, shape->ndim) * type->format.size < OWN_MEMORY_FROM_BYTES)
        return operand_from_numpy(result, new_numpy(type, shape));
    PyObject *previous = PyDataMem_SetHandler(numpy_allocator);
    NEED(previous);
    Status status = operand_from_numpy(result, new_numpy(type, shape));
    PyObject *ours = PyDataMem_SetHandler(previous);
    Py_DECREF(previous);
    NEED(ours);
    Py_DECREF(ours);
    return status;
}

// All of NumPy's real scalars keep their value in the same place.
static char *value_of(PyObject *scalar) { return (char *)&PyArrayScalar_VAL(scalar, Double); }

static PyObject *new_scalar(DType dtype) {
    PyTypeObject *type = builtin_descrs[dtype]->typeobj;
    return type->tp_alloc(type, 0);
}

// A scalar that its caller has dropped serves again, as the tuples of `zip` do: after a pause, the
// code that makes and frees one is cold. There are two, since a variable mostly holds the last.
static HOT_DATA PyObject *kept_scalars[FLOAT64 + 1][2];

static __attribute__((noinline)) PyObject *keep_new_scalar(DType dtype) {
    PyObject **kept = kept_scalars[dtype];
    PyObject *scalar = new_scalar(dtype);
    if (scalar) {
        Py_XSETREF(kept[1], kept[0]);
        kept[0] = Py_NewRef(scalar);
    }
    return scalar;
}

HOT PyObject *scalar_of(DType dtype, const void *bits) {
    if (dtype == BOOL)
        return Py_NewRef(PyArrayScalar_FromLong(*(const char *)bits));
    PyObject *const *kept = kept_scalars[dtype];
    PyObject *scalar = kept[0] && Py_REFCNT(kept[0]) == 1   ? Py_NewRef(kept[0])
                       : kept[1] && Py_REFCNT(kept[1]) == 1 ? Py_NewRef(kept[1])
                                                            : keep_new_scalar(dtype);
    if (scalar)
        store_bits(dtype_size(dtype), value_of(scalar), 0, load_bits(dtype_size(dtype), bits, 0));
    return scalar;
}

Status result_create_scalar(Operand *result, DType dtype) {
    result->kind = KIND_NUMPY;
    result->ordinal = CPU;
    result->stream = NULL;
    result->type = element_type(dtype);
    NEED(result->owner = new_scalar(dtype));
    result->view.data = value_of(result->owner);
    result->view.format = native(dtype);
    result->view.shape.ndim = 0;
    return OK;
}

static void note_allocation_failure(void *context, const char *kind, const char *message) {
    describe_failure("%s", message);
}

// GPU memory from the producer's own allocator follows its streams and its graphs.
static Status create_by_exchange(Operand *result, const Operand *like, const ElementType *type,
                                 const Shape *shape) {
    DLTensor prototype;
    int64_t numbers[2 * NDIM_LIMIT];
    TRY(describe_tensor(&prototype, numbers, like->ordinal, type, shape));
    DLManaged *managed = NULL;
    if (like->exchange->allocate(&prototype, &managed, NULL, note_allocation_failure))
        return MEMORY_ERROR;
    PyObject *object = NULL;
    CHECK(like->exchange->to_object(managed, (void **)&object));
    Status status = operand_import(result, object, like->stream);
    Py_XSETREF(result->owner, object);
    return status;
}

static void release_tensor(DLManaged *managed) { host_release(managed); }

// One block holds the description and the data, and freeing it does not need the GIL.
static Status create_host_tensor(Operand *result, const Operand *like, const ElementType *type,
                                 const Shape *shape, const View *layout) {
    int64_t header =
        round_up((int64_t)(sizeof(DLManaged) + 2 * sizeof(int64_t) * shape->ndim), CACHE_LINE);
    int64_t bytes = shape_product(shape, 0, shape->ndim) * type->format.size;
    DLManaged *managed = host_allocate(header + least(bytes, INT64_MAX / 2));
    if (!managed)
        return fail(MEMORY_ERROR, "unable to allocate %" PRId64 " bytes", bytes);
    *managed = (DLManaged){{DL_MAJOR, DL_MINOR}, NULL, release_tensor};
    Status status = describe_tensor(&managed->tensor, (int64_t *)(managed + 1), CPU, type, shape);
    if (status) {
        release_tensor(managed);
        return status;
    }
    managed->tensor.data = (char *)managed + header;
    result->kind = KIND_EXCHANGE;
    result->type = *type;
    result->type.format.swapped = false;
    view_contiguous(&result->view, managed->tensor.data, result->type.format, shape);
    if (follow_layout(&result->view, layout))
        for (int d = 0; d < shape->ndim; d++)
            managed->tensor.strides[d] = result->view.strides[d] / type->format.size;
    CHECK(like->exchange->to_object(managed, (void **)&result->object));
    result->owner = result->object;
    return OK;
}

PyObject *result_like_tensor(Operand *result, const Operand *like, DType dtype,
                             const View *layout) {
    ElementType type = element_type(dtype == OPAQUE ? like->type.format.dtype : dtype);
    Status status = create_host_tensor(result, like, &type, &result->view.shape, layout);
    return status ? raise_status(status) : result->owner;
}

// Leaves `owner` NULL unless the library is one that can be asked for an array.
static Status create_by_library(Operand *result, const Operand *like, const ElementType *type,
                                const Shape *shape) {
    PyObject *object = call_imported("simtops._interop", "empty", "(ONN)", like->object,
                                     shape_tuple(shape), type_to_descr(type));
    NEED(object);
    Status status = object == Py_None ? OK : operand_import(result, object, like->stream);
    Py_DECREF(object);
    return status;
}

Status result_create(Operand *result, const Operand *like, Call *call, const ElementType *type,
                     const Shape *shape, const View *layout) {
    result->kind = KIND_NUMPY;
    result->ordinal = CPU;
    result->stream = NULL;
    result->owner = NULL;
    TRY(shape_check(shape, type->format.size));
    if (like->kind <= KIND_NUMPY) {
        TRY(create_numpy(result, type, shape));
        lay_out_numpy(result, layout);
        return OK;
    }
    if (like->kind == KIND_EXCHANGE)
        return like->ordinal == CPU ? create_host_tensor(result, like, type, shape, layout)
                                    : create_by_exchange(result, like, type, shape);
    if (like->kind == KIND_FOREIGN && like->stream)
        TRY(create_by_library(result, like, type, shape));
    return result->owner ? OK : device_array_create(result, call, type, shape);
}

PyObject *result_object(const Operand *result, const Operand *like) {
    if (result->kind == KIND_NUMPY)
        return PyArray_CheckExact(result->owner)
                   ? PyArray_Return((PyArrayObject *)Py_NewRef(result->owner))
                   : Py_NewRef(result->owner);
    if (result->kind != KIND_DEVICE_ARRAY)
        return Py_NewRef(result->object);
    if (like->kind == KIND_DEVICE_ARRAY)
        return Py_NewRef(result->owner);
    return call_imported("simtops._interop", "adopt", "(OO)", like->object, result->owner);
}
