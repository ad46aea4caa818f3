// The second half of a request: moving data, ordering streams and handing the result back.
#include "python/request.h"

#include "ops/move.h"
#include "python/devices.h"
#include "python/held.h"
#include "python/probe.h"
#include "python/result.h"

static bool on_gpu(const Request *request) { return request->call == &request->device; }

static bool is_remote(const Request *request, const Operand *operand) {
    return (operand->ordinal != CPU) != on_gpu(request) && !request->crosses_devices;
}

static bool is_output(const Request *request, const Operand *operand) {
    for (int k = 0; k < request->output_count; k++)
        if (request->outputs[k].operand == operand)
            return true;
    return false;
}

static Status order_streams(Request *request, bool producers_first) {
    void *ours = request->device.stream;
    for (int k = 0; k < request->count; k++) {
        void *theirs = request->operands[k].stream;
        if (theirs && theirs != ours)
            TRY(request->link.gpu->order(&request->device, producers_first ? theirs : ours,
                                         producers_first ? ours : theirs));
    }
    return OK;
}

static bool collides(const Request *request, const View *out, const View *in) {
    return views_may_overlap(out, in) && !(request->in_place_is_safe && same_view(out, in));
}

static Status stage_output(Request *request, Output *output) {
    View *view = &output->operand->view;
    output->staged |=
        is_remote(request, output->operand) || output->format.dtype != view->format.dtype;
    if (output->given && !output->staged) {
        output->staged = view_may_repeat(view);
        for (int k = 0; k < request->count; k++) {
            Operand *other = &request->operands[k];
            if (other == output->operand || !collides(request, view, &other->view))
                continue;
            if (output->updated)
                TRY(op_detach(request->call, &other->view, other->view.format));
            else
                output->staged = true;
        }
    }
    if (output->staged) {
        output->home = *view;
        Format format = {output->format.dtype, false, output->format.size};
        TRY(call_temporary(request->call, view, format, &output->home.shape));
    }
    if (output->initial)
        return op_copy(request->call, view, &output->initial->view);
    if (!output->staged || !output->updated)
        return OK;
    if (!is_remote(request, output->operand))
        return op_copy(request->call, view, &output->home);
    return (on_gpu(request) ? op_upload : op_download)(&request->link, view, &output->home);
}

Status request_start(Request *request) {
    TRY(request_place(request));
    Probe *probe = active_probe();
    int64_t bytes = 0;
    for (int k = 0; k < request->count; k++)
        bytes |= view_bytes(&request->operands[k].view);
    if (request->link.device || bytes >= GIL_RELEASED_FROM_BYTES)
        request->waiting = PyEval_SaveThread();
    if (request->link.device) {
        TRY(order_streams(request, true));
        for (int k = 0; k < request->count; k++) {
            Operand *operand = &request->operands[k];
            if (is_remote(request, operand) && !is_output(request, operand))
                TRY(op_move(&request->link, &operand->view, on_gpu(request)));
        }
    }
    for (int k = 0; k < request->output_count; k++)
        TRY(stage_output(request, &request->outputs[k]));

    if (probe && probe->cold)
        TRY(request->call->backend->evict_caches(request->call));
    request->call->probe = probe;
    return OK;
}

void request_return_to_python(Request *request) {
    if (request->waiting)
        PyEval_RestoreThread(request->waiting);
    request->waiting = NULL;
}

static Status write_back(Request *request, const Output *output) {
    const View *view = &output->operand->view;
    if (!is_remote(request, output->operand))
        return op_copy(request->call, &output->home, view);
    return (on_gpu(request) ? op_download : op_upload)(&request->link, &output->home, view);
}

// A producer that names no stream cannot be made to follow ours.
static bool lacks_stream(const Operand *operand) {
    return operand->ordinal != CPU && !operand->stream;
}

static Status complete_outputs(Request *request, Status status) {
    Call *call = request->call;
    if (call->timer_events[0])
        status = first_failure(status, request->link.gpu->wait(call));
    call->probe = NULL;
    call->override = (Launch){0};
    TRY(status);
    for (int k = 0; k < request->output_count; k++) {
        const Output *output = &request->outputs[k];
        if (output->staged)
            TRY(write_back(request, output));
        if (lacks_stream(output->operand)) {
            TRY(request->link.gpu->check_may_wait(&request->device,
                                                  "writing to an array that names no stream"));
            TRY(request->link.gpu->wait(&request->device));
        }
    }
    return OK;
}

// Even after a failure, kernels may be queued that use the operands.
static Status part_from_gpu(Request *request, Status status) {
    Status ordered = order_streams(request, false);
    if (ordered && status != DEVICE_ERROR)
        ordered = first_failure(ordered, request->link.gpu->wait(&request->device));
    status = first_failure(status, ordered);
    for (int k = 0; k < request->count; k++) {
        const Operand *operand = &request->operands[k];
        if (operand->owner && lacks_stream(operand) && !is_output(request, operand))
            status = first_failure(status, hold_until_done(&request->device, operand->owner));
    }
    return gpu_leave(&request->device, status);
}

static PyObject *output_object(const Request *request, const Output *output) {
    if (output->given)
        return Py_NewRef(output->given);
    if (request->keeps_zero_dimensions && output->operand->kind == KIND_NUMPY)
        return Py_NewRef(output->operand->owner);
    return result_object(output->operand, request->like);
}

static PyObject *outputs_object(const Request *request) {
    if (request->output_count == 0)
        Py_RETURN_NONE;
    PyObject *first = output_object(request, &request->outputs[0]);
    if (!first || request->output_count == 1)
        return first;
    return pair_of(first, output_object(request, &request->outputs[1]));
}

PyObject *request_finish(Request *request, Status status) {
    Probe *probe = request->call ? request->call->probe : NULL;
    if (request->call)
        status = complete_outputs(request, status);
    if (request->host.scratch_count)
        status = first_failure(status, call_release(&request->host, 0));
    request_return_to_python(request);
    if (probe)
        note_probed_call(request->call, !request->link.device
                                            ? request->table
                                            : PyTuple_GET_ITEM(request->table, on_gpu(request)));
    if (status)
        raise_status(status);
    if (request->link.device) {
        Status parted = part_from_gpu(request, status);
        if (parted && !status)
            raise_status(parted);
        status = parted;
    }
    PyObject *result = status ? NULL : outputs_object(request);
    for (int k = 0; k < request->count; k++)
        Py_XDECREF(request->operands[k].owner);
    Py_XDECREF(request->kept);
    Py_XDECREF(request->table);
    return result;
}
