// Checks every load and store of a kernel.
#pragma once

#include "range.h"

namespace emulator {

void begin_access_checks(int device, Range arguments);

} // namespace emulator
