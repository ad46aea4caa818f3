// Shuffles and votes. Kernels enter through warp_collective in abi.h.
#pragma once

namespace emulator {

void reset_warps(unsigned thread_count);
// The lanes that remain no longer wait for this thread.
void leave_warp(unsigned thread);
void fail_if_warp_is_stuck();

} // namespace emulator
