// The CPU back end, as the layers above see it.
#pragma once

#include "plan/backend.h"

extern const Backend CPU_BACKEND;
// `cores` is the number of threads that a call may use.
extern Device cpu_device;
