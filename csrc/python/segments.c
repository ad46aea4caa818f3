#include "python/segments.h"

#include <inttypes.h>

#include "ops/move.h"
#include "plan/scatter.h"
#include "python/device_array.h"
#include "python/devices.h"

static Status add_storage(Request *request, DType dtype, int64_t count, PyObject **array,
                          View **view) {
    Operand *operand = &request->operands[request->count++];
    ElementType type = element_type(dtype);
    Shape shape;
    shape.ndim = 1;
    shape.dims[0] = count;
    operand->ordinal = CPU;
    operand->stream = NULL;
    operand->owner = operand->object = NULL;
    TRY(shape_check(&shape, type.format.size));
    TRY(device_array_create(operand, request->call, &type, &shape));
    *array = Py_NewRef(operand->owner);
    *view = &operand->view;
    return OK;
}

static Status take_labels(Request *request, PyObject *object, const char *what, Operand **labels) {
    TRY(request_indices(request, object, what, labels));
    if ((*labels)->view.shape.ndim != 1)
        return fail(VALUE_ERROR, "%s must be 1-D, not of shape %s", what,
                    shape_text(&(*labels)->view.shape).text);
    return request_place(request);
}

static Status report_on_offsets(Request *request, const View *offsets, OffsetsReport *report) {
    Call *call = request->call;
    OffsetsReport *on_device = report;
    if (call != &request->host)
        TRY(call_scratch(call, 1, sizeof *report, &on_device));
    TRY(call->backend->check_offsets(call, (const int64_t *)offsets->data, view_count(offsets),
                                     on_device));
    return on_device == report
               ? OK
               : request->link.gpu->download(call, report, on_device, sizeof *report);
}

// The copy is what gets checked, since another thread may be writing the original.
static Status from_offsets(Request *request, Segments *segments) {
    const Arguments *arguments = request->arguments;
    Operand *given = NULL;
    View *offsets = NULL;
    OffsetsReport report;
    if (is_given(arguments->size) || segments->drops)
        return fail(TYPE_ERROR, "size and mode go with ids, not with offsets");
    TRY(take_labels(request, arguments->offsets, "offsets", &given));
    segments->size = view_count(&given->view) - 1;
    if (segments->size < 0)
        return fail(VALUE_ERROR, "offsets is empty; it must start with 0");
    TRY(add_storage(request, INT64, segments->size + 1, &segments->offsets, &offsets));
    TRY(request_start(request));
    TRY(op_copy(request->call, offsets, &given->view));
    TRY(report_on_offsets(request, offsets, &report));
    segments->count = report.last;
    if (report.first != 0)
        return fail(VALUE_ERROR, "offsets must start at 0, not at %" PRId64, report.first);
    if (report.fall)
        return fail(VALUE_ERROR,
                    "offsets must rise and stay below 2**63, but offsets[%" PRId64 "] does not",
                    report.fall);
    return OK;
}

static Status infer_size(const Operand *ids, int64_t *size) {
    *size = 0;
    if (view_count(&ids->view) == 0)
        return OK;
    PyObject *highest =
        call_imported("_simtops", "max", "(O)", ids->kind == KIND_PLAIN ? ids->owner : ids->object);
    NEED(highest);
    Py_SETREF(highest, call_imported("_simtops", "to_numpy", "(O)", highest));
    NEED(highest);
    Py_SETREF(highest, PyNumber_Long(highest));
    NEED(highest);
    *size = PyNumber_AsSsize_t(highest, NULL);
    Py_DECREF(highest);
    *size = clamp(*size, -1, INT64_MAX / 16) + 1;
    return OK;
}

static Status group(Call *call, const Segments *segments, const char *offsets, const char *order) {
    const DeviceArray *ids = (const DeviceArray *)segments->ids;
    GroupPlan plan = {ids->data,      ids->type.format.dtype, segments->count,
                      segments->size, (int64_t *)offsets,     (int64_t *)order};
    return call->backend->group(call, &plan);
}

static Status from_ids(Request *request, Segments *segments, Mode mode) {
    Operand *given = NULL;
    View *ids = NULL;
    View *offsets = NULL;
    View *order = NULL;
    TRY(take_labels(request, request->arguments->ids, "ids", &given));
    segments->count = view_count(&given->view);
    if (is_given(request->arguments->size))
        TRY(parse_integer(request->arguments->size, &segments->size));
    else
        TRY(infer_size(given, &segments->size));
    if (segments->size < 0 || segments->size > INT64_MAX / 16)
        return fail(VALUE_ERROR, "size must be from 0 to 2**59 - 1, not %" PRId64, segments->size);
    TRY(add_storage(request, position_dtype(segments->size), segments->count, &segments->ids,
                    &ids));
    // A GPU always needs the grouping, and could not make it later inside a graph.
    if (request->call != &request->host) {
        TRY(add_storage(request, INT64, segments->size + 1, &segments->offsets, &offsets));
        TRY(add_storage(request, INT64, segments->count, &segments->order, &order));
    }
    TRY(request_start(request));
    TRY(op_positions(request->call, ids, NULL, &given->view,
                     index_rule(mode, given->view.format.dtype, segments->size)));
    if (!offsets)
        return OK;
    TRY(group(request->call, segments, offsets->data, order->data));
    return request->link.gpu->wait(request->call);
}

static Status create_on_host(Request *request, int64_t count, Operand *operand) {
    ElementType type = element_type(INT64);
    Shape shape;
    shape.ndim = 1;
    shape.dims[0] = count;
    return device_array_create(operand, &request->host, &type, &shape);
}

Status segments_group(Request *request, Segments *segments) {
    if (segments->offsets)
        return OK;
    Operand offsets;
    Operand order;
    offsets.owner = order.owner = NULL;
    Status status = create_on_host(request, segments->size + 1, &offsets);
    status = status ? status : create_on_host(request, segments->count, &order);
    if (!status) {
        bool brief = 8 * (segments->size + segments->count) < GIL_RELEASED_FROM_BYTES;
        PyThreadState *waiting = brief ? NULL : PyEval_SaveThread();
        status = group(&request->host, segments, offsets.view.data, order.view.data);
        if (waiting)
            PyEval_RestoreThread(waiting);
    }
    // Another thread may have been quicker.
    if (!status && !segments->offsets) {
        segments->offsets = Py_NewRef(offsets.owner);
        segments->order = Py_NewRef(order.owner);
    }
    Py_XDECREF(offsets.owner);
    Py_XDECREF(order.owner);
    return status;
}

static Status build(Request *request, Segments *segments) {
    const Arguments *arguments = request->arguments;
    Mode mode = MODE_STRICT;
    TRY(parse_mode(arguments->mode, GROUPING_MODES, &mode));
    segments->drops = mode == MODE_SKIP;
    if (is_given(arguments->offsets) == is_given(arguments->ids))
        return fail(TYPE_ERROR, "Segments takes either offsets= or ids=");
    return is_given(arguments->ids) ? from_ids(request, segments, mode)
                                    : from_offsets(request, segments);
}

static Signature signature;

static PyObject *construct(PyObject *type, PyObject *const *values, size_t flags,
                           PyObject *keywords) {
    Arguments arguments;
    Status status =
        match_arguments(&signature, values, PyVectorcall_NARGS(flags), keywords, &arguments);
    if (status)
        return raise_status(status);
    PyObject *segments = PyType_GenericAlloc(&SegmentsType, 0);
    if (!segments)
        return NULL;
    Request request;
    request_begin(&request, "Segments", &arguments);
    PyObject *none = request_finish(&request, build(&request, (Segments *)segments));
    if (!none)
        Py_CLEAR(segments);
    Py_XDECREF(none);
    return segments;
}

static PyObject *construct_from_tuple(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    return PyVectorcall_Call((PyObject *)type, arguments, keywords);
}

static void destroy(Segments *segments) {
    Py_XDECREF(segments->ids);
    Py_XDECREF(segments->offsets);
    Py_XDECREF(segments->order);
    PyObject_Free(segments);
}

static Py_ssize_t length(Segments *segments) { return segments->size; }
static PyObject *get_size(Segments *segments, void *unused) {
    return PyLong_FromLongLong(segments->size);
}
static PyObject *get_device(Segments *segments, void *unused) {
    return device_id(((DeviceArray *)(segments->ids ? segments->ids : segments->offsets))->ordinal);
}

static PyObject *represent(Segments *segments) {
    return PyUnicode_FromFormat("<Segments: %lld entries in %lld segments>",
                                (long long)segments->count, (long long)segments->size);
}

// Through the constructor, so that what is loaded gets checked again.
static PyObject *pickle(Segments *segments, PyObject *unused) {
    PyObject *labels = call_imported("_simtops", "to_numpy", "(O)",
                                     segments->ids ? segments->ids : segments->offsets);
    PyObject *keywords =
        segments->ids ? Py_BuildValue("{sNsLss}", "ids", labels, "size", (long long)segments->size,
                                      "mode", segments->drops ? "drop" : "raise")
                      : Py_BuildValue("{sN}", "offsets", labels);
    return Py_BuildValue("(()N)", keywords);
}

PyTypeObject SegmentsType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "simtops.Segments",
    .tp_doc = "Segments(*, offsets=None, ids=None, size=None, mode='raise', device=None)\n--\n\n"
              "Which entries belong together, checked once for any number of reductions.\n\n"
              "offsets are size + 1 rising numbers from 0 to the number of entries. ids label\n"
              "each entry, in any order; size defaults to the highest plus one, and\n"
              "mode='drop' skips ids outside [0, size). Segments keep a copy of their own, on\n"
              "the device of the array or on `device`.\n\n"
              ">>> simtops.Segments(ids=[2, 0, 2])\n"
              "<Segments: 3 entries in 3 segments>",
    .tp_basicsize = sizeof(Segments),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = construct_from_tuple,
    .tp_vectorcall = construct,
    .tp_dealloc = (destructor)destroy,
    .tp_repr = (reprfunc)represent,
    .tp_as_mapping = &(PyMappingMethods){.mp_length = (lenfunc)length},
    .tp_methods = (PyMethodDef[]){{"__getnewargs_ex__", AS_METHOD(pickle), METH_NOARGS, NULL}, {0}},
    .tp_getset = (PyGetSetDef[]){{.name = "size", .get = (getter)get_size},
                                 {.name = "device", .get = (getter)get_device},
                                 {0}},
};

Status segments_prepare(void) {
    return signature_from_doc(&signature, "Segments", SegmentsType.tp_doc);
}
