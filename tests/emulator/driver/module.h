#pragma once

#include <map>
#include <string>

#include "../device/abi.h"

namespace emulator {

// Every kernel that was compiled into the emulator, by name.
std::map<std::string, const Kernel *> &compiled_kernels();

} // namespace emulator
