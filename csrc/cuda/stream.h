// Waiting for streams, and ordering them.
#pragma once

#include "cuda/driver.h"

Status cuda_check_may_wait(Call *call, const char *reason);
Status cuda_wait(Call *call);
Status cuda_wait_for_device(Call *call);
Status cuda_order(Call *call, void *first, void *waiter);
Status cuda_mark(Call *call, void **mark);
Status cuda_mark_passed(Call *call, void *mark, bool *passed);
// Records the start of a timed interval, which the next cuda_wait ends.
Status cuda_open_interval(Call *call);
