#include "python/small.h"

#include "cpu/drivers.h"
#include "plan/scan.h"

PyObject *small_cumsum(const Arguments *arguments, int unused) {
    enum { MOST_ELEMENTS = 4096 };
    Operand x;
    Operand out;
    if (arguments->dtype || arguments->include_initial || !small_input(arguments->x, &x))
        return NULL;
    int ndim = out.view.shape.ndim = x.view.shape.ndim;
    int axis = is_given(arguments->axis) ? small_axis(arguments->axis, ndim, 0)
               : ndim == 1               ? 0
                                         : -1;
    DType dtype = x.view.format.dtype;
    if (axis < 0 || !is_real(dtype) || !small_count(&x.view.shape, MOST_ELEMENTS) ||
        !is_plain_input(&x))
        return NULL;
    for (int d = 0; d < ndim; d++)
        out.view.shape.dims[d] = x.view.shape.dims[d];
    PyObject *result = small_output(&out, &x, sum_dtype(dtype), &x.view);
    if (result) {
        ScanPlan plan;
        plan_scan(&plan, &out.view, &x.view, axis, scan_is_along_rows(&x.view, axis));
        cpu_scan_inline(&plan);
    }
    return result;
}
