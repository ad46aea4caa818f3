// Operations that move elements without looking at them.
#include "python/operation.h"

#include "python/device_array.h"
#include "python/devices.h"
#include "python/indices.h"

// As raw bytes, elements keep their byte order on any device.
static void forget_types(Request *request, Operand *in, Operand *out) {
    if (same_format(in->view.format, out->view.format))
        in->view.format = out->view.format = request->outputs[0].format =
            raw_bytes(in->view.format.size);
}

static bool is_zero(PyObject *value) { return PyLong_CheckExact(value) && !PyObject_IsTrue(value); }

static Status gather(Request *request, const Arguments *arguments, int along) {
    Operand *x = NULL;
    Operand *out = NULL;
    Indices indices;
    Shape shape;
    TRY(request_input(request, arguments->x, &x));
    TRY(parse_indices(request, &x->view, along, READING_MODES, &indices, &shape));
    const char *fill = NULL;
    if (indices.indexing.mode == MODE_SKIP && arguments->fill_value &&
        !is_zero(arguments->fill_value))
        TRY(request_item(request, arguments->fill_value, &x->type, &fill));
    // As in x[:, idx], what lies together in x stays together.
    if (!along && indices.indexing.first > 0 && indices.count == 1)
        request->layout = &x->view;
    TRY(request_output(request, arguments->out, &x->type, &shape, EXACT_TYPE, &out));
    forget_types(request, x, out);
    TRY(request_start(request));
    return op_gather(request->call, &out->view, &x->view, &indices, fill);
}

OPERATION(gather, gather, false, "x, idx, axis=0, *, mode='raise', fill_value=0, " COMMON_KEYWORDS,
          "The elements or rows of x that idx names: x[idx], or np.take on other axes.\n\n"
          "axis=None flattens x. A tuple of index arrays indexes consecutive axes, as\n"
          "x[i, j] does. mode says what an index outside the axis means: 'raise',\n"
          "'wrap', 'clip', 'fill' (gives fill_value) or 'first' (reads element 0).\n\n"
          ">>> simtops.gather([10, 20, 30], [2, 0, -1])\n"
          "array([30, 10, 30])\n"
          ">>> simtops.gather([1.5, 2.5], [1, -1], mode='fill', fill_value=np.nan)\n"
          "array([2.5, nan])",
          small_gather);

OPERATION(gather_along_axis, gather, true,
          "x, idx, axis=-1, *, mode='raise', fill_value=0, " COMMON_KEYWORDS,
          "Pick from each line of x by the same line of idx, as np.take_along_axis does.\n\n"
          ">>> simtops.gather_along_axis([[1, 2], [3, 4]], [[1], [0]])\n"
          "array([[2],\n"
          "       [3]])",
          small_gather);

static Status transpose(Request *request, const Arguments *arguments, int unused) {
    Operand *x = NULL;
    Operand *out = NULL;
    AxisList order;
    TRY(request_input(request, arguments->x, &x));
    int ndim = x->view.shape.ndim;
    TRY(parse_axes(arguments->axes, ndim, &order));
    if (order.count != ndim)
        return fail(VALUE_ERROR, "axes must name each of the %d axes once, not %d of them", ndim,
                    order.count);
    View original;
    view_copy(&original, &x->view);
    for (int d = 0; d < ndim; d++) {
        int axis = is_given(arguments->axes) ? order.axes[d] : ndim - 1 - d;
        x->view.shape.dims[d] = original.shape.dims[axis];
        x->view.strides[d] = original.strides[axis];
    }
    request->keeps_zero_dimensions = true;
    TRY(request_output(request, arguments->out, &x->type, &x->view.shape, EXACT_TYPE, &out));
    forget_types(request, x, out);
    TRY(request_start(request));
    request->call->copy_is_the_job = true;
    return op_copy(request->call, &out->view, &x->view);
}

OPERATION(transpose, transpose, 0, "x, axes=None, *, " COMMON_KEYWORDS,
          "A C-contiguous copy of x with its axes permuted; by default, reversed.\n\n"
          ">>> simtops.transpose([[1, 2, 3], [4, 5, 6]])\n"
          "array([[1, 4],\n"
          "       [2, 5],\n"
          "       [3, 6]])",
          small_transpose);

static Status copy_as(Request *request, Operand *x, Operand *like) {
    Operand *out = NULL;
    request->crosses_devices = request->keeps_zero_dimensions = true;
    request->like = like;
    Status status = request_output(request, NULL, &x->type, &x->view.shape, EXACT_TYPE, &out);
    // The model is about to go out of scope, and only its kind still matters.
    request->like = out;
    TRY(status);
    TRY(request_start(request));
    if (x->ordinal == out->ordinal)
        return op_copy(x->ordinal == CPU ? &request->host : &request->device, &out->view, &x->view);
    return (x->ordinal == CPU ? op_upload : op_download)(&request->link, &out->view, &x->view);
}

static Status to_numpy(Request *request, const Arguments *arguments, int unused) {
    Operand *x = NULL;
    TRY(request_input(request, arguments->x, &x));
    TRY(request_place_on(request, CPU));
    return copy_as(request, x, &(Operand){.kind = KIND_NUMPY, .ordinal = CPU});
}

OPERATION(to_numpy, to_numpy, 0, "x", "A NumPy copy of an array of any kind, from any device.");

static Status to_device(Request *request, const Arguments *arguments, int unused) {
    Operand *x = NULL;
    int ordinal = ANY_GPU;
    if (is_given(arguments->device))
        TRY(parse_device(arguments->device, &ordinal));
    TRY(request_input(request, arguments->x, &x));
    if (x->ordinal >= 0 && ordinal >= 0 && x->ordinal != ordinal) {
        // Between two GPUs, by way of the host.
        NEED(request->kept = call_imported("_simtops", "to_numpy", "(O)", arguments->x));
        Py_CLEAR(x->owner);
        TRY(operand_import(x, request->kept, NULL));
    }
    TRY(request_place_on(request, ordinal));
    return copy_as(
        request, x,
        &(Operand){.kind = KIND_DEVICE_ARRAY, .ordinal = request->call->device->ordinal});
}

OPERATION(to_device, to_device, 0, "x, device='cuda'",
          "A copy of x as a DeviceArray, on which operations run without transfers.\n\n"
          ">>> simtops.to_device([1.0, 2.0], 'cpu')\n"
          "DeviceArray(shape=(2,), dtype=float64, device='cpu')");

static Status empty_launch(Request *request, const Arguments *arguments, int unused) {
    TRY(request_start(request));
    return request->call->backend->empty(request->call);
}

OPERATION(empty_launch, empty_launch, 0, "*, " WHERE_AND_HOW,
          "Launch blocks that do nothing. Under sweep, this shows what blocks cost.\n\n"
          ">>> simtops.empty_launch(launch=simtops.Launch(blocks=64))");

Operation *const move_operations[] = {&gather_operation,
                                      &gather_along_axis_operation,
                                      &transpose_operation,
                                      &to_numpy_operation,
                                      &to_device_operation,
                                      &empty_launch_operation,
                                      NULL};
