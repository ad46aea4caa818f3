// An array of any kind, seen as a view that stays valid for one call.
#pragma once

#include "python/dtypes.h"

#include "plan/view.h"

typedef enum {
    KIND_PLAIN, // a number or a list, which does not decide the kind of the result
    KIND_NUMPY,
    KIND_DEVICE_ARRAY,
    KIND_EXCHANGE, // its type has DLPack's C exchange API
    KIND_FOREIGN,  // __dlpack__ or __cuda_array_interface__
} Kind;

// The device of an empty array that has no address to tell it by.
enum { ANY_GPU = -2 };

typedef struct {
    Kind kind;
    int ordinal;
    bool writable;
    void *stream;     // where its producer queues work, if that is known
    PyObject *owner;  // keeps the memory and the type alive
    PyObject *object; // as the caller passed it; borrowed
    const DLExchange *exchange;
    ElementType type;
    View view;
} Operand;

// A producer that names no stream of its own is told to prepare its data for `stream`.
// On failure too, the caller releases `owner`.
Status operand_import(Operand *operand, PyObject *object, void *stream);
// For an OPAQUE dtype too.
INLINE void view_of_numpy(View *view, PyArrayObject *array, DType dtype, bool swapped) {
    view->data = PyArray_BYTES(array);
    view->format = (Format){dtype, swapped, PyArray_ITEMSIZE(array)};
    view->shape.ndim = PyArray_NDIM(array);
    for (int d = 0; d < PyArray_NDIM(array); d++) {
        view->shape.dims[d] = PyArray_DIM(array, d);
        view->strides[d] = PyArray_STRIDE(array, d);
    }
}

// Borrows `object` if it is a CPU tensor of numbers, of the type that was last imported. Sets no
// exception and takes no reference, and leaves the checks of tensor_is_plain undone.
bool operand_from_known_tensor(Operand *operand);
// False if the tensor needs gradients, or has a sign that its memory does not show.
bool tensor_is_plain(const Operand *operand);

// Takes over the reference to a NumPy array.
Status operand_from_numpy(Operand *operand, PyObject *array);
// Leaves `owner` NULL if the object offers neither DLPack nor the CUDA array interface.
Status operand_from_protocols(Operand *operand, PyObject *object, void *stream);
// Reads the dictionary of __cuda_array_interface__.
Status operand_from_interface(Operand *operand, PyObject *interface);
