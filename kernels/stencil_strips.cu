// Stencils with small, flat windows. A thread holds the inputs of a few outputs, one below the
// other, in registers, and the cache serves those that it shares with its neighbours.
#include "nest.cuh"
#include "stencil_args.h"

// The positions of COUNT places from `first` on. Returns a bit for each that reads the fill.
template <int COUNT>
DEVICE unsigned find_places(Boundary boundary, int size, int first, int (&positions)[COUNT]) {
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        positions[k] = first + k;
    if (first >= 0 && first + COUNT <= size)
        return 0;
    unsigned filled = 0;
#pragma unroll 1
    for (int k = 0; k < COUNT; k++) {
        int position = (int)boundary_position(boundary, size, first + k);
        filled |= (unsigned)(position == NOWHERE) << k;
        move_up(positions, max(position, 0));
    }
    return filled;
}

template <typename Item, int ROWS, int SIDE>
DEVICE void load_strip(const StripArgs &args, const char *image, int y, int x,
                       Item (&items)[ROWS][SIDE]) {
    int rows[ROWS];
    int columns[SIDE];
    unsigned filled_columns = find_places(args.boundary, args.width.size, x - args.left, columns);
    unsigned filled_rows = find_places(args.boundary, args.height.size, y - args.above, rows);
#pragma unroll
    for (int r = 0; r < ROWS; r++)
#pragma unroll
        for (int c = 0; c < SIDE; c++)
            items[r][c] = load<Item>(image + (int64_t)columns[c] * args.width.in +
                                     (int64_t)rows[r] * args.height.in);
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
    for (int r = 0; r < STRIP_ROWS(SIDE); r++, out += args.height.out) {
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
    for (int64_t number = thread_number(); number < args.threads; number += thread_count()) {
        uint32_t strip = divide_small((uint32_t)number, args.columns);
        uint32_t column = (uint32_t)number - strip * (uint32_t)args.columns.value;
        uint32_t image = divide_small(strip, args.strips);
        int x = (int)divide_small(column, args.channels.size);
        int y = (int)(strip - image * (uint32_t)args.strips.value) * STRIP_ROWS(SIDE);
        Offsets at = locate_one(args.images, image);
        advance_quickly(at, args.channels, column - x * (uint32_t)args.channels.size.value);
        ItemOf<DTYPE> items[STRIP_ROWS(SIDE) + SIDE - 1][SIDE];
        load_strip(args, args.in + at.of[IN], y, x, items);
        char *out =
            args.out + at.of[OUT] + (int64_t)y * args.height.out + (int64_t)x * args.width.out;
        int outputs = args.height.size - y;
        if (args.used == ALL)
            weigh_strip<DTYPE>(args, ALL, items, out, outputs);
        else
            weigh_strip<DTYPE>(args, args.used, items, out, outputs);
    }
}

// The bound on threads is one on registers: 64 each.
KERNEL(strips_FLOAT32_3, StripArgs, 1024, sum_strips<FLOAT32, 3>)
KERNEL(strips_FLOAT32_5, StripArgs, 512, sum_strips<FLOAT32, 5>)
KERNEL(strips_FLOAT64_3, StripArgs, 512, sum_strips<FLOAT64, 3>)
