#include "cpu/loops/move.h"

#include "cpu/loops/vector.h"

INLINE void copy_strided(int64_t word, int64_t width, char *to, int64_t to_stride, const char *from,
                         int64_t from_stride, int64_t count) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        copy_item(word, width, to + i * to_stride, from + i * from_stride);
}

INLINE void pack_every(int64_t size, int64_t step, char *restrict to, const char *restrict from,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++)
        store_bits(size, to, i, load_bits(size, from, i * step));
}

// Broadcasts, reversals and every second element are common, and vectorise with a constant step.
INLINE void pack(int64_t size, char *to, const char *from, int64_t from_stride, int64_t count) {
    if (from_stride == 0)
        pack_every(size, 0, to, from, count);
    else if (from_stride < 0)
        pack_every(size, -1, to, from, count);
    else
        pack_every(size, 2, to, from, count);
}

static void copy(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                 int64_t width) {
    bool packing = to_stride == width && width <= 8 && is_power_of_two(width);
    if (to_stride == width && from_stride == width)
        memmove(to, from, (size_t)(count * width));
    else if (packing && (from_stride == 0 || from_stride == -width || from_stride == 2 * width))
        WITH_SIZE(width, pack, to, from, from_stride, count);
    else
        WITH_WORD(width, copy_strided, to, to_stride, from, from_stride, count);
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

typedef uint8_t Bytes __attribute__((vector_size(16)));
typedef uint16_t Halves __attribute__((vector_size(16)));
typedef uint32_t Words __attribute__((vector_size(16)));
typedef uint64_t Doubles __attribute__((vector_size(16)));

// Alternates the items of the low (half = 0) or high (half = 1) halves of two vectors.
#define INTERLEAVE(size, a, b, h)                                                                  \
    ((size) == 8   ? (Bytes)SHUFFLE(Doubles, (Doubles)(a), (Doubles)(b), (h), (h) + 2)             \
     : (size) == 4 ? (Bytes)SHUFFLE(Words, (Words)(a), (Words)(b), PAIRS_2(2 * (h), 4))            \
     : (size) == 2 ? (Bytes)SHUFFLE(Halves, (Halves)(a), (Halves)(b), PAIRS_4(4 * (h), 8))         \
                   : SHUFFLE(Bytes, a, b, PAIRS_4(8 * (h), 16), PAIRS_4(8 * (h) + 4, 16)))
#define PAIRS_2(first, lanes) (first), (first) + (lanes), (first) + 1, (first) + 1 + (lanes)
#define PAIRS_4(first, lanes) PAIRS_2(first, lanes), PAIRS_2((first) + 2, lanes)

// A square of 16 bytes a side: log2(side) perfect shuffles transpose it.
INLINE void transpose_square(int64_t size, char *to, int64_t to_pitch, const char *from,
                             int64_t from_pitch) {
    const int side = 16 / (int)size;
    Bytes rows[16];
    Bytes next[16];
#pragma GCC unroll 16
    for (int r = 0; r < side; r++)
        memcpy(&rows[r], from + r * from_pitch, 16);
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
    for (int r = 0; r < side; r++)
        memcpy(to + r * to_pitch, &rows[r], 16);
}

// A last partial square overlaps the one before.
INLINE void transpose_squares(int64_t size, char *to, int64_t to_pitch, const char *from,
                              int64_t from_pitch, int64_t lines, int64_t count) {
    const int64_t side = 16 / size;
    for (int64_t band = 0; band < lines; band += side) {
        int64_t line = least(band, lines - side);
        for (int64_t next = 0; next < count; next += side) {
            int64_t i = least(next, count - side);
            transpose_square(size, to + line * to_pitch + i * size, to_pitch,
                             from + i * from_pitch + line * size, from_pitch);
        }
    }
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
    if (numbers && fields >= 2 && fields <= 4 && structures)
        WITH_SIZE(width, transpose_fields, to, to_pitch, from, from_pitch, lines, count);
    else if (numbers && fields * width >= 16)
        WITH_SIZE(width, transpose_squares, to, to_pitch, from, from_pitch, lines, count);
    else if (lines <= count)
        for (int64_t line = 0; line < lines; line++)
            copy(to + line * to_pitch, width, from + line * width, from_pitch, count, width);
    else
        for (int64_t i = 0; i < count; i++)
            copy(to + i * width, to_pitch, from + i * from_pitch, width, lines, width);
}

const MoveLoops THIS_ISA(move_loops) = {copy, swap, transpose};
