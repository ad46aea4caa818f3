// Host memory for results and scratch. Fresh pages cost more than most kernels do, so large
// blocks ask for huge pages and the last few that were freed are kept for reuse.
#pragma once

#include "core/base.h"

enum { REUSED_FROM_BYTES = 128 * 1024 };

// Aligned to a cache line; NULL if there is no memory.
void *host_allocate(int64_t bytes);
void host_release(void *memory);
int64_t host_capacity(const void *memory);
// Returns the kept blocks to the system.
void host_trim(void);
