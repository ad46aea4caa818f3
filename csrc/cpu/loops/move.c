#include "cpu/loops/move.h"

#include "cpu/loops/vector.h"

INLINE void copy_strided(int64_t word, int64_t width, char *to, int64_t to_stride, const char *from,
                         int64_t from_stride, int64_t count) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        copy_item(word, width, to + i * to_stride, from + i * from_stride);
}

// For long runs of items with small gaps, which are most likely followed by more.
INLINE void copy_padded(int64_t word, int64_t width, char *to, int64_t to_stride, const char *from,
                        int64_t from_stride, int64_t count) {
    const int together = word <= 8 ? 2 : 1;
    int64_t i = 0;
    for (; i + together <= count; i += together) {
        prefetch_stream(from + i * from_stride, STREAM_AHEAD, word < CACHE_LINE ? 1 : from_stride);
        UNROLLED
        for (int64_t k = i; k < i + together; k++)
            copy_item(word, width, to + k * to_stride, from + k * from_stride);
    }
    if (i < count)
        copy_item(word, width, to + i * to_stride, from + i * from_stride);
}

INLINE void pack_every(int64_t size, int64_t step, char *restrict to, const char *restrict from,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++)
        store_bits(size, to, i, load_bits(size, from, i * step));
}

// Read as numbers twice as wide, pairs need no shuffles. The last element has no partner.
INLINE void pack_pairs(int64_t size, char *restrict to, const char *restrict from, int64_t first,
                       int64_t count) {
#pragma omp simd
    for (int64_t k = 0; k < count; k++)
        store_bits(size, to + first * size, k,
                   size < 8 ? load_bits(2 * size, from + 2 * first * size, k)
                            : load_bits(size, from + 2 * first * size, 2 * k));
}

// A long run is most likely part of a longer one, which the hardware loses track of between runs.
INLINE void pack_every_second(int64_t size, char *restrict to, const char *restrict from,
                              int64_t count) {
    const int64_t step = CACHE_LINE / size * 2;
    const int64_t short_step = size < 4 ? 16 : 8;
    int64_t i = 0;
    for (; i + step < count; i += step) {
        prefetch_stream(from, 2 * i * size + STREAM_AHEAD / 2, 2 * step * size);
        pack_pairs(size, to, from, i, step);
    }
    for (const int64_t end = count > short_step ? count - 1 : 0; i < end; i += short_step)
        pack_pairs(size, to, from, least(i, count - 1 - short_step), short_step);
    for (i = least(i, greatest(count - 1, 0)); i < count; i++) {
        STAY_SCALAR;
        store_bits(size, to, i, load_bits(size, from, 2 * i));
    }
}

// Broadcasts, reversals and one field of a few are common, and vectorise with a constant step.
INLINE void pack(int64_t size, char *to, const char *from, int64_t from_stride, int64_t count) {
    if (from_stride == 0)
        pack_every(size, 0, to, from, count);
    else if (from_stride < 0)
        pack_every(size, -1, to, from, count);
    else if (from_stride == 2 * size)
        pack_every_second(size, to, from, count);
    else if (from_stride == 3 * size)
        pack_every(size, 3, to, from, count);
    else
        pack_every(size, 4, to, from, count);
}

static void copy(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                 int64_t width) {
    bool packing = to_stride == width && width <= 8 && is_power_of_two(width);
    if (to_stride == width && from_stride == width)
        memmove(to, from, (size_t)(count * width));
    else if (packing && from_stride >= -width && from_stride <= 4 * width &&
             !(from_stride & (width - 1)))
        WITH_SIZE(width, pack, to, from, from_stride, count);
    else if (width >= 8 && width < 512 && from_stride > width &&
             from_stride <= greatest(2 * width, CACHE_LINE / 2) &&
             count * from_stride >= STREAM_AHEAD)
        WITH_WORD(width, copy_padded, to, to_stride, from, from_stride, count);
    else
        WITH_WORD(width, copy_strided, to, to_stride, from, from_stride, count);
}

INLINE void copy_nest(int64_t word, int64_t width, char *to, const char *from,
                      const Axis *const *axes) {
    const Axis lines = *axes[2];
    const Axis items = *axes[3];
    for (int64_t a = 0; a < axes[0]->size; a++)
        for (int64_t b = 0; b < axes[1]->size; b++) {
            Offsets at = advance(advance((Offsets){{0}}, axes[0]->stride, a), axes[1]->stride, b);
            for (int64_t line = 0; line < lines.size; line++, at = advance(at, lines.stride, 1))
                for (int64_t i = 0; i < items.size; i++) {
                    STAY_SCALAR;
                    copy_item(word, width, to + at.of[OUT] + i * items.stride.of[OUT],
                              from + at.of[IN] + i * items.stride.of[IN]);
                }
        }
}

static void nest(char *to, const char *from, const Axis *const axes[NEST_RANK], int64_t width) {
    WITH_WORD(width, copy_nest, to, from, axes);
}

INLINE void stretch_all(int64_t size, bool wide, char *to, const char *from, Axis lines) {
    typedef uint8_t Copies __attribute__((vector_size(STRETCH_SPILL)));
    typedef uint16_t Copies16 __attribute__((vector_size(STRETCH_SPILL)));
    typedef uint32_t Copies32 __attribute__((vector_size(STRETCH_SPILL)));
    typedef uint64_t Copies64 __attribute__((vector_size(STRETCH_SPILL)));
    const int64_t pitch = lines.stride.of[OUT];
    for (int64_t line = 0; line < lines.size; line++, to += pitch, from += lines.stride.of[IN]) {
        const uint64_t bits = load_bits(size, from, 0);
        const Copies copies = size == 1   ? (Copies){0} + (uint8_t)bits
                              : size == 2 ? (Copies)((Copies16){0} + (uint16_t)bits)
                              : size == 4 ? (Copies)((Copies32){0} + (uint32_t)bits)
                                          : (Copies)((Copies64){0} + bits);
        memcpy(to, &copies, sizeof copies);
#pragma GCC unroll 1
        for (int64_t at = STRETCH_SPILL; wide && at < pitch; at += STRETCH_SPILL) {
            STAY_SCALAR;
            memcpy(to + at, &copies, sizeof copies);
        }
    }
}

static void stretch(char *to, const char *from, Axis lines, int64_t size) {
    if (lines.stride.of[OUT] > STRETCH_SPILL)
        WITH_SIZE(size, stretch_all, true, to, from, lines);
    else
        WITH_SIZE(size, stretch_all, false, to, from, lines);
}

INLINE void swap_strided(int64_t size, char *to, int64_t to_stride, const char *from,
                         int64_t from_stride, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = load_bits(size, from + i * from_stride, 0);
        store_bits(size, to + i * to_stride, 0,
                   size == 8   ? __builtin_bswap64(bits)
                   : size == 4 ? __builtin_bswap32((uint32_t)bits)
                   : size == 2 ? __builtin_bswap16((uint16_t)bits)
                               : bits);
    }
}

INLINE void swap_packed(int64_t size, char *to, const char *from, int64_t count) {
    swap_strided(size, to, size, from, size, count);
}

static void swap(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                 int64_t width) {
    if (to_stride == width && from_stride == width)
        WITH_SIZE(width, swap_packed, to, from, count);
    else
        WITH_SIZE(width, swap_strided, to, to_stride, from, from_stride, count);
}

// A vector is one or more parts of 16 bytes, and shuffles keep within the parts.
#ifdef __AVX512F__
typedef __m512i Vector;
#define INTRINSIC(name) _mm512_##name
#elif defined(__AVX2__)
typedef __m256i Vector;
#define INTRINSIC(name) _mm256_##name
#else
typedef uint8_t Vector __attribute__((vector_size(16)));
#endif
enum { PARTS = sizeof(Vector) / 16 };

// Alternates the items of the low (h = 0) or high (h = 1) halves of two vectors' parts.
#ifdef __AVX2__
#define UNPACK(bits, a, b, h)                                                                      \
    ((h) ? INTRINSIC(unpackhi_epi##bits)(a, b) : INTRINSIC(unpacklo_epi##bits)(a, b))
#define INTERLEAVE(size, a, b, h)                                                                  \
    ((size) == 8   ? UNPACK(64, a, b, h)                                                           \
     : (size) == 4 ? UNPACK(32, a, b, h)                                                           \
     : (size) == 2 ? UNPACK(16, a, b, h)                                                           \
                   : UNPACK(8, a, b, h))
#else
typedef uint16_t Halves __attribute__((vector_size(16)));
typedef uint32_t Words __attribute__((vector_size(16)));
typedef uint64_t Doubles __attribute__((vector_size(16)));
#define INTERLEAVE(size, a, b, h)                                                                  \
    ((size) == 8   ? (Vector)SHUFFLE(Doubles, (Doubles)(a), (Doubles)(b), (h), (h) + 2)            \
     : (size) == 4 ? (Vector)SHUFFLE(Words, (Words)(a), (Words)(b), PAIRS_2(2 * (h), 4))           \
     : (size) == 2 ? (Vector)SHUFFLE(Halves, (Halves)(a), (Halves)(b), PAIRS_4(4 * (h), 8))        \
                   : SHUFFLE(Vector, a, b, PAIRS_4(8 * (h), 16), PAIRS_4(8 * (h) + 4, 16)))
#define PAIRS_2(first, lanes) (first), (first) + (lanes), (first) + 1, (first) + 1 + (lanes)
#define PAIRS_4(first, lanes) PAIRS_2(first, lanes), PAIRS_2((first) + 2, lanes)
#endif

// Loads the first part, or all of them from places `apart` bytes apart.
INLINE Vector load_parts(int parts, const char *from, int64_t apart) {
#ifdef __AVX512F__
    Vector vector = _mm512_castsi128_si512(_mm_loadu_si128((const __m128i *)from));
    if (parts == 1)
        return vector;
    vector = _mm512_inserti32x4(vector, _mm_loadu_si128((const __m128i *)(from + apart)), 1);
    vector = _mm512_inserti32x4(vector, _mm_loadu_si128((const __m128i *)(from + 2 * apart)), 2);
    return _mm512_inserti32x4(vector, _mm_loadu_si128((const __m128i *)(from + 3 * apart)), 3);
#elif defined(__AVX2__)
    Vector vector = _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)from));
    if (parts == 1)
        return vector;
    return _mm256_inserti128_si256(vector, _mm_loadu_si128((const __m128i *)(from + apart)), 1);
#else
    Vector vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
#endif
}

// Each part holds a square of 16 bytes a side, which log2(side) perfect shuffles transpose.
// Only the first `count` lines of the input, and `lines` of the output, exist.
INLINE void transpose_square(int64_t size, int parts, char *to, int64_t to_pitch, const char *from,
                             int64_t from_pitch, int64_t lines, int64_t count) {
    const int side = 16 / (int)size;
    Vector rows[16];
    Vector next[16];
#pragma GCC unroll 16
    for (int r = 0; r < side; r++)
        rows[r] = load_parts(parts, from + (r < count ? r * from_pitch : 0), side * from_pitch);
#pragma GCC unroll 4
    for (int round = 1; round < side; round *= 2) {
#pragma GCC unroll 8
        for (int r = 0; r < side; r += 2) {
            next[r] = INTERLEAVE(size, rows[r / 2], rows[(r + side) / 2], 0);
            next[r + 1] = INTERLEAVE(size, rows[r / 2], rows[(r + side) / 2], 1);
        }
#pragma GCC unroll 16
        for (int r = 0; r < side; r++)
            rows[r] = next[r];
    }
#pragma GCC unroll 16
    for (int r = 0; r < side; r++) {
        Vector row = rows[r];
        if (r < lines)
            memcpy(to + r * to_pitch, &row, 16 * (size_t)parts);
    }
}

// Follows a few lines of the input, and writes a cache line of each line of the output. A last
// partial square overlaps the one before.
INLINE void transpose_squares(int64_t size, int parts, char *to, int64_t to_pitch, const char *from,
                              int64_t from_pitch, int64_t lines, int64_t count) {
    const int64_t side = 16 / size;
    const int64_t span = side * parts;
    const int64_t band = CACHE_LINE / size;
    for (int64_t first = 0; first < count; first += band)
        for (int64_t next_line = 0; next_line < lines; next_line += side) {
            int64_t line = least(next_line, lines - side);
#pragma GCC unroll 1
            for (int64_t next = first; next < least(first + band, count); next += span) {
                int64_t i = least(next, count - span);
                transpose_square(size, parts, to + line * to_pitch + i * size, to_pitch,
                                 from + i * from_pitch + line * size, from_pitch, side, side);
            }
        }
}

// Structures of under 16 bytes are read with their neighbours, which are then left out. Returns
// how many it has done: the last ones have too few neighbours.
INLINE int64_t split_narrow(int64_t size, int parts, char *to, int64_t to_pitch, const char *from,
                            int64_t from_pitch, int64_t lines, int64_t count) {
    const int64_t span = 16 * (int64_t)parts / size;
    int64_t end = count - ceil_div(16, from_pitch);
    if (end < span)
        return 0;
    for (int64_t next = 0; next < end; next += span) {
        int64_t i = least(next, end - span);
        transpose_square(size, parts, to + i * size, to_pitch, from + i * from_pitch, from_pitch,
                         lines, 16 / size);
    }
    return end;
}

// The other way: each structure is written with a tail, which the next ones overwrite.
INLINE int64_t join_narrow(int64_t size, char *to, const char *from, int64_t from_pitch,
                           int64_t lines, int64_t count) {
    const int64_t side = 16 / size;
    int64_t line = 0;
    for (int64_t end = lines - side / count; line + side <= end; line += side)
        transpose_square(size, 1, to + line * count * size, count * size, from + line * size,
                         from_pitch, side, count);
    return line;
}

// Returns how many of the longer side it has done.
INLINE int64_t transpose_narrow(int64_t size, char *to, int64_t to_pitch, const char *from,
                                int64_t from_pitch, int64_t lines, int64_t count) {
    if (size > 4)
        return 0;
    if (lines <= count && from_pitch > 0 && from_pitch <= KIB)
        return PARTS > 1 && count * size < (int64_t)sizeof(Vector) + 16
                   ? split_narrow(size, 1, to, to_pitch, from, from_pitch, lines, count)
                   : split_narrow(size, PARTS, to, to_pitch, from, from_pitch, lines, count);
    if (lines > count && to_pitch == count * size)
        return join_narrow(size, to, from, from_pitch, lines, count);
    return 0;
}

INLINE void split_fields(int64_t size, int fields, char *restrict to, int64_t to_pitch,
                         const char *restrict from, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
#pragma GCC unroll 4
        for (int field = 0; field < fields; field++)
            store_bits(size, to + field * to_pitch, i, load_bits(size, from, i * fields + field));
    }
}

INLINE void join_fields(int64_t size, int fields, char *restrict to, const char *restrict from,
                        int64_t from_pitch, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
#pragma GCC unroll 4
        for (int field = 0; field < fields; field++)
            store_bits(size, to, i * fields + field, load_bits(size, from + field * from_pitch, i));
    }
}

// Between an array of small structures and a structure of arrays.
INLINE void transpose_fields(int64_t size, char *to, int64_t to_pitch, const char *from,
                             int64_t from_pitch, int64_t lines, int64_t count) {
    if (lines <= count)
        lines == 2   ? split_fields(size, 2, to, to_pitch, from, count)
        : lines == 3 ? split_fields(size, 3, to, to_pitch, from, count)
                     : split_fields(size, 4, to, to_pitch, from, count);
    else
        count == 2   ? join_fields(size, 2, to, from, from_pitch, lines)
        : count == 3 ? join_fields(size, 3, to, from, from_pitch, lines)
                     : join_fields(size, 4, to, from, from_pitch, lines);
}

static void transpose(char *to, int64_t to_pitch, const char *from, int64_t from_pitch,
                      int64_t lines, int64_t count, int64_t width) {
    bool numbers = width <= 8 && is_power_of_two(width);
    int64_t fields = least(lines, count);
    bool structures = (lines <= count ? from_pitch : to_pitch) == fields * width;
    if (numbers && fields >= 2 && fields <= 4 && structures) {
        WITH_SIZE(width, transpose_fields, to, to_pitch, from, from_pitch, lines, count);
    } else if (numbers && fields * width >= 16) {
        if (PARTS > 1 && count * width >= (int64_t)sizeof(Vector))
            WITH_SIZE(width, transpose_squares, PARTS, to, to_pitch, from, from_pitch, lines,
                      count);
        else
            WITH_SIZE(width, transpose_squares, 1, to, to_pitch, from, from_pitch, lines, count);
    } else {
        int64_t done = numbers && fields > 1 ? WITH_SIZE(width, transpose_narrow, to, to_pitch,
                                                         from, from_pitch, lines, count)
                                             : 0;
        for (int64_t line = 0; lines <= count && line < lines; line++)
            copy(to + line * to_pitch + done * width, width,
                 from + line * width + done * from_pitch, from_pitch, count - done, width);
        for (int64_t i = 0; lines > count && i < count; i++)
            copy(to + i * width + done * to_pitch, to_pitch, from + i * from_pitch + done * width,
                 width, lines - done, width);
    }
}

const MoveLoops THIS_ISA(move_loops) = {copy, swap, transpose, nest, stretch};
