// Operations on the neighbourhood of each element.
#include "python/operation.h"

#include "ops/move.h"
#include "ops/stencil.h"

// Each weight costs a call to exp, however short the axis is.
#define RADIUS_LIMIT 1e8

static Status take_image(Request *request, const Arguments *arguments, Operand **x,
                         Window *window) {
    static const char *const names[BOUNDARY_COUNT] = {"reflect", "mirror", "wrap", "nearest",
                                                      "constant"};
    TRY(request_input(request, arguments->x, x));
    TRY(require_numbers(&(*x)->type, request->name, false));
    int boundary = BOUNDARY_REFLECT;
    TRY(parse_choice(arguments->boundary, "boundary", names, BOUNDARY_COUNT, &boundary));
    window->boundary = (Boundary)boundary;
    window->fill = 0;
    for (int d = 0; d < (*x)->view.shape.ndim; d++)
        window->sizes[d] = 1;
    return parse_real(arguments->fill_value, &window->fill);
}

static Status name_output(Request *request, const Operand *x, Operand **out) {
    ElementType type = element_type(x->type.format.dtype);
    type.descr = x->type.format.swapped ? NULL : x->type.descr;
    request->keeps_zero_dimensions = true;
    return request_output(request, request->arguments->out, &type, &x->view.shape, SAME_KIND, out);
}

static Status fit_weights(Window *window, const Shape *weights, const Shape *x) {
    if (weights->ndim < 1 || weights->ndim > x->ndim)
        return fail(VALUE_ERROR,
                    "weights must have at least one dimension and no more than x, which has %d; "
                    "they have %d",
                    x->ndim, weights->ndim);
    int windowed = 0;
    for (int d = 0; d < weights->ndim; d++) {
        if (weights->dims[d] == 0)
            return fail(VALUE_ERROR, "weights must not be empty; they have shape %s",
                        shape_text(weights).text);
        windowed += weights->dims[d] > 1;
        window->sizes[x->ndim - weights->ndim + d] = weights->dims[d];
    }
    if (windowed > WINDOWED_AXES)
        return fail(VALUE_ERROR, "weights may be longer than 1 along at most %d axes, unlike %s",
                    WINDOWED_AXES, shape_text(weights).text);
    return shape_check(weights, sizeof(double));
}

static Status pack_weights(Call *call, const View *weights, Window *window) {
    View packed;
    view_copy(&packed, weights);
    if (!same_format(weights->format, native(FLOAT64)) || !view_is_contiguous(weights) ||
        (uintptr_t)weights->data % sizeof(double)) {
        TRY(call_temporary(call, &packed, native(FLOAT64), &weights->shape));
        TRY(op_copy(call, &packed, weights));
    }
    window->weights = (const double *)packed.data;
    window->weights_on_host = call->device->ordinal == CPU;
    return OK;
}

static Status stencil(Request *request, const Arguments *arguments, int unused) {
    Operand *x = NULL;
    Operand *weights = NULL;
    Operand *out = NULL;
    Window window;
    window.separable = false;
    TRY(take_image(request, arguments, &x, &window));
    TRY(request_input(request, arguments->weights, &weights));
    TRY(require_numbers(&weights->type, "stencil's weights", false));
    TRY(fit_weights(&window, &weights->view.shape, &x->view.shape));
    TRY(name_output(request, x, &out));
    // Host weights reach a GPU among the kernel's arguments, so the request need not move them.
    bool as_arguments = weights->ordinal == CPU && request->call != &request->host;
    if (as_arguments) {
        TRY(pack_weights(&request->host, &weights->view, &window));
        view_vector(&weights->view, NULL, native(FLOAT64), 0);
    }
    TRY(request_start(request));
    if (!as_arguments)
        TRY(pack_weights(request->call, &weights->view, &window));
    return op_stencil(request->call, &out->view, &x->view, &window);
}

OPERATION(stencil, stencil, 0, "x, weights, *, boundary='reflect', fill_value=0, " COMMON_KEYWORDS,
          "The weighted sum of each element's neighbourhood, as scipy.ndimage.correlate.\n\n"
          "weights covers the last axes of x, and any axes before them are a batch. It\n"
          "may be longer than 1 along up to three axes; its centre is at shape // 2.\n"
          "boundary says what lies beyond the edges: 'reflect', 'mirror', 'wrap',\n"
          "'nearest' or 'constant' (fill_value). Sums are taken in float64 and rounded\n"
          "once to the dtype of x, or of out; integers saturate.\n\n"
          ">>> simtops.stencil([1.0, 4.0, 9.0, 16.0], [1, -2, 1], boundary='nearest')\n"
          "array([ 3.,  2.,  2., -7.])\n"
          ">>> simtops.stencil(np.eye(3, dtype=int), simtops.moore(2), boundary='constant')\n"
          "array([[2, 2, 1],\n"
          "       [2, 3, 2],\n"
          "       [1, 2, 2]])");

static Status parse_width(PyObject *argument, const char *name, double *value) {
    TRY(parse_real(argument, value));
    if (*value >= 0 && isfinite(*value))
        return OK;
    return fail(VALUE_ERROR, "%s must be finite and not negative, unlike %g", name, *value);
}

static Status parse_each_sigma(PyObject *tuple, const AxisList *axes, double *sigmas) {
    if (PyTuple_GET_SIZE(tuple) != axes->count)
        return fail(VALUE_ERROR,
                    "sigma must be one number, or one for each of the %d axes, not %zd",
                    axes->count, PyTuple_GET_SIZE(tuple));
    for (int k = 0; k < axes->count; k++)
        TRY(parse_width(PyTuple_GET_ITEM(tuple, k), "sigma", &sigmas[axes->axes[k]]));
    return OK;
}

// One for each axis of the array, and 0 for those that are left alone.
static Status parse_sigmas(const Arguments *arguments, int ndim, double *sigmas) {
    AxisList axes;
    TRY(parse_axes(arguments->axes, ndim, &axes));
    memset(sigmas, 0, (size_t)ndim * sizeof *sigmas);
    PyObject *sigma = arguments->sigma;
    if (PySequence_Check(sigma) && !PyUnicode_Check(sigma) && !PyArray_IsZeroDim(sigma)) {
        PyObject *tuple = PySequence_Tuple(sigma);
        NEED(tuple);
        Status status = parse_each_sigma(tuple, &axes, sigmas);
        Py_DECREF(tuple);
        return status;
    }
    double shared = 0;
    TRY(parse_width(sigma, "sigma", &shared));
    for (int k = 0; k < axes.count; k++)
        sigmas[axes.axes[k]] = shared;
    return OK;
}

// Leaves the weights NULL if no axis is blurred.
static Status gaussian_window(Call *host, Window *window, const Shape *shape, const double *sigmas,
                              double truncate) {
    int64_t radii[NDIM_LIMIT];
    int64_t count = 0;
    for (int d = 0; d < shape->ndim; d++) {
        double reach = truncate * sigmas[d];
        if (reach > RADIUS_LIMIT)
            return fail(VALUE_ERROR, "sigma * truncate must be at most %g, not %g", RADIUS_LIMIT,
                        reach);
        radii[d] = (int64_t)(reach + 0.5);
        window->sizes[d] = 2 * folded_radius(radii[d], shape->dims[d], window->boundary) + 1;
        count += half_window(window->sizes[d]);
    }
    double *weights = NULL;
    if (count)
        TRY(call_scratch(host, count, sizeof *weights, &weights));
    window->weights = weights;
    window->separable = window->weights_on_host = true;
    for (int d = 0; d < shape->ndim; d++)
        if (window->sizes[d] > 1) {
            gaussian_weights(weights, sigmas[d], radii[d], shape->dims[d], window->boundary);
            weights += half_window(window->sizes[d]);
        }
    return OK;
}

static Status blur(Request *request, const Arguments *arguments, int unused) {
    Operand *x = NULL;
    Operand *out = NULL;
    Window window;
    double sigmas[NDIM_LIMIT];
    double truncate = 4;
    TRY(take_image(request, arguments, &x, &window));
    TRY(parse_sigmas(arguments, x->view.shape.ndim, sigmas));
    TRY(parse_width(arguments->truncate, "truncate", &truncate));
    TRY(name_output(request, x, &out));
    TRY(request_start(request));
    TRY(gaussian_window(&request->host, &window, &x->view.shape, sigmas, truncate));
    if (!window.weights) {
        static const double one = 1;
        window.weights = &one;
        window.separable = false;
        // A copy keeps the integers that float64 cannot hold.
        request->call->copy_is_the_job = x->view.format.dtype == out->view.format.dtype;
        if (request->call->copy_is_the_job)
            return op_copy(request->call, &out->view, &x->view);
    }
    return op_stencil(request->call, &out->view, &x->view, &window);
}

OPERATION(
    blur, blur, 0,
    "x, sigma, *, axes=None, boundary='reflect', fill_value=0, truncate=4.0, " COMMON_KEYWORDS,
    "A Gaussian blur, as scipy.ndimage.gaussian_filter.\n\n"
    "sigma is one number, or one for each of axes, which are all by default: pass\n"
    "axes=(0, 1) to keep an image's channels apart. The bell is cut at truncate\n"
    "times sigma. boundary and rounding are as for stencil.\n\n"
    ">>> simtops.blur(np.uint8([0, 0, 0, 255, 0, 0, 0]), 1)\n"
    "array([  1,  14,  62, 102,  62,  14,   1], dtype=uint8)");

Operation *const stencil_operations[] = {&stencil_operation, &blur_operation, NULL};
