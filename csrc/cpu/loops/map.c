#include "cpu/loops/map.h"

#include "cpu/loops/vector.h"

typedef char Chunk __attribute__((vector_size(MAP_VECTOR)));

INLINE Chunk combine_chunks(Operator op, DType dtype, Chunk a, Chunk b) {
    int size = dtype_size(dtype);
    Chunk result;
#pragma omp simd
    for (int i = 0; i < MAP_VECTOR / size; i++)
        store_bits(size, &result, i,
                   combine(op, dtype, load_bits(size, &a, i), load_bits(size, &b, i)));
    return result;
}

#ifdef __F16C__
INLINE Chunk combine_halves(Operator op, Chunk a, Chunk b) {
    __m128i halves[2];
    for (int k = 0; k < 2; k++) {
        Chunk x = (Chunk)_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)&a + k));
        Chunk y = (Chunk)_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)&b + k));
        halves[k] =
            _mm256_cvtps_ph((__m256)combine_chunks(op, FLOAT32, x, y), _MM_FROUND_TO_NEAREST_INT);
    }
    return (Chunk)_mm256_set_m128i(halves[1], halves[0]);
}
#endif

// An input that stays put is a chunk of copies, with a mask of 0.
typedef struct {
    const char *data;
    int64_t mask;
} Source;

INLINE Source open_source(int size, const char *data, int64_t stride, Chunk *copies) {
    if (stride)
        return (Source){data, -1};
    uint64_t bits = load_bits(size, data, 0);
#pragma omp simd
    for (int i = 0; i < MAP_VECTOR / size; i++)
        store_bits(size, copies, i, bits);
    return (Source){(const char *)copies, 0};
}

INLINE Chunk map_chunk(Operator op, DType dtype, Source a, Source b, int64_t at) {
    Chunk x;
    Chunk y;
    memcpy(&x, a.data + (at & a.mask), MAP_VECTOR);
    memcpy(&y, b.data + (at & b.mask), MAP_VECTOR);
#ifdef __F16C__
    if (dtype == FLOAT16)
        return combine_halves(op, x, y);
#endif
    return combine_chunks(op, dtype, x, y);
}

INLINE void store_chunk(char *out, Chunk chunk, bool stream) {
#ifdef __AVX2__
    if (stream) {
        _mm256_stream_si256((__m256i *)out, (__m256i)chunk);
        return;
    }
#endif
    memcpy(out, &chunk, MAP_VECTOR);
}

// The first and last chunks may overlap the aligned ones between them. They are read before
// anything is written, in case the output is an input.
INLINE void map_line(Operator op, DType dtype, char *out, Source a, Source b, int64_t bytes,
                     bool stream) {
    Chunk first = map_chunk(op, dtype, a, b, 0);
    Chunk last = map_chunk(op, dtype, a, b, bytes - MAP_VECTOR);
    int64_t skew = (int64_t)((uintptr_t)out % MAP_VECTOR);
    bool aligns = skew % dtype_size(dtype) == 0;
    int64_t at = !aligns ? MAP_VECTOR : stream ? -skew & (MAP_VECTOR - 1) : MAP_VECTOR - skew;
    stream &= aligns;
    for (int64_t end = bytes - MAP_VECTOR + stream; at < end; at += MAP_VECTOR)
        store_chunk(out + at, map_chunk(op, dtype, a, b, at), stream);
    if (!stream || skew)
        store_chunk(out, first, false);
    if (!stream || at < bytes)
        store_chunk(out + bytes - MAP_VECTOR, last, false);
}

INLINE void map_lines(Operator op, DType dtype, const MapLines *given) {
    const MapLines m = *given;
    const int64_t *pitch = m.lines.stride.of;
    int size = dtype_size(dtype);
    for (int64_t line = 0; line < m.lines.size; line++) {
        Chunk copies[2];
        Source a =
            open_source(size, m.data[IN] + line * pitch[IN], m.items.stride.of[IN], &copies[0]);
        Source b =
            open_source(size, m.data[AUX] + line * pitch[AUX], m.items.stride.of[AUX], &copies[1]);
        map_line(op, dtype, m.data[OUT] + line * pitch[OUT], a, b, m.items.size * size, m.stream);
    }
}

// Sums and products have the same bits whether integers are signed or not.
INLINE void map_dtype(DType dtype, Operator op, const MapLines *lines) {
    if (op == OP_MIN)
        map_lines(OP_MIN, dtype, lines);
    else if (op == OP_MAX)
        map_lines(OP_MAX, dtype, lines);
    else if (!is_signed(dtype))
        op == OP_SUM ? map_lines(OP_SUM, dtype, lines) : map_lines(OP_PROD, dtype, lines);
}

static void map_singly(Operator op, DType dtype, const MapLines *m) {
    int size = dtype_size(dtype);
    for (int64_t line = 0; line < m->lines.size; line++)
        for (int64_t i = 0; i < m->items.size; i++) {
            Offsets at =
                advance(advance((Offsets){{0}}, m->lines.stride, line), m->items.stride, i);
            store_bits(size, m->data[OUT] + at.of[OUT], 0,
                       combine(op, dtype, load_bits(size, m->data[IN] + at.of[IN], 0),
                               load_bits(size, m->data[AUX] + at.of[AUX], 0)));
        }
}

static void map(Operator op, DType dtype, const MapLines *lines) {
    if (lines->items.size * dtype_size(dtype) < MAP_VECTOR) {
        map_singly(op, dtype, lines);
        return;
    }
    switch (is_signed(dtype) && !is_extreme(op) ? dtype + (UINT8 - INT8) : dtype) {
#define CASE(DTYPE)                                                                                \
    case DTYPE:                                                                                    \
        map_dtype(DTYPE, op, lines);                                                               \
        break;
        FOR_EACH_REAL(CASE)
#undef CASE
    default:
        break;
    }
    if (lines->stream)
        finish_streaming();
}

const MapLoops THIS_ISA(map_loops) = {map};
