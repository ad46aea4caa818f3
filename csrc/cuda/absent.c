// Stands in for this folder in a build without CUDA.
#include "cuda/gpu.h"

Status gpu_open(const Gpu **gpu) {
    return fail(DEVICE_ERROR, "no GPU can be used: simtops was built without CUDA; reinstall it on "
                              "Linux with SIMTOPS_CUDA unset");
}

Status gpu_trim(void) { return OK; }

const bool BUILT_WITH_CUDA = false;
