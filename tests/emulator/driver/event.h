#pragma once

#include <cstddef>

namespace emulator {

size_t live_events();

} // namespace emulator
