// The matrix product: the back end's kernel on a GPU, and NumPy's BLAS on the CPU.
#include "python/operation.h"

#include "cpu/pool.h"
#include "ops/move.h"
#include "plan/matmul.h"

static Status take_matrix(Request *request, PyObject *object, const char *name, Operand **matrix) {
    TRY(request_input(request, object, matrix));
    const View *view = &(*matrix)->view;
    if (view->format.dtype != FLOAT32 && view->format.dtype != FLOAT64) {
        PyObject *type = type_text(&(*matrix)->type);
        NEED(type);
        PyErr_Format(PyExc_TypeError,
                     "matmul takes float32 or float64, but %s holds %U; convert it with astype",
                     name, type);
        Py_DECREF(type);
        return RAISED;
    }
    if (view->shape.ndim != 2)
        return fail(VALUE_ERROR, "matmul takes 2-D arrays, but %s has shape %s", name,
                    shape_text(&view->shape).text);
    return OK;
}

// Borrows the view's memory.
static PyObject *as_numpy(const Operand *operand) {
    const View *view = &operand->view;
    if (operand->kind == KIND_NUMPY && PyArray_CheckExact(operand->owner) &&
        PyArray_BYTES((PyArrayObject *)operand->owner) == view->data)
        return Py_NewRef(operand->owner);
    return PyArray_New(&PyArray_Type, 2, (const npy_intp *)view->shape.dims,
                       view->format.dtype == FLOAT32 ? NPY_FLOAT32 : NPY_FLOAT64,
                       (const npy_intp *)view->strides, view->data, 0, NPY_ARRAY_WRITEABLE, NULL);
}

static Status call_numpy(const Operand *out, const Operand *a, const Operand *b) {
    static PyObject *function;
    if (!function)
        NEED(function = imported("numpy", "matmul"));
    PyObject *arrays[] = {as_numpy(a), as_numpy(b), as_numpy(out)};
    PyObject *result =
        arrays[0] && arrays[1] && arrays[2] ? PyObject_Vectorcall(function, arrays, 3, NULL) : NULL;
    for (int k = 0; k < LENGTH_OF(arrays); k++)
        Py_XDECREF(arrays[k]);
    NEED(result);
    Py_DECREF(result);
    return OK;
}

static Status multiply(Request *request, const Operand *out, const Operand *a, const Operand *b) {
    Call *call = request->call;
    MatmulPlan plan;
    plan_matmul(&plan, &out->view, &a->view, &b->view);
    if (call->backend->matmul)
        return call->backend->matmul(call, &plan);
    Launch launch;
    TRY(call_launch(call, matmul_work(&plan), &launch));
    request_return_to_python(request);
    double start = call_is_timed(call) ? monotonic_seconds() : 0;
    TRY(call_numpy(out, a, b));
    if (call_is_timed(call))
        call->probe->seconds += monotonic_seconds() - start;
    return OK;
}

static Status convert(Call *call, View *view, Format format) {
    return same_format(view->format, format) ? OK : op_detach(call, view, format);
}

static Status matmul(Request *request, const Arguments *arguments, int unused) {
    Operand *a = NULL;
    Operand *b = NULL;
    Operand *out = NULL;
    TRY(take_matrix(request, arguments->a, "a", &a));
    TRY(take_matrix(request, arguments->b, "b", &b));
    if (a->view.shape.dims[1] != b->view.shape.dims[0])
        return fail(VALUE_ERROR, "matmul needs as many columns in a as rows in b, unlike %s and %s",
                    shape_text(&a->view.shape).text, shape_text(&b->view.shape).text);
    ElementType type = element_type(promote(a->view.format.dtype, b->view.format.dtype));
    Shape shape = {2, {a->view.shape.dims[0], b->view.shape.dims[1]}};
    TRY(request_output(request, arguments->out, &type, &shape, SAME_KIND, &out));
    // An `out` of another dtype is filled afterwards.
    request->outputs[0].format = type.format;
    // So is a reversed one: NumPy 2.5 hands it to BLAS, which then writes outside it.
    request->outputs[0].staged = out->view.strides[0] < 0 || out->view.strides[1] < 0;
    TRY(request_start(request));
    if (view_count(&out->view) == 0)
        return OK;
    TRY(convert(request->call, &a->view, type.format));
    TRY(convert(request->call, &b->view, type.format));
    return multiply(request, out, a, b);
}

OPERATION(matmul, matmul, 0, "a, b, *, " COMMON_KEYWORDS,
          "The product of two 2-D arrays of float32 or float64.\n\n"
          "The CPU uses NumPy's BLAS. A GPU runs a tiled kernel, or with\n"
          "Launch(kernel='naive') one thread for each output; cuBLAS is faster than both.\n\n"
          ">>> simtops.matmul([[1.0, 2.0], [3.0, 4.0]], [[1.0], [10.0]])\n"
          "array([[21.],\n"
          "       [43.]])");

Operation *const matmul_operations[] = {&matmul_operation, NULL};
