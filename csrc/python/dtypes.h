// Element types as NumPy and DLPack name them.
#pragma once

#include "python/python.h"

#include "python/dlpack.h"

// An OPAQUE type is known only by the name that it came with.
typedef struct {
    Format format;
    PyArray_Descr *descr; // borrowed, or NULL
    DLType exchanged;     // set only if there is no descr
} ElementType;

INLINE ElementType element_type(DType dtype) { return (ElementType){.format = native(dtype)}; }

// For NumPy's own numbers: each dtype's descriptor, and the dtype of each type number.
extern PyArray_Descr *builtin_descrs[OPAQUE];
extern uint8_t builtin_dtypes[NPY_NTYPES_LEGACY];
Status dtypes_prepare(void);

INLINE DType builtin_dtype(int number) {
    return (unsigned)number < NPY_NTYPES_LEGACY ? builtin_dtypes[number] : OPAQUE;
}

const char *dtype_name(DType dtype);
Status type_from_descr(ElementType *type, PyArray_Descr *descr);
Status type_from_dlpack(ElementType *type, DLType exchanged);
Status type_to_dlpack(const ElementType *type, DLType *exchanged);
// A new reference.
PyArray_Descr *type_to_descr(const ElementType *type);
// A new string, for messages.
PyObject *type_text(const ElementType *type);
bool same_type(const ElementType *a, const ElementType *b);

// Refuses, naming `operation`, a type that is neither real nor (if allowed) complex.
Status require_numbers(const ElementType *type, const char *operation, bool complex_too);
// Reads a `dtype=` argument, which may also be a PyTorch dtype. Leaves *dtype alone if not given.
Status parse_dtype(PyObject *argument, DType *dtype);
// Stores a Python number, or anything else that NumPy can assign to one element.
Status pack_scalar(const ElementType *type, PyObject *value, char *item);

// NumPy's rules, which bfloat16 follows as float16 does.
DType promote(DType a, DType b);
Status require_same_kind(DType from, DType to, const char *what);
// Refuses a real `dtype=` for complex input.
Status require_imaginary_parts(DType given, DType wanted);
