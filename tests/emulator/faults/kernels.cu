// Kernels for testing the emulator. Those that read `faulty` are correct when it is zero.
#include <stdint.h>
#include <string.h>

struct Arguments {
    unsigned *out;
    const unsigned *in;
    long long n;
    int faulty;
};

#define KERNEL(name)                                                                               \
    extern "C" __global__ void __launch_bounds__(2 * 128)                                          \
        name(const __grid_constant__ Arguments args)

constexpr unsigned ALL_LANES = 0xFFFFFFFF;

__device__ __forceinline__ long long global_index() {
    return (long long)blockIdx.x * blockDim.x + threadIdx.x;
}

KERNEL(copy) {
    if (long long i = global_index(); i < args.n)
        args.out[i] = __ldg(args.in + i);
}

KERNEL(copy_vector) { *(uint4 *)args.out = *(const uint4 *)args.in; }

KERNEL(copy_twelve_bytes) { memcpy(args.out, args.in, 12); }

KERNEL(divide) { args.out[0] = args.in[0] / (unsigned)args.n; }

KERNEL(spin) {
    for (long long start = clock64(); clock64() - start < args.n;)
        __nanosleep(100);
}

KERNEL(record_order) { args.out[1 + atomicAdd(args.out, 1U)] = global_index(); }

KERNEL(count_threads) {
    if (args.faulty)
        *args.out += 1;
    else
        atomicAdd(args.out, 1U);
}

template <class T> __device__ T block_sum(T value, bool skip_barrier) {
    __shared__ T warp_sums[8];
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_down_sync(ALL_LANES, value, distance);
    if (threadIdx.x % 32 == 0)
        warp_sums[threadIdx.x / 32] = value;
    if (!skip_barrier)
        __syncthreads();
    T total = 0;
    for (unsigned warp = 0; warp < blockDim.x / 32; warp++)
        total += warp_sums[warp];
    return total;
}

KERNEL(sum_with_barrier) {
    unsigned long long sum = 0;
    for (long long i = global_index(); i < args.n; i += (long long)gridDim.x * blockDim.x)
        sum += args.in[i];
    sum = block_sum(sum, args.faulty);
    if (threadIdx.x == 0)
        atomicAdd(args.out, (unsigned)sum);
}

// Leaves a zero behind, which the next block must not inherit.
KERNEL(clear_shared) {
    __shared__ unsigned total;
    if (!args.faulty)
        total = 0;
    __syncthreads();
    args.out[blockIdx.x] = total;
    __syncthreads();
    total = 0;
}

__device__ __noinline__ void store(unsigned *words, long long index) { words[index] = 1; }

KERNEL(index_shared) {
    __shared__ unsigned before[32], after[32];
    store(before, args.faulty ? 32 : 31);
    store(after, 0);
}

KERNEL(index_local) {
    unsigned words[4] = {};
    words[args.faulty ? args.n : args.n - 1] = 1;
    args.out[0] = words[0];
}

KERNEL(exit_before_barrier) {
    if (args.faulty && threadIdx.x == 7)
        return;
    __syncthreads();
}

KERNEL(split_barrier) {
    if (args.faulty && threadIdx.x % 2) // NOLINT(bugprone-branch-clone)
        __syncthreads();
    else
        __syncthreads();
}

KERNEL(mask_without_caller) { __syncwarp(args.faulty ? 0xFFFF : ALL_LANES); }

KERNEL(mask_with_absent_lanes) {
    if (threadIdx.x < 16)
        args.out[threadIdx.x] = __shfl_xor_sync(args.faulty ? ALL_LANES : 0xFFFF, threadIdx.x, 1);
    __syncthreads();
}

KERNEL(mask_without_source) {
    if (threadIdx.x < 16)
        args.out[threadIdx.x] = __shfl_down_sync(0xFFFF, threadIdx.x, 1, args.faulty ? 32 : 16);
}

// One row of 32 results for each collective.
KERNEL(collectives) {
    int lane = (int)threadIdx.x;
    unsigned *column = args.out + lane;
    column[0] = __shfl_sync(ALL_LANES, lane, 11, 8);
    column[32] = __shfl_up_sync(ALL_LANES, (long long)lane << 32, 3, 16) >> 32;
    column[64] = (unsigned)__shfl_down_sync(ALL_LANES, (double)lane, 3, 8);
    column[96] = __shfl_xor_sync(ALL_LANES, (uint64_t)lane, 8, 8);
    column[128] = __ballot_sync(ALL_LANES, lane % 2);
    column[160] = __match_any_sync(ALL_LANES, lane / 4);
    column[192] = __any_sync(0xFFU << (lane & 24), lane == 9);
    column[224] = __all_sync(0xFFU << (lane & 24), lane != 9);
    __syncwarp();
    if (lane < 20)
        column[256] = __ballot_sync(ALL_LANES, 1);
}

#ifndef __CUDACC__
KERNEL(unknown_to_nvcc) { args.out[0] = 0; }
#endif
