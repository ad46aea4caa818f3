// __shared__ variables, which are function-local statics here.
#pragma once

#include "range.h"

namespace emulator {

// The variable at `address`, or an empty range. A launch's first use fills it with garbage.
Range use_shared_variable(uintptr_t address);
// Fills the variables that this launch has used with garbage again.
void spoil_shared_memory();
void forget_shared_memory();

// The code and constants of this library.
Range read_only_image();

} // namespace emulator
