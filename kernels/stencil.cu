// Stencils and blurs. A block loads a tile and its halo into shared memory as float64, and sums
// from there. Terms are added in the same order as on the CPU.
#include "nest.cuh"
#include "stencil_args.h"

// Loads in flight, and sums that share the reading of a weight.
constexpr int AT_ONCE = 4;

struct Tile {
    Offsets at;
    int64_t first[GRID_AXES];
};

struct Point {
    int along[GRID_AXES];
};

DEVICE Tile find_tile(const StencilArgs &args, int64_t number) {
    Tile tile;
#pragma unroll
    for (int d = CHANNELS; d >= 0; d--) {
        int64_t outer = divide(number, args.tiles[d]);
        tile.first[d] = (number - outer * args.tiles[d].value) * args.outputs.sides[d];
        number = outer;
    }
    tile.at = locate(&args.batch, number);
    return tile;
}

DEVICE Point find_point(const Box &box, int number) {
    Point point;
#pragma unroll
    for (int d = CHANNELS; d > 0; d--) {
        int outer = (int)__umulhi(2 * (unsigned)number, box.reciprocals[d]);
        point.along[d] = number - outer * box.sides[d];
        number = outer;
    }
    point.along[0] = number;
    return point;
}

// The number of a point among the tile's inputs.
DEVICE int input_number(const StencilArgs &args, Point point) {
    int number = 0;
#pragma unroll
    for (int d = 0; d < GRID_AXES; d++)
        number = number * args.inputs.sides[d] + point.along[d];
    return number;
}

// The k-th of the points that a thread handles at once. Spare ones repeat the last.
DEVICE int nth(int first, int k, int count) { return min(first + k * (int)blockDim.x, count - 1); }

DEVICE const double *weights_of(const StencilArgs &args) {
    return args.weights ? args.weights : args.inline_weights;
}

// The input at `point` of the tile and its halo, or NULL for the fill value.
DEVICE const char *find_input(const StencilArgs &args, const Tile &tile, Point point) {
    const Grid &grid = args.grid;
    int64_t offset = tile.at.of[IN];
    bool filled = false;
#pragma unroll
    for (int d = 0; d < GRID_AXES; d++) {
        int64_t place = tile.first[d] + point.along[d] - (grid.window[d] >> 1);
        int64_t position = d == CHANNELS
                               ? least(place, grid.axes[d].size - 1)
                               : boundary_position(grid.boundary, grid.axes[d].size, place);
        filled |= position == NOWHERE;
        offset += position * grid.axes[d].stride.of[IN];
    }
    return filled ? nullptr : args.in + offset;
}

DEVICE bool is_output(const StencilArgs &args, const Tile &tile, Point point) {
    bool inside = true;
#pragma unroll
    for (int d = 0; d < GRID_AXES; d++)
        inside &= tile.first[d] + point.along[d] < args.grid.axes[d].size;
    return inside;
}

DEVICE void store_output(DType dtype, char *out, double sum) {
    store_bits(dtype_size(dtype), out, 0, saturate(dtype, sum));
}

// The offset in `array` of a point from the first of its box.
DEVICE int64_t offset_in_box(const StencilArgs &args, int array, Point point) {
    int64_t offset = 0;
#pragma unroll
    for (int d = 0; d < GRID_AXES; d++)
        offset += (uint32_t)point.along[d] * args.grid.axes[d].stride.of[array];
    return offset;
}

// True if the tile and its halo lie within the grid, so that no point needs a test. `at` receives
// the offsets of the first output and of the first input.
DEVICE bool is_inland(const StencilArgs &args, const Tile &tile, Offsets *at) {
    bool inland = true;
    *at = tile.at;
#pragma unroll
    for (int d = 0; d < GRID_AXES; d++) {
        const Axis &axis = args.grid.axes[d];
        int64_t first = tile.first[d] - (args.grid.window[d] >> 1);
        inland &= first >= 0 && first + args.inputs.sides[d] <= axis.size;
        at->of[OUT] += tile.first[d] * axis.stride.of[OUT];
        at->of[IN] += first * axis.stride.of[IN];
    }
    return inland;
}

DEVICE void load_inland(const StencilArgs &args, DType dtype, const char *in, double *values) {
    constexpr int COUNT = 6;
    int count = args.inputs.volume;
    for (int first = (int)threadIdx.x; first < count; first += COUNT * (int)blockDim.x) {
        const char *addresses[COUNT];
        uint64_t bits[COUNT];
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            addresses[k] =
                in + offset_in_box(args, IN, find_point(args.inputs, nth(first, k, count)));
        load_all(dtype_size(dtype), addresses, bits);
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            if (first + k * (int)blockDim.x < count)
                values[first + k * (int)blockDim.x] = to_double(dtype, bits[k]);
    }
}

DEVICE void load_tile(const StencilArgs &args, DType dtype, const Tile &tile, double *values) {
    Offsets corner;
    if (is_inland(args, tile, &corner)) {
        load_inland(args, dtype, args.in + corner.of[IN], values);
        return;
    }
    int count = args.inputs.volume;
    for (int first = (int)threadIdx.x; first < count; first += AT_ONCE * (int)blockDim.x) {
        uint64_t bits[AT_ONCE];
        bool filled[AT_ONCE];
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++) {
            const char *in = find_input(args, tile, find_point(args.inputs, nth(first, k, count)));
            filled[k] = !in;
            bits[k] = load_bits(dtype_size(dtype), in ? in : args.in, 0);
        }
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++)
            if (first + k * (int)blockDim.x < count)
                values[nth(first, k, count)] =
                    filled[k] ? args.grid.fill : to_double(dtype, bits[k]);
    }
}

// Windows begin at `corners`, and each term is added to the matching sum.
DEVICE void weigh_dense(const StencilArgs &args, const double *values, const int *corners,
                        double *sums) {
    const double *weights = weights_of(args);
    const int64_t *window = args.grid.window;
    for (int z = 0; z < (int)window[DEPTH]; z++)
        for (int y = 0; y < (int)window[HEIGHT]; y++)
#pragma unroll 1
            for (int x = 0; x < (int)window[WIDTH]; x++) {
                double weight = *weights++;
                if (weight == 0)
                    continue;
                const double *shifted = values + input_number(args, {{z, y, x, 0}});
#pragma unroll
                for (int k = 0; k < AT_ONCE; k++)
                    sums[k] += shifted[corners[k]] * weight;
            }
}

// One axis of a blur.
struct Filter {
    const double *weights;
    int radius, step;
};

DEVICE Filter filter_along(const StencilArgs &args, int axis) {
    return {weights_of(args) + weights_before(&args.grid, axis), (int)(args.grid.window[axis] >> 1),
            input_number(args, {{axis == DEPTH, axis == HEIGHT, axis == WIDTH, 0}})};
}

DEVICE void weigh_symmetric(Filter filter, const double *values, const int *corners, double *sums) {
    const double *centre = values + filter.radius * filter.step;
#pragma unroll 1
    for (int distance = filter.radius; distance > 0; distance--) {
        double weight = filter.weights[distance];
        int reach = distance * filter.step;
        if (weight == 0)
            continue;
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++)
            sums[k] += (centre[corners[k] - reach] + centre[corners[k] + reach]) * weight;
    }
#pragma unroll
    for (int k = 0; k < AT_ONCE; k++)
        sums[k] += centre[corners[k]] * filter.weights[0];
}

// Treats the tile as one line. Sums that straddle two rows are computed, and never used.
DEVICE void filter_tile(Filter filter, double *to, const double *from, int count) {
    for (int first = (int)threadIdx.x; first < count; first += AT_ONCE * (int)blockDim.x) {
        int corners[AT_ONCE];
        double sums[AT_ONCE] = {};
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++)
            corners[k] = nth(first, k, count);
        weigh_symmetric(filter, from, corners, sums);
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++)
            if (first + k * (int)blockDim.x < count)
                to[corners[k]] = sums[k];
    }
}

template <bool SEPARABLE>
DEVICE void write_tile(const StencilArgs &args, DType dtype, const Tile &tile, const double *values,
                       Filter last) {
    int count = args.outputs.volume;
    Offsets corner;
    bool inland = is_inland(args, tile, &corner);
    for (int first = (int)threadIdx.x; first < count; first += AT_ONCE * (int)blockDim.x) {
        int corners[AT_ONCE];
        char *outputs[AT_ONCE];
        double sums[AT_ONCE] = {};
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++) {
            Point point = find_point(args.outputs, nth(first, k, count));
            bool wanted =
                first + k * (int)blockDim.x < count && (inland || is_output(args, tile, point));
            corners[k] = input_number(args, point);
            outputs[k] =
                wanted ? args.out + corner.of[OUT] + offset_in_box(args, OUT, point) : nullptr;
        }
        if (SEPARABLE)
            weigh_symmetric(last, values, corners, sums);
        else
            weigh_dense(args, values, corners, sums);
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++)
            if (outputs[k])
                store_output(dtype, outputs[k], sums[k]);
    }
}

// DTYPE is that of both arrays, or OPAQUE to read theirs from the arguments.
template <bool SEPARABLE, DType DTYPE> DEVICE void sum_tiles(const StencilArgs &args) {
    __shared__ double buffers[SEPARABLE ? 2 : 1][HALO_TILE];
    for (int64_t number = blockIdx.x; number < args.tile_count; number += gridDim.x) {
        Tile tile = find_tile(args, number);
        load_tile(args, DTYPE == OPAQUE ? args.in_dtype : DTYPE, tile, buffers[0]);
        __syncthreads();
        int current = 0;
        int count = args.inputs.volume;
        Filter pending = {};
#pragma unroll 1
        for (int axis = WIDTH; SEPARABLE && axis >= DEPTH; axis--) {
            if (args.grid.window[axis] == 1)
                continue;
            if (pending.radius) {
                count -= 2 * pending.radius * pending.step;
                filter_tile(pending, buffers[current ^ SEPARABLE], buffers[current], count);
                current ^= SEPARABLE;
                __syncthreads();
            }
            pending = filter_along(args, axis);
        }
        write_tile<SEPARABLE>(args, DTYPE == OPAQUE ? args.out_dtype : DTYPE, tile,
                              buffers[current], pending);
        __syncthreads();
    }
}

DEVICE double read_input(const StencilArgs &args, const Tile &tile, Point point) {
    const char *in = find_input(args, tile, point);
    return in ? to_double(args.in_dtype, load_bits(dtype_size(args.in_dtype), in, 0))
              : args.grid.fill;
}

// For a window too large for shared memory: a tile is one output, and a thread reads its window
// through the cache. A separable window has one axis here.
DEVICE void sum_directly(const StencilArgs &args) {
    const Grid &grid = args.grid;
    const int64_t *window = grid.window;
    const double *weights = weights_of(args);
    int64_t terms = weight_count(&grid);
    for (int64_t number = thread_number(); number < args.tile_count; number += thread_count()) {
        Tile tile = find_tile(args, number);
        Point point = {};
        double sum = 0;
        for (int64_t term = 0; term < terms; term++) {
            int64_t distance = grid.separable ? terms - 1 - term : 0;
            double weight = weights[grid.separable ? distance : term];
            if (weight != 0) {
                double value = read_input(args, tile, point);
                if (distance) {
                    Point opposite = {};
#pragma unroll
                    for (int d = 0; d < CHANNELS; d++)
                        opposite.along[d] = (int)window[d] - 1 - point.along[d];
                    value += read_input(args, tile, opposite);
                }
                sum += value * weight;
            }
            bool carry = true;
#pragma unroll
            for (int d = WIDTH; d >= DEPTH; d--) {
                point.along[d] += carry;
                carry = point.along[d] == window[d];
                point.along[d] = carry ? 0 : point.along[d];
            }
        }
        Offsets at;
        is_inland(args, tile, &at);
        store_output(args.out_dtype, args.out + at.of[OUT], sum);
    }
}

KERNEL(stencil_tiled_4, StencilArgs, 512, sum_tiles<false, FLOAT32>)
KERNEL(stencil_tiled_0, StencilArgs, 512, sum_tiles<false, OPAQUE>)
KERNEL(blur_tiled_4, StencilArgs, 512, sum_tiles<true, FLOAT32>)
KERNEL(blur_tiled_0, StencilArgs, 512, sum_tiles<true, OPAQUE>)
KERNEL(stencil_direct_0, StencilArgs, 512, sum_directly)
