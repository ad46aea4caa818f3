#include "cpu/loops/scan.h"

#include "core/scan.h"
#include "cpu/loops/vector.h"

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

// Four lanes on every instruction set, which fixes the order of the additions.
typedef double Quad __attribute__((vector_size(32)));
typedef int64_t QuadBits __attribute__((vector_size(32)));
typedef float FloatQuad __attribute__((vector_size(16)));

INLINE Quad widen_quad(FloatQuad floats) {
#ifdef __AVX2__
    return _mm256_cvtps_pd(floats); // gcc 12 would convert each half on its own
#else
    return __builtin_convertvector(floats, Quad);
#endif
}

INLINE Quad load_quad(DType dtype, const char *in, int64_t i) {
    Quad quad;
    FloatQuad floats;
    memcpy(dtype == FLOAT32 ? (void *)&floats : &quad, in + i * dtype_size(dtype),
           4 * (size_t)dtype_size(dtype));
    return dtype == FLOAT32 ? widen_quad(floats) : quad;
}

INLINE void store_quad(DType dtype, char *out, int64_t i, Quad quad) {
    FloatQuad floats = __builtin_convertvector(quad, FloatQuad);
    memcpy(out + i * dtype_size(dtype), dtype == FLOAT32 ? (void *)&floats : &quad,
           4 * (size_t)dtype_size(dtype));
}

INLINE Quad spread(double x) { return (Quad){x, x, x, x}; }
INLINE Quad last_lane(Quad quad) { return SHUFFLE(QuadBits, quad, quad, 3, 3, 3, 3); }

// a, a + b, (a + b) + c, (a + b) + (c + d)
INLINE Quad scan_quad(Quad quad) {
    quad += SHUFFLE(QuadBits, spread(-0.0), quad, 0, 4, 2, 6);
    return quad + SHUFFLE(QuadBits, spread(-0.0), quad, 0, 1, 5, 5);
}

// A group's own sums are made a turn ahead: the whole chain from term to result is too long for
// the processor to overlap with the next.
INLINE double scan_groups(DType dtype, char *out, const char *in, int64_t count, double offset,
                          double start) {
    Quad running = spread(start);
    Quad next_low = scan_quad(load_quad(dtype, in, 0));
    Quad next_high = scan_quad(load_quad(dtype, in, 4));
    for (int64_t i = 0; i < count; i += SCAN_GROUP) {
        Quad low = running + next_low;
        Quad high = next_high + last_lane(next_low);
        int64_t ahead = least(i + SCAN_GROUP, count - SCAN_GROUP);
        next_low = scan_quad(load_quad(dtype, in, ahead));
        next_high = scan_quad(load_quad(dtype, in, ahead + 4));
        store_quad(dtype, out, i, offset + low);
        store_quad(dtype, out, i + 4, offset + (running + high));
        running += last_lane(high);
    }
    return running[0];
}

// What scan_groups returns, to the bit.
INLINE double sum_groups(DType dtype, const char *in, int64_t count, double running) {
    for (int64_t i = 0; i < count; i += SCAN_GROUP) {
        Quad low = load_quad(dtype, in, i);
        Quad high = load_quad(dtype, in, i + 4);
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
    int64_t grouped = is_float(dtype) ? count / SCAN_GROUP * SCAN_GROUP : 0;
    for (int64_t row = 0; row < slabs.size; row++) {
        char *out = writes ? tile.out + row * slabs.stride.of[OUT] : NULL;
        const char *in = tile.in + row * slabs.stride.of[IN];
        Sum offset = sum_of(tile.offsets[row]);
        Sum running = sum_of(tile.running[row]);
        if (grouped)
            running.real = writes ? scan_groups(dtype, out, in, grouped, offset.real, running.real)
                                  : sum_groups(dtype, in, grouped, running.real);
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
    return dtype == FLOAT32 ? widen_quad(floats) : quad;
}

INLINE void scatter_quad(DType dtype, char *out, Lanes lanes, Quad quad) {
    FloatQuad floats = __builtin_convertvector(quad, FloatQuad);
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++)
        store_bits(dtype_size(dtype), out + lane_at(lanes, k).of[OUT], 0,
                   dtype == FLOAT32 ? float_bits(floats[k]) : double_bits(quad[k]));
}

INLINE void scan_lanes(DType dtype, bool writes, ScanTile tile, Axis line, Lanes lanes) {
    Lanes sums = {{{0}}, {{8, 8}}, 0, lanes.last};
    char *kept = (char *)(tile.running + lanes.first_sum);
    Quad running = gather_quad(FLOAT64, kept, sums);
    Quad offsets = gather_quad(FLOAT64, (const char *)(tile.offsets + lanes.first_sum), sums);
    for (int64_t i = 0; i < line.size; i++) {
        running += gather_quad(dtype, tile.in, lanes);
        if (writes)
            scatter_quad(dtype, tile.out, lanes, offsets + running);
        lanes.at = advance(lanes.at, line.stride, 1);
    }
    scatter_quad(FLOAT64, kept, sums, running);
}

// Integers add in one cycle, and gain nothing from going side by side.
INLINE void scan_strided(DType dtype, bool writes, ScanTile tile, Axis line, Offsets at,
                         int64_t place) {
    Sum running = sum_of(tile.running[place]);
    Sum offset = sum_of(tile.offsets[place]);
    for (int64_t i = 0; i < line.size; i++, at = advance(at, line.stride, 1)) {
        running = add_term(dtype, running, tile.in + at.of[IN], 0);
        if (writes)
            store_result(dtype, tile.out + at.of[OUT], 0, offset, running);
    }
    tile.running[place] = bits_of(dtype, running);
}

INLINE void scan_scattered(DType dtype, bool writes, ScanTile tile) {
    bool across_slabs = tile.axes[SLABS].size > tile.axes[ITEMS].size;
    const Axis across = tile.axes[across_slabs ? SLABS : ITEMS];
    const Axis other = tile.axes[across_slabs ? ITEMS : SLABS];
    const Axis line = tile.axes[LINES];
    for (int64_t k = 0; k < other.size; k++) {
        Lanes lanes = {advance((Offsets){{0}}, other.stride, k), across.stride, k * across.size, 3};
        int64_t left = across.size;
        for (int count = is_float(dtype) ? 4 : 1; left >= count; left -= count) {
            if (is_float(dtype))
                scan_lanes(dtype, writes, tile, line, lanes);
            else
                scan_strided(dtype, writes, tile, line, lanes.at, lanes.first_sum);
            lanes.at = advance(lanes.at, across.stride, count);
            lanes.first_sum += count;
        }
        lanes.last = left - 1;
        if (left && is_float(dtype))
            scan_lanes(dtype, writes, tile, line, lanes);
    }
}

INLINE void settle_run(DType dtype, char *out, int64_t stride, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = load_bits(dtype_size(dtype), out + i * stride, 0);
        store_bits(dtype_size(dtype), out + i * stride, 0,
                   dtype == FLOAT32 ? canonical_float(as_float((uint32_t)bits))
                                    : canonical_double(as_double(bits)));
    }
}

// A line with a NaN among its results never returns to a finite sum, so the loops can leave NaNs
// to this second look.
INLINE void settle_nans(DType dtype, const ScanTile *tile) {
    const Axis *axes = tile->axes;
    uint64_t exponents = 0;
    for (int64_t i = 0; i < axes[SLABS].size * axes[ITEMS].size; i++) {
        uint64_t last = add_sums(FLOAT64, tile->offsets[i], tile->running[i]);
        exponents |= (last & INT64_MAX) + (UINT64_C(1) << 52);
    }
    if (exponents >> 63 == 0)
        return;
    const Axis inner = axes[axes[ITEMS].size > 1 ? ITEMS : LINES];
    const Axis outer = axes[axes[ITEMS].size > 1 ? LINES : ITEMS];
    for (int64_t slab = 0; slab < axes[SLABS].size; slab++)
        for (int64_t k = 0; k < outer.size; k++) {
            char *out = tile->out + slab * axes[SLABS].stride.of[OUT] + k * outer.stride.of[OUT];
            if (inner.stride.of[OUT] == dtype_size(dtype))
                settle_run(dtype, out, dtype_size(dtype), inner.size);
            else
                settle_run(dtype, out, inner.stride.of[OUT], inner.size);
        }
}

static void rows(const ScanTile *tile) { WITH_TERMS(scan_rows, tile); }
static void columns(const ScanTile *tile) { WITH_TERMS(scan_columns, tile); }
static void scattered(const ScanTile *tile) { WITH_TERMS(scan_scattered, tile); }

static void settle(const ScanTile *tile) {
    tile->dtype == FLOAT32 ? settle_nans(FLOAT32, tile) : settle_nans(FLOAT64, tile);
}

const ScanLoops THIS_ISA(scan_loops) = {rows, columns, scattered, settle};
