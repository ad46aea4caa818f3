// simtops.DeviceArray: a C-contiguous array that stays on one device.
#pragma once

#include "python/operand.h"

#include "plan/call.h"

typedef struct {
    PyObject_HEAD char *data; // on a GPU, valid in the order of the legacy stream
    int ordinal;
    bool shared_across_streams;
    ElementType type; // owns its descr
    Shape shape;
} DeviceArray;

extern PyTypeObject DeviceArrayType;

// Allocates an array on the device of `call`, and describes it in `operand`.
Status device_array_create(Operand *operand, Call *call, const ElementType *type,
                           const Shape *shape);
// Takes over the reference.
void operand_from_device_array(Operand *operand, PyObject *array);

// In export.c.
PyObject *device_array_dlpack(DeviceArray *array, PyObject *arguments, PyObject *keywords);
PyObject *device_array_dlpack_device(DeviceArray *array, PyObject *unused);
PyObject *device_array_interface(DeviceArray *array, void *unused);
// Fills in a C-ordered tensor with no data. `numbers` has room for its shape and its strides.
Status describe_tensor(DLTensor *tensor, int64_t *numbers, int ordinal, const ElementType *type,
                       const Shape *shape);

PyObject *shape_tuple(const Shape *shape);
