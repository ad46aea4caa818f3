// Kernels that serve the back end itself.
#include "common.cuh"
#include "service_args.h"

DEVICE void do_nothing(const DelayArgs &) {}

// Holds a stream while the host queues timed work behind it, which keeps the launch gap out.
DEVICE void spin(const DelayArgs &args) {
    long long start = clock64();
    while (clock64() - start < args.cycles) {
    }
}

// Small host data travels as kernel arguments: that never waits, and a graph can capture it.
DEVICE void write_constants(const ConstantsArgs &args) {
    for (int64_t i = thread_number(); i < args.count; i += thread_count())
        args.out[i] = args.bytes[i];
}

KERNEL(empty_0, DelayArgs, 1024, do_nothing)
KERNEL(delay_0, DelayArgs, 32, spin)
KERNEL(constants_0, ConstantsArgs, 1024, write_constants)
