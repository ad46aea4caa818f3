#include "cpu/loops/scan.h"

#include "core/scan.h"
#include "cpu/loops/vector.h"

// Calls function(dtype, writes, ...) with both as constants.
#define WITH_WRITES(tile, function, dtype, ...)                                                    \
    ((tile)->out ? function(dtype, true, __VA_ARGS__) : function(dtype, false, __VA_ARGS__))
#define WITH_TERMS(tile, function, ...)                                                            \
    ((tile)->dtype == FLOAT32   ? WITH_WRITES(tile, function, FLOAT32, __VA_ARGS__)                \
     : (tile)->dtype == FLOAT64 ? WITH_WRITES(tile, function, FLOAT64, __VA_ARGS__)                \
     : (tile)->dtype == INT32   ? WITH_WRITES(tile, function, INT32, __VA_ARGS__)                  \
                                : WITH_WRITES(tile, function, INT64, __VA_ARGS__))

INLINE DType result_of(DType dtype) { return is_float(dtype) ? dtype : INT64; }

// Adds term `i` to `running`, and writes result `i`.
INLINE uint64_t step(DType dtype, bool writes, char *out, const char *in, int64_t i,
                     uint64_t offset, uint64_t running) {
    running = add_sums(dtype, running, term_to_sum(dtype, load_bits(dtype_size(dtype), in, i)));
    if (writes)
        store_bits(dtype_size(result_of(dtype)), out, i,
                   sum_to_result(dtype, add_sums(dtype, offset, running)));
    return running;
}

// Four lanes on every instruction set, which fixes the order of the additions.
typedef double Quad __attribute__((vector_size(32)));
typedef int64_t QuadBits __attribute__((vector_size(32)));

INLINE Quad load_quad(DType dtype, const char *in, int64_t i) {
    Quad quad;
    for (int k = 0; k < 4; k++)
        quad[k] = to_double(dtype, load_bits(dtype_size(dtype), in, i + k));
    return quad;
}

INLINE void store_quad(DType dtype, char *out, int64_t i, Quad quad) {
#pragma omp simd
    for (int k = 0; k < 4; k++)
        store_bits(dtype_size(dtype), out, i + k, from_double(dtype, quad[k]));
}

INLINE Quad spread(double x) { return (Quad){x, x, x, x}; }
INLINE Quad last_lane(Quad quad) { return SHUFFLE(QuadBits, quad, quad, 3, 3, 3, 3); }

// a, a + b, (a + b) + c, (a + b) + (c + d)
INLINE Quad scan_quad(Quad quad) {
    quad += SHUFFLE(QuadBits, spread(-0.0), quad, 0, 4, 2, 6);
    return quad + SHUFFLE(QuadBits, spread(-0.0), quad, 0, 1, 5, 5);
}

INLINE double scan_groups(DType dtype, char *out, const char *in, int64_t count, double offset,
                          double start) {
    Quad running = spread(start);
    for (int64_t i = 0; i < count; i += SCAN_GROUP) {
        Quad low = scan_quad(load_quad(dtype, in, i));
        Quad high = scan_quad(load_quad(dtype, in, i + 4)) + last_lane(low);
        store_quad(dtype, out, i, offset + (running + low));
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

INLINE void scan_rows(DType dtype, bool writes, const ScanTile *given) {
    const ScanTile tile = *given;
    const Axis slabs = tile.axes[SLABS];
    int64_t count = tile.axes[LINES].size;
    int64_t grouped = is_float(dtype) ? count / SCAN_GROUP * SCAN_GROUP : 0;
    for (int64_t row = 0; row < slabs.size; row++) {
        char *out = writes ? tile.out + row * slabs.stride.of[OUT] : NULL;
        const char *in = tile.in + row * slabs.stride.of[IN];
        uint64_t offset = tile.offsets[row];
        uint64_t running = tile.running[row];
        if (grouped)
            running = double_bits(
                writes ? scan_groups(dtype, out, in, grouped, as_double(offset), as_double(running))
                       : sum_groups(dtype, in, grouped, as_double(running)));
#pragma GCC unroll 4
        for (int64_t i = grouped; i < count; i++)
            running = step(dtype, writes, out, in, i, offset, running);
        tile.running[row] = running;
    }
}

// A slab's arrays, from one of its lines on.
typedef struct {
    char *out;
    const char *in;
    int64_t out_pitch, in_pitch;
    uint64_t *running;
    const uint64_t *offsets;
} Columns;

INLINE void descend(DType dtype, bool writes, Columns c, int64_t first, int64_t lines, int64_t i) {
    uint64_t running = c.running[i];
    uint64_t offset = c.offsets[i];
#pragma GCC unroll 4
    for (int64_t line = first; line < first + lines; line++)
        running = step(dtype, writes, writes ? c.out + line * c.out_pitch : NULL,
                       c.in + line * c.in_pitch, i, offset, running);
    c.running[i] = running;
}

INLINE void descend_all(DType dtype, bool writes, Columns c, int64_t first, int64_t lines,
                        int64_t width) {
#pragma omp simd
    for (int64_t i = 0; i < width; i++)
        descend(dtype, writes, c, first, lines, i);
}

INLINE void scan_columns(DType dtype, bool writes, const ScanTile *given) {
    // Sums stay in registers for this many lines. Narrow columns take more, to hide the wait for
    // each sum to come back from memory.
    enum { WIDE_FROM = 8, WIDE_LINES = 4, NARROW_LINES = 16 };
    const ScanTile tile = *given;
    const Axis slabs = tile.axes[SLABS];
    const Axis lines = tile.axes[LINES];
    int64_t width = tile.axes[ITEMS].size;
    for (int64_t slab = 0; slab < slabs.size; slab++) {
        Columns c = {writes ? tile.out + slab * slabs.stride.of[OUT] : NULL,
                     tile.in + slab * slabs.stride.of[IN],
                     lines.stride.of[OUT],
                     lines.stride.of[IN],
                     tile.running + slab * width,
                     tile.offsets + slab * width};
        int64_t line = 0;
        for (; width < WIDE_FROM && line < lines.size; line += NARROW_LINES)
            for (int64_t i = 0; i < width; i++)
                descend(dtype, writes, c, line, least(NARROW_LINES, lines.size - line), i);
        for (; line + WIDE_LINES <= lines.size; line += WIDE_LINES)
            descend_all(dtype, writes, c, line, WIDE_LINES, width);
        for (; line < lines.size; line++)
            descend_all(dtype, writes, c, line, 1, width);
    }
}

static void rows(const ScanTile *tile) { WITH_TERMS(tile, scan_rows, tile); }
static void columns(const ScanTile *tile) { WITH_TERMS(tile, scan_columns, tile); }

const ScanLoops THIS_ISA(scan_loops) = {rows, columns};
