#include "python/small.h"

#include "cpu/drivers.h"
#include "plan/map.h"

PyObject *small_map(const Arguments *arguments, int op) {
    Operand a;
    Operand b;
    Operand out;
    if (!small_input(arguments->a, &a) || !small_input(arguments->b, &b))
        return NULL;
    Shape *shape = &out.view.shape;
    shape->ndim = a.view.shape.ndim;
    if (shape->ndim == 0 || b.view.shape.ndim != shape->ndim || !is_real(a.view.format.dtype) ||
        !is_real(b.view.format.dtype))
        return NULL;
    for (int d = 0; d < shape->ndim; d++) {
        shape->dims[d] = a.view.shape.dims[d];
        if (b.view.shape.dims[d] == 1)
            b.view.strides[d] = 0;
        else if (b.view.shape.dims[d] != shape->dims[d])
            return NULL;
    }
    DType dtype = promote(a.view.format.dtype, b.view.format.dtype);
    int64_t count = small_count(shape, (int64_t)LONE_FACTOR * SMALL_BYTES);
    if (!is_small_job(count * dtype_size(dtype), SMALL_BYTES) ||
        (dtype == BFLOAT16 && a.kind == KIND_NUMPY) || view_is_stretched(&a.view) ||
        !is_plain_input(&a) || !is_plain_input(&b))
        return NULL;
    PyObject *result = small_output(&out, &a, dtype, &a.view);
    if (result) {
        MapPlan plan;
        plan_map(&plan, op, dtype, &out.view, &a.view, &b.view);
        cpu_map_inline(&plan);
    }
    return result;
}
