#include "python/devices.h"

#include "cpu/cpu.h"
#include "cpu/isa.h"
#include "cpu/memory.h"
#include "cpu/pool.h"
#include "python/arguments.h"
#include "python/held.h"
#include "python/operand.h"
#include "python/small.h"

HOT_DATA int default_ordinal = CPU;

int default_gpu(void) { return default_ordinal == CPU ? 0 : default_ordinal; }

static bool read_device_name(const char *name, int *ordinal) {
    *ordinal = strcmp(name, "cpu") ? ANY_GPU : CPU;
    if (*ordinal == CPU || !strcmp(name, "cuda"))
        return true;
    if (strncmp(name, "cuda:", strlen("cuda:")) != 0)
        return false;
    const char *digits = name + strlen("cuda:");
    size_t length = strspn(digits, "0123456789");
    *ordinal = (int)strtol(digits, NULL, 10);
    return length > 0 && length < 9 && !digits[length];
}

// By way of str(), which lets a simtops.Device or a torch.device stand for its name.
Status parse_device(PyObject *argument, int *ordinal) {
    PyObject *text = PyObject_Str(argument);
    NEED(text);
    const char *name = PyUnicode_AsUTF8(text);
    bool known = name && read_device_name(name, ordinal);
    Py_DECREF(text);
    return known ? OK
                 : raise_error(PyUnicode_Check(argument) ? PyExc_ValueError : PyExc_TypeError,
                               "device must be 'cpu', 'cuda' or 'cuda:<number>', not %R", argument);
}

PyObject *device_id(int ordinal) {
    return ordinal == CPU ? PyUnicode_FromString("cpu") : PyUnicode_FromFormat("cuda:%d", ordinal);
}

static Status find_gpu(int ordinal, const Gpu **gpu, const Device **device) {
    TRY(gpu_open(gpu));
    return (*gpu)->device(ordinal == ANY_GPU ? default_gpu() : ordinal, device);
}

Status find_device(PyObject *argument, const Device **device) {
    int ordinal = default_ordinal;
    if (is_given(argument))
        TRY(parse_device(argument, &ordinal));
    const Gpu *gpu = NULL;
    *device = &cpu_device;
    return ordinal == CPU ? OK : find_gpu(ordinal, &gpu, device);
}

Status gpu_enter(Call *call, int ordinal) {
    const Gpu *gpu = NULL;
    const Device *device = NULL;
    TRY(find_gpu(ordinal, &gpu, &device));
    call_start(call, &gpu->backend, device);
    call->stream = LEGACY_STREAM;
    return gpu->enter(call);
}

Status gpu_leave(Call *call, Status status) {
    status = first_failure(status, call_release(call, 0));
    return first_failure(status, gpu_of(call)->leave(call));
}

Status gpu_wait_for_device(Call *call) {
    PyThreadState *waiting = PyEval_SaveThread();
    Status status = gpu_of(call)->wait_for_device(call);
    PyEval_RestoreThread(waiting);
    return status;
}

static PyObject *describe_device(PyObject *module, PyObject *argument) {
    const Device *device = NULL;
    Status status = find_device(argument, &device);
    if (status)
        return raise_status(status);
    return Py_BuildValue("{sNsssisisLsLsisz}", "id", device_id(device->ordinal), "name",
                         device->name, "cores", device->cores, "max_threads", device->max_threads,
                         "max_blocks", (long long)device->max_blocks, "memory_bytes",
                         (long long)device->memory_bytes, "compute_capability",
                         device->compute_capability, "isa",
                         device->ordinal == CPU ? ISA_NAMES[active_isa] : NULL);
}

static PyObject *count_gpus(PyObject *module, PyObject *unused) {
    const Gpu *gpu = NULL;
    Status status = gpu_open(&gpu);
    return status ? raise_status(status) : PyLong_FromLong(gpu->device_count());
}

static PyObject *set_default_device(PyObject *module, PyObject *argument) {
    int ordinal = CPU;
    Status status = parse_device(argument, &ordinal);
    if (!status)
        default_ordinal = ordinal == ANY_GPU ? 0 : ordinal;
    return none_or_raise(status);
}

static PyObject *get_device(PyObject *module, PyObject *unused) {
    return device_id(default_ordinal);
}

static PyObject *set_num_threads(PyObject *module, PyObject *argument) {
    int64_t count = 0;
    Status status = parse_integer(argument, &count);
    if (!status && (count < 1 || count > THREAD_LIMIT))
        status = raise_error(PyExc_ValueError, "the number of threads must be from 1 to %d, not %R",
                             THREAD_LIMIT, argument);
    if (!status)
        cpu_device.cores = (int)count;
    return none_or_raise(status);
}

static PyObject *get_num_threads(PyObject *module, PyObject *unused) {
    return PyLong_FromLong(cpu_device.cores);
}

static PyObject *set_isa(PyObject *module, PyObject *argument) {
    int cap = 0;
    Status status = parse_choice(argument, "the instruction set", ISA_NAMES, ISA_COUNT, &cap);
    if (status)
        return raise_status(status);
    isa_select((Isa)cap);
    prepare_vector_folds();
    forget_planned_reductions();
    return PyUnicode_FromString(ISA_NAMES[active_isa]);
}

static PyObject *release_memory(PyObject *module, PyObject *unused) {
    host_trim();
    Status status = release_all_held();
    PyThreadState *waiting = PyEval_SaveThread();
    status = status ? status : gpu_trim();
    PyEval_RestoreThread(waiting);
    return none_or_raise(status);
}

PyMethodDef device_functions[] = {
    {"describe_device", describe_device, METH_O, NULL},
    {"count_gpus", count_gpus, METH_NOARGS, NULL},
    {"set_default_device", set_default_device, METH_O, NULL},
    {"get_device", get_device, METH_NOARGS,
     "get_device()\n--\n\nThe device on which host arrays run by default, such as 'cpu'."},
    {"set_num_threads", set_num_threads, METH_O,
     "set_num_threads(n, /)\n--\n\nLet CPU calls use up to n threads. Results do not depend on "
     "it."},
    {"get_num_threads", get_num_threads, METH_NOARGS,
     "get_num_threads()\n--\n\nThe most threads that a CPU call uses."},
    {"set_isa", set_isa, METH_O,
     "set_isa(cap, /)\n--\n\nCap the CPU's instruction set at 'portable', 'avx2' or 'avx512'.\n\n"
     "Returns the one now in use. Results do not depend on it."},
    {"release_memory", release_memory, METH_NOARGS,
     "release_memory()\n--\n\nWait for the GPUs in use, and return all cached memory to the "
     "system."},
    {0},
};
