// Device memory, from a private stream-ordered pool for each device.
#pragma once

#include "cuda/driver.h"

Status cuda_allocate(Call *call, int64_t bytes, void **memory);
Status cuda_release(Call *call, void *memory);
Status cuda_upload(Call *call, void *to, const void *from, int64_t bytes);
Status cuda_download(Call *call, void *to, const void *from, int64_t bytes);
Status cuda_evict_caches(Call *call);
