// Running sums of short rows and of few columns, in any strides.
#include "cpu/loops/scan_group.h"
#include "cpu/loops/scan_sum.h"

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
    QuadBits nans = quad != quad; // NOLINT(misc-redundant-expression): true of NaN
    QuadBits bits = ((QuadBits)quad & ~nans) | (nans & (int64_t)canonical_double(NAN));
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++)
        store_bits(dtype_size(dtype), out + lane_at(lanes, k).of[OUT], 0,
                   dtype == FLOAT32 ? float_bits(floats[k]) : (uint64_t)bits[k]);
}

INLINE void transpose_quads(FloatQuad rows[4]) {
    FloatQuad low[2];
    FloatQuad high[2];
    for (int64_t k = 0; k < 2; k++) {
        low[k] = SHUFFLE(FloatQuadBits, rows[2 * k], rows[2 * k + 1], 0, 4, 1, 5);
        high[k] = SHUFFLE(FloatQuadBits, rows[2 * k], rows[2 * k + 1], 2, 6, 3, 7);
    }
    rows[0] = SHUFFLE(FloatQuadBits, low[0], low[1], 0, 1, 4, 5);
    rows[1] = SHUFFLE(FloatQuadBits, low[0], low[1], 2, 3, 6, 7);
    rows[2] = SHUFFLE(FloatQuadBits, high[0], high[1], 0, 1, 4, 5);
    rows[3] = SHUFFLE(FloatQuadBits, high[0], high[1], 2, 3, 6, 7);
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

INLINE Sum scan_alone(DType dtype, bool writes, ScanTile tile, Offsets at, Sum offset,
                      Sum running) {
    const Axis line = tile.axes[LINES];
    char *out = writes ? tile.out + at.of[OUT] : NULL;
    // A longer line would be fetched only in part, which is worse than leaving it to the hardware.
    if (writes && line.size <= 12) {
        prefetch(tile.in, at.of[IN] + PREFETCH_BYTES);
        prefetch(out, PREFETCH_BYTES);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < line.size; i++) {
        running = add_term(dtype, running, tile.in + at.of[IN] + i * line.stride.of[IN], 0);
        if (writes)
            store_result(dtype, out + i * line.stride.of[OUT], 0, offset, running);
    }
    // A NaN lasts to the end of its line.
    if (writes && is_float(dtype) && isnan(offset.real + running.real))
        for (int64_t i = 0; i < line.size; i++)
            settle_run(dtype, out + i * line.stride.of[OUT], 1);
    return running;
}

// Going side by side hides the time that a float addition takes, and shares the conversions of
// float32. Integers gain nothing from it, nor do rows of float64, whose stores it scatters.
INLINE void scan_across(DType dtype, bool writes, ScanTile tile, Lanes lanes, int64_t count) {
    const Axis line = tile.axes[LINES];
    const Sum empty = sum_of(empty_sum(dtype));
    bool float64_rows = dtype == FLOAT64 && line.stride.of[OUT] == 8 && line.size > 4;
    if (!tile.running && (!is_float(dtype) || float64_rows)) {
        for (int64_t k = 0; k < count; k++)
            scan_alone(dtype, writes, tile, advance(lanes.at, lanes.apart, k), empty, empty);
    } else if (!is_float(dtype)) {
        for (int64_t k = 0, sum = lanes.first_sum; k < count; k++, sum++)
            tile.running[sum] = scan_alone(dtype, writes, tile, advance(lanes.at, lanes.apart, k),
                                           sum_of(tile.offsets[sum]), sum_of(tile.running[sum]))
                                    .whole;
    } else {
        for (; count >= 4; count -= 4, lanes.first_sum += 4) {
            scan_lanes(dtype, writes, tile, line, lanes);
            lanes.at = advance(lanes.at, lanes.apart, 4);
        }
        lanes.last = count - 1;
        if (count)
            scan_lanes(dtype, writes, tile, line, lanes);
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
            prefetch(tile.in, at.of[IN] + PREFETCH_BYTES);
            if (writes)
                prefetch(tile.out, at.of[OUT] + PREFETCH_BYTES);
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
    const Axis *axes = tile.axes;
#ifdef __AVX512F__
    // In place, each load would wait for the store before it, whose unused lanes it overlaps.
    const int64_t *apart = axes[ITEMS].stride.of;
    if (axes[ITEMS].size > (is_float(dtype) ? 1 : 2) && axes[ITEMS].size < SCAN_GROUP &&
        apart[IN] == dtype_size(dtype) && apart[OUT] == result_size(dtype) && tile.out != tile.in) {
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

void THIS_ISA(scan_scattered_tile)(const ScanTile *tile) { WITH_TERMS(scan_scattered, tile); }
