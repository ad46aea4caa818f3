#include "python/probe.h"

#include "cpu/cpu.h"
#include "cpu/pool.h"
#include "python/devices.h"
#include "python/tables.h"

typedef struct {
    Probe probe;
    int ordinal;
    PyObject *row;
} Watch;

HOT_DATA int probes_running;
_Thread_local Probe *own_probe;

void note_probed_call(const Call *call, PyObject *table) {
    Watch *watch = (Watch *)own_probe;
    if (watch->row)
        return;
    watch->ordinal = call->device->ordinal;
    if (watch->probe.seen)
        watch->row = Py_NewRef(table_row(table, watch->probe.choice.row));
}

static PyObject *describe_launch(const Watch *watch) {
    if (!watch->row)
        Py_RETURN_NONE;
    const Choice *choice = &watch->probe.choice;
    return Py_BuildValue(
        "{sNsssssLsisLsLsO}", "device", device_id(watch->ordinal), "pattern",
        pattern_name(choice->work.pattern), "kernel", KERNEL_NAMES[choice->launch.kernel], "blocks",
        (long long)choice->launch.blocks, "threads", choice->launch.threads, "width",
        (long long)choice->work.width, "bytes", (long long)choice->work.bytes, "row", watch->row);
}

static PyObject *watch_call(PyObject *module, PyObject *arguments) {
    PyObject *callable = NULL;
    int timing = 0;
    int cold = 0;
    if (!PyArg_ParseTuple(arguments, "Opp", &callable, &timing, &cold))
        return NULL;
    Watch watch = {.probe = {.timing = timing, .cold = cold}};
    Probe *outer = own_probe;
    own_probe = &watch.probe;
    probes_running++;
    PyObject *result = PyObject_CallNoArgs(callable);
    probes_running--;
    own_probe = outer;
    if (!result && PyErr_ExceptionMatches(explained_error)) {
        PyErr_Clear();
        result = Py_NewRef(Py_None);
    }
    PyObject *report =
        result ? Py_BuildValue("(NNd)", result, describe_launch(&watch), watch.probe.seconds)
               : NULL;
    Py_XDECREF(watch.row);
    return report;
}

static Status time_on_cpu(PyObject *callable, Probe *probe, PyObject **result) {
    Call call;
    call_start(&call, &CPU_BACKEND, &cpu_device);
    if (probe->cold)
        TRY(call.backend->evict_caches(&call));
    TRY(call_release(&call, 0));
    double start = monotonic_seconds();
    *result = PyObject_CallNoArgs(callable);
    probe->seconds = monotonic_seconds() - start;
    return *result ? OK : RAISED;
}

static Status time_on_gpu(Call *call, PyObject *callable, PyObject **result) {
    // Ample for Python code to queue a few kernels.
    const double queueing_seconds = 1e-3;
    if (call->probe->cold)
        TRY(call->backend->evict_caches(call));
    TRY(gpu_of(call)->start_timer(call, queueing_seconds));
    *result = PyObject_CallNoArgs(callable);
    return first_failure(*result ? OK : RAISED, gpu_of(call)->wait(call));
}

static PyObject *time_callable(PyObject *module, PyObject *arguments) {
    PyObject *callable = NULL;
    PyObject *id = NULL;
    int cold = 0;
    if (!PyArg_ParseTuple(arguments, "OOp", &callable, &id, &cold))
        return NULL;
    Probe probe = {.timing = true, .cold = cold};
    PyObject *result = NULL;
    const Device *device = NULL;
    Call call;
    Status status = find_device(id, &device);
    if (!status && device->ordinal == CPU) {
        status = time_on_cpu(callable, &probe, &result);
    } else if (!status && !(status = gpu_enter(&call, device->ordinal))) {
        call.probe = &probe;
        status = gpu_leave(&call, time_on_gpu(&call, callable, &result));
    }
    if (!status)
        return Py_BuildValue("(Nd)", result, probe.seconds);
    Py_XDECREF(result);
    return raise_status(status);
}

PyMethodDef probe_functions[] = {
    {"watch_call", watch_call, METH_VARARGS, NULL},
    {"time_callable", time_callable, METH_VARARGS, NULL},
    {0},
};
