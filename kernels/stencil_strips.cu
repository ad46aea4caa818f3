// Stencils with small, flat windows. A thread holds the inputs of a few outputs, one below the
// other, in registers, and the cache serves those that it shares with its neighbours.
#include "common.cuh"
#include "stencil_args.h"

static __device__ __noinline__ int64_t beyond_ends(Boundary boundary, int64_t size, int64_t place) {
    return boundary_position(boundary, size, place);
}

// The input offsets of COUNT places from `first` on. Returns a bit for each that reads the fill.
template <int COUNT>
DEVICE unsigned find_places(Boundary boundary, const Axis &axis, int64_t first,
                            int64_t (&offsets)[COUNT]) {
    int64_t stride = axis.stride.of[IN];
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        offsets[k] = k ? offsets[k - 1] + stride : first * stride;
    if (first >= 0 && first + COUNT <= axis.size)
        return 0;
    unsigned filled = 0;
#pragma unroll
    for (int k = 0; k < COUNT; k++) {
        if ((uint64_t)(first + k) < (uint64_t)axis.size)
            continue;
        int64_t position = beyond_ends(boundary, axis.size, first + k);
        filled |= (unsigned)(position == NOWHERE) << k;
        offsets[k] = greatest(position, 0) * stride;
    }
    return filled;
}

template <typename Item, int ROWS, int SIDE>
DEVICE void load_strip(const StripArgs &args, const char *image, int64_t y, int64_t x,
                       Item (&items)[ROWS][SIDE]) {
    int64_t rows[ROWS];
    int64_t columns[SIDE];
    unsigned filled_columns = find_places(args.boundary, args.width, x - args.left, columns);
    unsigned filled_rows = find_places(args.boundary, args.height, y - args.above, rows);
#pragma unroll
    for (int r = 0; r < ROWS; r++)
#pragma unroll
        for (int c = 0; c < SIDE; c++)
            items[r][c] = load<Item>(image + columns[c] + rows[r]);
    if (!(filled_rows | filled_columns))
        return;
#pragma unroll
    for (int r = 0; r < ROWS; r++)
#pragma unroll
        for (int c = 0; c < SIDE; c++)
            if ((filled_rows >> r | filled_columns >> c) & 1)
                items[r][c] = (Item)args.fill;
}

// Terms are added in the same order as on the CPU. `used` is a constant where it has every bit.
template <DType DTYPE, int SIDE, int ROWS>
DEVICE void weigh_strip(const StripArgs &args, unsigned used,
                        const ItemOf<DTYPE> (&items)[ROWS][SIDE], char *out, int outputs) {
#pragma unroll
    for (int r = 0; r < STRIP_ROWS(SIDE); r++, out += args.height.stride.of[OUT]) {
        double sum = 0;
#pragma unroll
        for (int k = 0; k < SIDE * SIDE; k++) {
            double term = to_double(DTYPE, items[r + k / SIDE][k % SIDE]) * args.weights[k];
            if (used >> k & 1)
                sum += term;
        }
        if (r < outputs)
            store(out, (ItemOf<DTYPE>)from_double(DTYPE, sum));
    }
}

template <DType DTYPE, int SIDE> DEVICE void sum_strips(const StripArgs &args) {
    constexpr unsigned ALL = (1U << SIDE * SIDE) - 1;
    int64_t count = args.images.loop.count * args.strips.value * args.columns.value;
    for (int64_t number = thread_number(); number < count; number += thread_count()) {
        int64_t strip = divide(number, args.columns);
        int64_t column = number - strip * args.columns.value;
        int64_t image = divide(strip, args.strips);
        int64_t x = divide(column, args.channels);
        int64_t y = (strip - image * args.strips.value) * STRIP_ROWS(SIDE);
        Offsets at = advance(locate_one(args.images, image), args.channel_stride,
                             column - x * args.channels.value);
        ItemOf<DTYPE> items[STRIP_ROWS(SIDE) + SIDE - 1][SIDE];
        load_strip(args, args.in + at.of[IN], y, x, items);
        char *out =
            args.out + advance(advance(at, args.height.stride, y), args.width.stride, x).of[OUT];
        int outputs = (int)least(args.height.size - y, STRIP_ROWS(SIDE));
        if (args.used == ALL)
            weigh_strip<DTYPE>(args, ALL, items, out, outputs);
        else
            weigh_strip<DTYPE>(args, args.used, items, out, outputs);
    }
}

KERNEL(strips_FLOAT32_3, StripArgs, 512, sum_strips<FLOAT32, 3>)
KERNEL(strips_FLOAT32_5, StripArgs, 512, sum_strips<FLOAT32, 5>)
KERNEL(strips_FLOAT64_3, StripArgs, 512, sum_strips<FLOAT64, 3>)
