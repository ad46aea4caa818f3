#include "cuda/launch.h"
#include "cuda/memory.h"
#include "cuda/stream.h"

static const Gpu CUDA = {
    .backend =
        {
            .allocate = cuda_allocate,
            .release = cuda_release,
            .constants = cuda_constants,
            .evict_caches = cuda_evict_caches,
            .empty = cuda_empty,
            .copy = cuda_copy,
            .index = cuda_index,
            .gather = cuda_gather,
            .reduce = cuda_fold,
            .segments = cuda_fold,
            .group = cuda_group,
            .check_offsets = cuda_check_offsets,
            .scatter = cuda_scatter,
            .keep_last = cuda_keep_last,
            .scan = cuda_scan,
            .map = cuda_map,
            .stencil = cuda_stencil,
            .matmul = cuda_matmul,
        },
    .device_count = cuda_device_count,
    .device = cuda_device,
    .device_of_pointer = cuda_device_of_pointer,
    .enter = cuda_enter,
    .leave = cuda_leave,
    .upload = cuda_upload,
    .download = cuda_download,
    .check_may_wait = cuda_check_may_wait,
    .wait = cuda_wait,
    .wait_for_device = cuda_wait_for_device,
    .order = cuda_order,
    .mark = cuda_mark,
    .mark_passed = cuda_mark_passed,
    .start_timer = cuda_start_timer,
};

Status gpu_open(const Gpu **gpu) {
    TRY(driver_start());
    *gpu = &CUDA;
    return OK;
}

const bool BUILT_WITH_CUDA = true;
