#include "cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

Driver driver;

typedef struct {
    Device device;
    CUdevice handle;
    int clock_kilohertz;
    atomic_bool described;
    _Atomic(CUcontext) context;
} Card;

static Card cards[DEVICE_LIMIT];
static int card_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool touched, started;
static bool inherited; // this process was forked from one that had touched the driver

void driver_lock(void) { pthread_mutex_lock(&lock); }
void driver_unlock(void) { pthread_mutex_unlock(&lock); }

static void note_fork(void) { inherited = touched; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

static Status fail_in_child(void) {
    return fail(DEVICE_ERROR, "CUDA cannot be used in a process that was forked after CUDA "
                              "started; use multiprocessing's 'spawn' start method");
}

Status driver_failure(CUresult result, const char *function) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return fail(MEMORY_ERROR, "out of GPU memory (%s)", function);
    const char *name = NULL;
    const char *text = NULL;
    if (driver.cuGetErrorName(result, &name) || driver.cuGetErrorString(result, &text))
        return fail(DEVICE_ERROR, "%s failed with CUDA error %d", function, (int)result);
    return fail(DEVICE_ERROR, "%s failed with %s: %s", function, name, text);
}

static Status find_function(void *library, const char *name, void *slot) {
    void *function = dlsym(library, name);
    memcpy(slot, &function, sizeof function);
    return function ? OK
                    : fail(DEVICE_ERROR,
                           "no GPU can be used: the NVIDIA driver is too old to have %s", name);
}

static Status load_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return fail(DEVICE_ERROR, "no GPU can be used: the NVIDIA driver did not load (%s)",
                    dlerror());
    Status status = OK;
#define FIND(name) status = first_failure(status, find_function(library, #name, &driver.name));
    DRIVER_FUNCTIONS(FIND)
#undef FIND
    return status;
}

static Status start_once(void) {
    TRY(load_driver());
    touched = true;
    CUresult result = driver.cuInit(0);
    if (result == CUDA_ERROR_NOT_INITIALIZED)
        return fail_in_child();
    TRY(driver_check(result, "no GPU can be used: cuInit"));
    int version = 0;
    TRY(CU(cuDriverGetVersion, &version));
    if (version / 1000 < CUDA_VERSION / 1000)
        return fail(DEVICE_ERROR,
                    "no GPU can be used: simtops was built with CUDA %d and the driver supports "
                    "CUDA %d; update the driver, or reinstall with CUDA_HOME at an older toolkit",
                    CUDA_VERSION / 1000, version / 1000);
    TRY(CU(cuDeviceGetCount, &card_count));
    card_count = (int)least(card_count, DEVICE_LIMIT);
    started = true;
    return OK;
}

Status driver_start(void) {
    if (inherited)
        return fail_in_child();
    if (started)
        return OK;
    driver_lock();
    Status status = started ? OK : start_once();
    driver_unlock();
    return status;
}

int cuda_device_count(void) { return card_count; }

static Status describe(Card *card, int ordinal) {
    Device *device = &card->device;
    int max_blocks = 0;
    int cache_bytes = 0;
    int major = 0;
    int minor = 0;
    const struct {
        CUdevice_attribute name;
        int *value;
    } attributes[] = {
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &device->cores},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &device->max_threads},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &max_blocks},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &cache_bytes},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, &card->clock_kilohertz},
    };
    size_t memory_bytes = 0;
    TRY(CU(cuDeviceGet, &card->handle, ordinal));
    TRY(CU(cuDeviceGetName, device->name, sizeof device->name, card->handle));
    TRY(CU(cuDeviceTotalMem_v2, &memory_bytes, card->handle));
    for (int k = 0; k < LENGTH_OF(attributes); k++)
        TRY(CU(cuDeviceGetAttribute, attributes[k].value, attributes[k].name, card->handle));
    device->ordinal = ordinal;
    device->max_blocks = max_blocks;
    device->cache_bytes = cache_bytes;
    device->memory_bytes = (int64_t)memory_bytes;
    device->compute_capability = 10 * major + minor;
    card->described = true;
    return OK;
}

Status cuda_device(int ordinal, const Device **device) {
    if (ordinal >= card_count)
        return fail(DEVICE_ERROR, "there is no GPU cuda:%d; this machine has %d", ordinal,
                    card_count);
    Card *card = &cards[ordinal];
    *device = &card->device;
    if (card->described)
        return OK;
    driver_lock();
    Status status = card->described ? OK : describe(card, ordinal);
    driver_unlock();
    return status;
}

Status cuda_device_of_pointer(const void *pointer, int *ordinal) {
    return CU(cuPointerGetAttribute, ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
              (CUdeviceptr)pointer);
}

int cuda_clock_kilohertz(const Device *device) { return cards[device->ordinal].clock_kilohertz; }

// Works in the primary context, which other libraries share. It is never released, since the last
// release would destroy it under them.
Status cuda_enter(Call *call) {
    if (inherited)
        return fail_in_child();
    Card *card = &cards[call->device->ordinal];
    CUcontext wanted = card->context;
    if (!wanted) {
        TRY(CU(cuDevicePrimaryCtxRetain, &wanted, card->handle));
        card->context = wanted;
    }
    CUcontext current = NULL;
    TRY(CU(cuCtxGetCurrent, &current));
    if (current != wanted)
        TRY(CU(cuCtxPushCurrent_v2, wanted));
    call->switched_context = current != wanted;
    return OK;
}

Status cuda_leave(Call *call) {
    CUcontext ours = NULL;
    return call->switched_context ? CU(cuCtxPopCurrent_v2, &ours) : OK;
}
