// Gathers the same fields of many small structures, with shuffles of bytes.
#pragma once

#include "cpu/loops/chunk.h"
#include "cpu/loops/gather.h"

#ifdef __AVX2__
enum { PART_BYTES = 16 };

typedef struct {
    char *out;
    const char *in;
    int64_t lines, in_pitch, out_pitch;
    uint8_t sources[PART_BYTES]; // in a line of the input, for each byte of one of the output
} Fields;

INLINE __m128i load_part(const void *in) { return _mm_loadu_si128((const __m128i *)in); }

// For the 16 bytes of output from `first` on: where their input starts, and their order in it.
INLINE int64_t order_part(const Fields *f, uint8_t *order, int64_t first) {
    int64_t line = 0;
    int64_t byte = first % f->out_pitch;
    for (int k = 0; k < PART_BYTES; k++) {
        order[k] = (uint8_t)(line + f->sources[byte]);
        line += byte + 1 == f->out_pitch ? f->in_pitch : 0;
        byte = byte + 1 == f->out_pitch ? 0 : byte + 1;
    }
    return first / f->out_pitch * f->in_pitch;
}

// Each shuffle does as many whole lines as it can, and the next overwrites what is left over.
INLINE int64_t shuffle_whole_lines(Fields f) {
    const int64_t together = PART_BYTES / greatest(f.in_pitch, f.out_pitch);
    uint8_t order[PART_BYTES];
    order_part(&f, order, 0);
    const __m128i shuffle = load_part(order);
    int64_t line = 0;
    for (; line < f.lines - PART_BYTES; line += together)
        _mm_storeu_si128((__m128i *)(f.out + line * f.out_pitch),
                         _mm_shuffle_epi8(load_part(f.in + line * f.in_pitch), shuffle));
    return line;
}

// Where lines grow, the stores set the pace. So these fill whole vectors, whose orders come round
// again after 32 lines.
INLINE int64_t shuffle_whole_vectors(Fields f) {
    enum { ROUND = 2 * PART_BYTES };
    uint8_t orders[ROUND][PART_BYTES];
    int64_t starts[ROUND];
    for (int64_t k = 0; k < 2 * f.out_pitch; k++)
        starts[k] = order_part(&f, orders[k], k * PART_BYTES);
    int64_t line = 0;
    for (; line < f.lines - ROUND - PART_BYTES; line += ROUND, f.in += ROUND * f.in_pitch)
        for (int64_t k = 0; k < 2 * f.out_pitch; k += 2, f.out += ROUND) {
            __m256i parts =
                _mm256_set_m128i(load_part(f.in + starts[k + 1]), load_part(f.in + starts[k]));
            _mm256_storeu_si256(
                (__m256i *)f.out,
                _mm256_shuffle_epi8(parts, _mm256_loadu_si256((const __m256i *)orders[k])));
        }
    return line;
}
#endif

// Returns how many lines it has done: the last few lack the 16 bytes that a shuffle takes.
static int64_t shuffle_lines(const GatherTile *tile) {
#ifdef __AVX2__
    Fields f = {tile->out, tile->in, tile->lines.size, tile->lines.stride.of[IN],
                tile->lines.stride.of[OUT]};
    for (int64_t i = 0; i < tile->items.size; i++) {
        uint64_t index =
            load_once(tile->index_size, tile->indices + i * tile->items.stride.of[AUX], 0);
        int64_t offset = (int64_t)index * tile->scale;
        if (index > tile->last || offset < 0 || offset + tile->width > f.in_pitch)
            return 0;
        for (int64_t k = 0; k < tile->width; k++)
            f.sources[i * tile->width + k] = (uint8_t)(offset + k);
    }
    int64_t most_lines = ceil_div(PART_BYTES, f.out_pitch) + (PART_BYTES % f.out_pitch != 0);
    return most_lines * f.in_pitch <= PART_BYTES && f.lines >= 2 * KIB ? shuffle_whole_vectors(f)
                                                                       : shuffle_whole_lines(f);
#else
    return 0;
#endif
}
