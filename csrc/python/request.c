// The first half of a request: taking arguments, choosing the device and making outputs.
#include "python/request.h"

#include "cpu/cpu.h"
#include "python/devices.h"
#include "python/held.h"
#include "python/probe.h"
#include "python/result.h"
#include "python/tables.h"

void request_begin(Request *request, const char *name, const Arguments *arguments) {
    memset(request, 0, offsetof(Request, host));
    request->name = name;
    request->arguments = arguments;
    call_start(&request->host, &CPU_BACKEND, &cpu_device);
    request->link.host = &request->host;
}

// That of the first array that has one. Arrays that have none are prepared for it.
static void *stream_of(const Request *request) {
    for (int k = 0; k < request->count; k++)
        if (request->operands[k].ordinal != CPU)
            return request->operands[k].stream ? request->operands[k].stream : LEGACY_STREAM;
    return LEGACY_STREAM;
}

static Status check_alignment(const View *view) {
    int64_t bits = (intptr_t)view->data;
    for (int d = 0; d < view->shape.ndim; d++)
        bits |= view->shape.dims[d] > 1 ? view->strides[d] : 0;
    DType dtype = view->format.dtype;
    if (dtype == OPAQUE || bits % dtype_size(real_part(dtype)) == 0 || !view_count(view))
        return OK;
    return fail(VALUE_ERROR, "a GPU array must be aligned to its elements; copy it first");
}

Status request_input(Request *request, PyObject *object, Operand **operand) {
    void *stream = request->link.device ? request->device.stream : stream_of(request);
    Operand *added = *operand = &request->operands[request->count++];
    TRY(operand_import(added, object, stream));
    if (!request->like || (request->like->kind == KIND_PLAIN && !request->call))
        request->like = added;
    return added->ordinal == CPU ? OK : check_alignment(&added->view);
}

// NumPy makes floats or objects of a list that holds an integer too large for int64.
static bool holds_huge_integer(PyObject *object) {
    int overflow = 0;
    if (PyLong_Check(object))
        (void)PyLong_AsLongLongAndOverflow(object, &overflow);
    else if (PyList_Check(object) || PyTuple_Check(object))
        for (Py_ssize_t k = 0; !overflow && k < PySequence_Fast_GET_SIZE(object); k++) {
            PyObject *item = PySequence_Fast_GET_ITEM(object, k);
            overflow = PyLong_Check(item) && holds_huge_integer(item);
        }
    return overflow;
}

Status request_indices(Request *request, PyObject *object, const char *what, Operand **operand) {
    Status status = request_input(request, object, operand);
    Operand *indices = *operand;
    if (!status && is_integer(indices->view.format.dtype))
        return OK;
    if (holds_huge_integer(object)) {
        PyErr_Clear();
        return fail(INDEX_ERROR, "%s holds a number that is out of bounds for any array", what);
    }
    TRY(status);
    if (indices->kind == KIND_PLAIN && !view_count(&indices->view)) {
        indices->type = element_type(INT64);
        indices->view.format = indices->type.format;
        return OK;
    }
    PyObject *type = type_text(&indices->type);
    NEED(type);
    PyErr_Format(PyExc_TypeError, "%s must hold integers, not %U; %s", what, type,
                 indices->view.format.dtype == BOOL ? "turn a mask into indices with np.flatnonzero"
                                                    : "convert it with astype");
    Py_DECREF(type);
    return RAISED;
}

static Status pack(PyObject *value, const ElementType *type, PyObject **owner, char **item) {
    NEED(*owner = PyByteArray_FromStringAndSize(NULL, greatest(type->format.size, 1)));
    *item = PyByteArray_AS_STRING(*owner);
    return pack_scalar(type, value, *item);
}

Status request_scalar(Request *request, PyObject *number, DType dtype, Operand **operand) {
    Operand *added = *operand = &request->operands[request->count++];
    *added = (Operand){.kind = KIND_PLAIN,
                       .ordinal = CPU,
                       .object = number,
                       .type = element_type(dtype),
                       .view.format = native(dtype)};
    request->like = request->like ? request->like : added;
    return pack(number, &added->type, &added->owner, &added->view.data);
}

Status request_item(Request *request, PyObject *value, const ElementType *type, const char **item) {
    return pack(value, type, &request->kept, (char **)item);
}

// Joins the GPU of one more array, or of the `device` argument, to the one chosen so far.
static Status agree_on_gpu(int *gpu, int other) {
    if (*gpu >= 0 && other >= 0 && *gpu != other)
        return fail(VALUE_ERROR,
                    "the call mixes different GPUs, cuda:%d and cuda:%d; move the "
                    "arrays to one with to_device",
                    *gpu, other);
    if (*gpu < 0 && other != CPU)
        *gpu = other;
    return OK;
}

static Status enter_gpu(Request *request, int gpu) {
    TRY(gpu_enter(&request->device, gpu));
    request->link.device = &request->device;
    request->link.gpu = gpu_of(&request->device);
    request->device.stream = stream_of(request);
    for (int k = 0; k < request->count; k++)
        if (request->operands[k].ordinal == ANY_GPU)
            request->operands[k].ordinal = request->device.device->ordinal;
    return release_held(&request->device);
}

static Status attach_tables(Request *request) {
    NEED(request->table = table_of(&cpu_device, &request->host.table));
    if (!request->link.device)
        return OK;
    PyObject *second = table_of(request->device.device, &request->device.table);
    Py_SETREF(request->table, Py_BuildValue("(ON)", request->table, second));
    return request->table ? OK : RAISED;
}

Status request_place_on(Request *request, int wanted) {
    int gpu = CPU;
    for (int k = 0; k < request->count; k++)
        TRY(agree_on_gpu(&gpu, request->operands[k].ordinal));
    TRY(agree_on_gpu(&gpu, wanted));
    if (gpu != CPU)
        TRY(enter_gpu(request, gpu));
    TRY(attach_tables(request));
    request->call = wanted == CPU ? &request->host : &request->device;
    return OK;
}

Status request_place(Request *request) {
    if (request->call)
        return OK;
    int wanted = default_ordinal;
    for (int k = 0; k < request->count; k++)
        wanted = request->operands[k].ordinal == CPU ? wanted : ANY_GPU;
    if (is_given(request->arguments->device))
        TRY(parse_device(request->arguments->device, &wanted));
    TRY(request_place_on(request, wanted));
    if (!is_given(request->arguments->launch))
        return OK;
    TRY(parse_launch(request->arguments->launch, &request->call->override));
    return launch_check(request->call->override, request->call->device);
}

static Output *add_output(Request *request, Operand *operand, PyObject *given) {
    Output *output = &request->outputs[request->output_count++];
    memset(output, 0, offsetof(Output, home));
    output->operand = operand;
    output->given = given;
    output->format = operand->view.format;
    return output;
}

static Status create_output(Request *request, const ElementType *type, const Shape *shape,
                            Operand **operand) {
    TRY(request_place(request));
    const Operand *like = request->like;
    *operand = &request->operands[request->count++];
    DType dtype = type->format.dtype;
    if (shape->ndim == 0 && like->kind <= KIND_NUMPY && !request->keeps_zero_dimensions &&
        !type->descr && is_real(dtype) && dtype != BOOL && dtype != BFLOAT16)
        TRY(result_create_scalar(*operand, dtype));
    else
        TRY(result_create(*operand, like, like->ordinal == CPU ? &request->host : &request->device,
                          type, shape, request->layout));
    add_output(request, *operand, NULL);
    return OK;
}

static Status check_writable(const Operand *operand, const char *what) {
    if (operand->kind == KIND_PLAIN ||
        (operand->kind == KIND_NUMPY && !PyArray_Check(operand->object)))
        return fail(TYPE_ERROR, "%s must be an array, not %s", what,
                    Py_TYPE(operand->object)->tp_name);
    return operand->writable ? OK : fail(VALUE_ERROR, "%s is read-only", what);
}

static Status check_output_type(const Operand *out, const ElementType *type, Casting casting) {
    DType dtype = out->type.format.dtype;
    if (casting == SAME_KIND && dtype != OPAQUE)
        return require_same_kind(type->format.dtype, dtype, "the result for out");
    if (same_type(&out->type, type))
        return OK;
    PyObject *names = Py_BuildValue("(NN)", type_text(type), type_text(&out->type));
    NEED(names);
    PyErr_Format(PyExc_TypeError, "out must have dtype %U, not %U", PyTuple_GET_ITEM(names, 0),
                 PyTuple_GET_ITEM(names, 1));
    Py_DECREF(names);
    return RAISED;
}

Status request_output(Request *request, PyObject *out, const ElementType *type, const Shape *shape,
                      Casting casting, Operand **operand) {
    if (!is_given(out))
        return create_output(request, type, shape, operand);
    TRY(request_input(request, out, operand));
    Operand *given = *operand;
    TRY(check_writable(given, "out"));
    if (!same_shape(&given->view.shape, shape))
        return fail(VALUE_ERROR, "out must have shape %s, not %s", shape_text(shape).text,
                    shape_text(&given->view.shape).text);
    TRY(check_output_type(given, type, casting));
    TRY(request_place(request));
    if (given->ordinal != CPU &&
        (!request->link.device ||
         (given->ordinal != ANY_GPU && given->ordinal != request->device.device->ordinal)))
        return fail(VALUE_ERROR, "the arrays in out are on different devices");
    Output *output = add_output(request, given, out);
    if (is_complex(output->format.dtype) != is_complex(type->format.dtype))
        output->format = type->format;
    if (!active_probe())
        return OK;
    // Explaining or timing a call must not change the caller's array.
    request->output_count--;
    return create_output(request, type, shape, operand);
}

Status request_update(Request *request, const char *what, Operand **operand) {
    Operand *target = *operand;
    TRY(check_writable(target, what));
    TRY(request_place(request));
    if (!active_probe()) {
        add_output(request, target, target->object)->updated = true;
        return OK;
    }
    TRY(create_output(request, &target->type, &target->view.shape, operand));
    request->outputs[0].initial = target;
    return OK;
}
