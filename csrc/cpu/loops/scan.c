// Running sums along contiguous rows and down contiguous columns.
#include "cpu/loops/scan_group.h"
#include "cpu/loops/scan_sum.h"

// A group's own sums are made a turn ahead: the whole chain from term to result is too long for
// the processor to overlap with the next.
INLINE Sum scan_groups(DType dtype, char *out, const char *in, int64_t count, Sum offset,
                       Sum start) {
    const Group offsets = spread_group(bits_of(dtype, offset));
    Group running = spread_group(bits_of(dtype, start));
    Group next = scan_group(dtype, load_group(dtype, in));
    for (int64_t i = 0; i < count; i += SCAN_GROUP) {
        Group own = next;
        prefetch(in, i * dtype_size(dtype) + PREFETCH_BYTES);
        prefetch(out, i * result_size(dtype) + PREFETCH_BYTES);
        int64_t ahead = least(i + SCAN_GROUP, count - SCAN_GROUP);
        next = scan_group(dtype, load_group(dtype, in + ahead * dtype_size(dtype)));
        store_group(dtype, out + i * result_size(dtype),
                    add_groups(dtype, offsets, add_groups(dtype, running, own)));
        running = add_groups(dtype, running, last_lane(own));
    }
    return sum_of(first_lane(running));
}

// What scan_groups returns, to the bit.
INLINE double sum_groups(DType dtype, const char *in, int64_t count, double running) {
    for (int64_t i = 0; i < count; i += SCAN_GROUP) {
        prefetch(in, i * dtype_size(dtype) + PREFETCH_BYTES);
        Quad low = load_quad(dtype, in + i * dtype_size(dtype));
        Quad high = load_quad(dtype, in + (i + 4) * dtype_size(dtype));
        Quad pairs =
            SHUFFLE(QuadBits, low, high, 0, 4, 2, 6) + SHUFFLE(QuadBits, low, high, 1, 5, 3, 7);
        Quad fours = pairs + SHUFFLE(QuadBits, pairs, pairs, 2, 3, 2, 3);
        running += fours[0] + fours[1];
    }
    return running;
}

INLINE Sum scan_row(DType dtype, bool writes, ScanTile tile, Offsets at, Sum offset, Sum running) {
    char *out = writes ? tile.out + at.of[OUT] : NULL;
    const char *in = tile.in + at.of[IN];
    int64_t count = tile.axes[LINES].size;
    // Integers may be added in any order, so they go in groups only where that is faster.
    bool in_groups = is_float(dtype) || (writes && VECTOR_BYTES >= 32);
    int64_t grouped = in_groups ? count & -SCAN_GROUP : 0;
    if (grouped && writes)
        running = scan_groups(dtype, out, in, grouped, offset, running);
    else if (grouped)
        running.real = sum_groups(dtype, in, grouped, running.real);
#pragma GCC unroll 4
    for (int64_t i = grouped; i < count; i++) {
        running = add_term(dtype, running, in, i);
        if (writes)
            store_result(dtype, out, i, offset, running);
    }
    return running;
}

INLINE void scan_rows(DType dtype, bool writes, ScanTile tile) {
    for (int64_t slab = 0, row = 0; slab < tile.axes[SLABS].size; slab++) {
        Offsets at = advance((Offsets){{0}}, tile.axes[SLABS].stride, slab);
        for (int64_t end = row + tile.axes[ITEMS].size; row < end; row++) {
            Sum total = scan_row(dtype, writes, tile, at, sum_of(tile.offsets[row]),
                                 sum_of(tile.running[row]));
            tile.running[row] = bits_of(dtype, total);
            at = advance(at, tile.axes[ITEMS].stride, 1);
        }
    }
}

// Takes `count` lines of a slab at once, with the sums in registers.
INLINE void descend(DType dtype, bool writes, int count, ScanTile tile, Offsets at, int64_t first) {
    const Offsets pitch = tile.axes[LINES].stride;
    int64_t width = tile.axes[ITEMS].size;
#pragma omp simd
    for (int64_t i = 0; i < width; i++) {
        Sum running = sum_of(tile.running[first + i]);
        Sum offset = sum_of(tile.offsets[first + i]);
#pragma GCC unroll 4
        for (int k = 0; k < count; k++) {
            running = add_term(dtype, running, tile.in + at.of[IN] + k * pitch.of[IN], i);
            if (writes)
                store_result(dtype, tile.out + at.of[OUT] + k * pitch.of[OUT], i, offset, running);
        }
        tile.running[first + i] = bits_of(dtype, running);
    }
}

INLINE void scan_columns(DType dtype, bool writes, ScanTile tile) {
    enum { AT_ONCE = 4 };
    const Axis lines = tile.axes[LINES];
    for (int64_t slab = 0; slab < tile.axes[SLABS].size; slab++) {
        Offsets at = advance((Offsets){{0}}, tile.axes[SLABS].stride, slab);
        int64_t first = slab * tile.axes[ITEMS].size;
        int64_t line = 0;
        for (; line + AT_ONCE <= lines.size; line += AT_ONCE)
            descend(dtype, writes, AT_ONCE, tile, advance(at, lines.stride, line), first);
        for (; line < lines.size; line++)
            descend(dtype, writes, 1, tile, advance(at, lines.stride, line), first);
    }
}

// A line with a NaN among its results never returns to a finite sum, so the loops over rows and
// columns can leave their NaNs to this second look.
static void settle_nans(const ScanTile *tile, Axis contiguous, Axis other) {
    const Axis *axes = tile->axes;
    if (!tile->out || !is_float(tile->dtype))
        return;
    uint64_t exponents = 0;
    for (int64_t i = 0; i < axes[SLABS].size * axes[ITEMS].size; i++) {
        uint64_t last = add_sums(FLOAT64, tile->offsets[i], tile->running[i]);
        exponents |= (last & INT64_MAX) + (UINT64_C(1) << 52);
    }
    for (int64_t slab = 0; exponents >> 63 && slab < axes[SLABS].size; slab++)
        for (int64_t k = 0; k < other.size; k++) {
            char *out = tile->out + slab * axes[SLABS].stride.of[OUT] + k * other.stride.of[OUT];
            tile->dtype == FLOAT32 ? settle_run(FLOAT32, out, contiguous.size)
                                   : settle_run(FLOAT64, out, contiguous.size);
        }
}

static void rows(const ScanTile *tile) {
    WITH_TERMS(scan_rows, tile);
    settle_nans(tile, tile->axes[LINES], tile->axes[ITEMS]);
}

static void columns(const ScanTile *tile) {
    WITH_TERMS(scan_columns, tile);
    settle_nans(tile, tile->axes[ITEMS], tile->axes[LINES]);
}

const ScanLoops THIS_ISA(scan_loops) = {rows, columns, THIS_ISA(scan_scattered_tile)};
