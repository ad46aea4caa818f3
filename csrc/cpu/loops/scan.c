#include "cpu/loops/scan.h"

#include "cpu/loops/scan_group.h"

enum { PREFETCH_BYTES = 1024 };

// Calls function(dtype, writes, tile) with the first two as constants.
#define WITH_WRITES(function, dtype, tile)                                                         \
    ((tile)->out ? function(dtype, true, *(tile)) : function(dtype, false, *(tile)))
#define WITH_TERMS(function, tile)                                                                 \
    ((tile)->dtype == FLOAT32   ? WITH_WRITES(function, FLOAT32, tile)                             \
     : (tile)->dtype == FLOAT64 ? WITH_WRITES(function, FLOAT64, tile)                             \
     : (tile)->dtype == INT32   ? WITH_WRITES(function, INT32, tile)                               \
                                : WITH_WRITES(function, INT64, tile))

// Uses one field. As plain bits, a float would cross between register files at every step.
typedef struct {
    double real;
    uint64_t whole;
} Sum;

INLINE Sum sum_of(uint64_t bits) { return (Sum){as_double(bits), bits}; }
INLINE uint64_t bits_of(DType dtype, Sum sum) {
    return is_float(dtype) ? double_bits(sum.real) : sum.whole;
}

INLINE Sum add_term(DType dtype, Sum running, const char *in, int64_t i) {
    uint64_t bits = load_bits(dtype_size(dtype), in, i);
    return (Sum){running.real + to_double(dtype, bits),
                 running.whole + (uint64_t)to_integer(dtype, bits)};
}

// A NaN is left as it comes; see settle_nans.
INLINE void store_real(DType dtype, char *out, int64_t i, double value) {
    store_bits(dtype_size(dtype), out, i,
               dtype == FLOAT32 ? float_bits((float)value) : double_bits(value));
}

INLINE void store_result(DType dtype, char *out, int64_t i, Sum offset, Sum running) {
    if (is_float(dtype))
        store_real(dtype, out, i, offset.real + running.real);
    else
        store_bits(8, out, i, offset.whole + running.whole);
}

INLINE void settle_run(DType dtype, char *out, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = load_bits(dtype_size(dtype), out, i);
        store_bits(dtype_size(dtype), out, i,
                   dtype == FLOAT32 ? canonical_float(as_float((uint32_t)bits))
                                    : canonical_double(as_double(bits)));
    }
}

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

INLINE void scan_rows(DType dtype, bool writes, ScanTile tile) {
    const Axis slabs = tile.axes[SLABS];
    int64_t count = tile.axes[LINES].size;
    // Integers may be added in any order, so they go in groups only where that is faster.
    bool in_groups = is_float(dtype) || (writes && VECTOR_BYTES >= 32);
    int64_t grouped = in_groups ? count / SCAN_GROUP * SCAN_GROUP : 0;
    for (int64_t row = 0; row < slabs.size; row++) {
        char *out = writes ? tile.out + row * slabs.stride.of[OUT] : NULL;
        const char *in = tile.in + row * slabs.stride.of[IN];
        Sum offset = sum_of(tile.offsets[row]);
        Sum running = sum_of(tile.running[row]);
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
        tile.running[row] = bits_of(dtype, running);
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

// Four lines side by side. Lanes after `last` repeat its work.
typedef struct {
    Offsets at, apart;
    int64_t first_sum, last;
} Lanes;

INLINE Offsets lane_at(Lanes lanes, int k) {
    return advance(lanes.at, lanes.apart, least(k, lanes.last));
}

INLINE Quad gather_quad(DType dtype, const char *in, Lanes lanes) {
    Quad quad;
    FloatQuad floats;
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++) {
        uint64_t bits = load_bits(dtype_size(dtype), in + lane_at(lanes, k).of[IN], 0);
        quad[k] = as_double(bits);
        floats[k] = as_float((uint32_t)bits);
    }
    return dtype == FLOAT32 ? widen_quad(dtype, floats) : quad;
}

INLINE FloatQuad narrow_quad(Quad quad) {
    FloatQuad floats = __builtin_convertvector(quad, FloatQuad);
#pragma omp simd
    for (int k = 0; k < 4; k++)
        store_bits(4, &floats, k, canonical_float(floats[k]));
    return floats;
}

INLINE void scatter_quad(DType dtype, char *out, Lanes lanes, Quad quad) {
    FloatQuad floats = narrow_quad(quad);
    QuadBits nans = quad != quad;
    QuadBits bits = ((QuadBits)quad & ~nans) | (nans & (int64_t)canonical_double(NAN));
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++)
        store_bits(dtype_size(dtype), out + lane_at(lanes, k).of[OUT], 0,
                   dtype == FLOAT32 ? float_bits(floats[k]) : (uint64_t)bits[k]);
}

INLINE void transpose_quads(FloatQuad rows[4]) {
    typedef int32_t Lane __attribute__((vector_size(16)));
    FloatQuad low[2];
    FloatQuad high[2];
    for (int k = 0; k < 2; k++) {
        low[k] = SHUFFLE(Lane, rows[2 * k], rows[2 * k + 1], 0, 4, 1, 5);
        high[k] = SHUFFLE(Lane, rows[2 * k], rows[2 * k + 1], 2, 6, 3, 7);
    }
    rows[0] = SHUFFLE(Lane, low[0], low[1], 0, 1, 4, 5);
    rows[1] = SHUFFLE(Lane, low[0], low[1], 2, 3, 6, 7);
    rows[2] = SHUFFLE(Lane, high[0], high[1], 0, 1, 4, 5);
    rows[3] = SHUFFLE(Lane, high[0], high[1], 2, 3, 6, 7);
}

// Four steps of four contiguous rows of float32, in a quarter of the loads and stores.
INLINE Quad scan_square(ScanTile tile, Lanes lanes, Quad offsets, Quad running) {
    FloatQuad square[4];
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++)
        memcpy(&square[k], tile.in + lane_at(lanes, k).of[IN], sizeof square[k]);
    transpose_quads(square);
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++) {
        running += widen_quad(FLOAT32, square[k]);
        square[k] = narrow_quad(offsets + running);
    }
    transpose_quads(square);
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++)
        memcpy(tile.out + lane_at(lanes, k).of[OUT], &square[k], sizeof square[k]);
    return running;
}

INLINE void scan_lanes(DType dtype, bool writes, ScanTile tile, Axis line, Lanes lanes) {
    Lanes sums = {{{8 * lanes.first_sum, 8 * lanes.first_sum}}, {{8, 8}}, 0, lanes.last};
    Quad running = spread(-0.0);
    Quad offsets = running;
    if (tile.running) {
        running = gather_quad(FLOAT64, (const char *)tile.running, sums);
        offsets = gather_quad(FLOAT64, (const char *)tile.offsets, sums);
    }
    int64_t i = 0;
    if (writes && dtype == FLOAT32 && line.stride.of[IN] == 4 && line.stride.of[OUT] == 4)
        for (; i + 4 <= line.size; i += 4) {
            running = scan_square(tile, lanes, offsets, running);
            lanes.at = advance(lanes.at, line.stride, 4);
        }
    for (; i < line.size; i++) {
        running += gather_quad(dtype, tile.in, lanes);
        if (writes)
            scatter_quad(dtype, tile.out, lanes, offsets + running);
        lanes.at = advance(lanes.at, line.stride, 1);
    }
    if (tile.running)
        scatter_quad(FLOAT64, (char *)tile.running, sums, running);
}

// Integers add in one cycle, and gain nothing from going side by side.
INLINE uint64_t scan_strided(DType dtype, bool writes, ScanTile tile, Offsets at, uint64_t offset,
                             uint64_t start) {
    const Axis line = tile.axes[LINES];
    Sum running = sum_of(start);
    for (int64_t i = 0; i < line.size; i++) {
        running = add_term(dtype, running, tile.in + at.of[IN] + i * line.stride.of[IN], 0);
        if (writes)
            store_result(dtype, tile.out + at.of[OUT] + i * line.stride.of[OUT], 0, sum_of(offset),
                         running);
    }
    return running.whole;
}

INLINE void scan_across(DType dtype, bool writes, ScanTile tile, Lanes lanes, int64_t count) {
    const Axis line = tile.axes[LINES];
    if (is_float(dtype)) {
        for (; count >= 4; count -= 4, lanes.first_sum += 4) {
            scan_lanes(dtype, writes, tile, line, lanes);
            lanes.at = advance(lanes.at, lanes.apart, 4);
        }
        lanes.last = count - 1;
        if (count)
            scan_lanes(dtype, writes, tile, line, lanes);
    } else if (tile.running) {
        for (int64_t k = 0, sum = lanes.first_sum; k < count; k++, sum++)
            tile.running[sum] = scan_strided(dtype, writes, tile, advance(lanes.at, lanes.apart, k),
                                             tile.offsets[sum], tile.running[sum]);
    } else {
        for (int64_t k = 0; k < count; k++)
            scan_strided(dtype, writes, tile, advance(lanes.at, lanes.apart, k), 0, 0);
    }
}

#ifdef __AVX512F__
// Fewer adjacent columns than a group has lanes.
INLINE void scan_few_columns(DType dtype, bool writes, ScanTile tile) {
    const Axis line = tile.axes[LINES];
    int64_t width = tile.axes[ITEMS].size;
    const __mmask8 lanes = (__mmask8)((1U << width) - 1);
    const Group nans = spread_group(canonical_double(NAN));
    for (int64_t slab = 0; slab < tile.axes[SLABS].size; slab++) {
        Offsets at = advance((Offsets){{0}}, tile.axes[SLABS].stride, slab);
        Group running = spread_group(empty_sum(dtype));
        Group offsets = running;
        if (tile.running) {
            running = _mm512_maskz_loadu_pd(lanes, tile.running + slab * width);
            offsets = _mm512_maskz_loadu_pd(lanes, tile.offsets + slab * width);
        }
        for (int64_t i = 0; i < line.size; i++, at = advance(at, line.stride, 1)) {
            running = add_groups(dtype, running, load_lanes(dtype, tile.in + at.of[IN], lanes));
            Group sums = add_groups(dtype, offsets, running);
            if (is_float(dtype))
                sums = _mm512_mask_mov_pd(sums, _mm512_cmpunord_pd_mask(sums, sums), nans);
            if (writes)
                store_lanes(dtype, tile.out + at.of[OUT], lanes, sums);
        }
        if (tile.running)
            _mm512_mask_storeu_pd(tile.running + slab * width, lanes, running);
    }
}
#endif

INLINE void scan_scattered(DType dtype, bool writes, ScanTile tile) {
    // A private copy, which the compiler knows that no store can change.
    const Axis axes[TILE_RANK] = {tile.axes[SLABS], tile.axes[LINES], tile.axes[ITEMS]};
    tile.axes = axes;
#ifdef __AVX512F__
    // In place, each load would wait for the store before it, whose unused lanes it overlaps.
    const int64_t *apart = axes[ITEMS].stride.of;
    if (axes[ITEMS].size > 1 && apart[IN] == dtype_size(dtype) &&
        apart[OUT] == result_size(dtype) && tile.out != tile.in) {
        scan_few_columns(dtype, writes, tile);
        return;
    }
#endif
    bool across_slabs = axes[SLABS].size > axes[ITEMS].size;
    const Axis across = across_slabs ? axes[SLABS] : axes[ITEMS];
    const Axis other = across_slabs ? axes[ITEMS] : axes[SLABS];
    for (int64_t k = 0; k < other.size; k++) {
        Lanes lanes = {advance((Offsets){{0}}, other.stride, k), across.stride, k * across.size, 3};
        scan_across(dtype, writes, tile, lanes, across.size);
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

static void scattered(const ScanTile *tile) { WITH_TERMS(scan_scattered, tile); }

const ScanLoops THIS_ISA(scan_loops) = {rows, columns, scattered};
