#include "cpu/loops/map.h"

#include "cpu/loops/combine.h"

// An input that stays put is a chunk of copies, with a mask of 0.
typedef struct {
    const char *data;
    int64_t mask;
} Source;

INLINE Source open_source(int size, const char *data, int64_t stride, Chunk *copies) {
    if (stride)
        return (Source){data, -1};
    *copies = chunk_of(size, load_bits(size, data, 0));
    return (Source){(const char *)copies, 0};
}

INLINE Chunk map_chunk(Operator op, DType dtype, Source a, Source b, int64_t at, int64_t bytes) {
    Chunk x = load_chunk(dtype_size(dtype), a.data + (at & a.mask), bytes);
    Chunk y = load_chunk(dtype_size(dtype), b.data + (at & b.mask), bytes);
    return combine_chunks(op, dtype, x, y);
}

// The first and last chunks may overlap the aligned ones between them. They are read before
// anything is written, in case the output is an input.
INLINE void map_line(Operator op, DType dtype, char *out, Source a, Source b, int64_t bytes,
                     bool stream) {
    Chunk first = map_chunk(op, dtype, a, b, 0, VECTOR_BYTES);
    Chunk last = map_chunk(op, dtype, a, b, bytes - VECTOR_BYTES, VECTOR_BYTES);
    int64_t skew = (int64_t)((uintptr_t)out % VECTOR_BYTES);
    bool aligns = bytes > INT64_C(4) * VECTOR_BYTES && skew % dtype_size(dtype) == 0;
    int64_t at = !aligns ? VECTOR_BYTES : stream ? -skew & (VECTOR_BYTES - 1) : VECTOR_BYTES - skew;
    stream &= aligns;
    for (int64_t end = bytes - VECTOR_BYTES + stream; at < end; at += VECTOR_BYTES) {
        Chunk chunk = map_chunk(op, dtype, a, b, at, VECTOR_BYTES);
        if (__builtin_expect(stream, false)) { // then memory sets the pace, not the branch
            prefetch(a.data, (at + STREAM_AHEAD) & a.mask);
            prefetch(b.data, (at + STREAM_AHEAD) & b.mask);
            stream_chunk(out + at, chunk);
        } else
            store_chunk(dtype_size(dtype), out + at, VECTOR_BYTES, chunk);
    }
    if (!stream || skew)
        store_chunk(dtype_size(dtype), out, VECTOR_BYTES, first);
    if (!stream || at < bytes)
        store_chunk(dtype_size(dtype), out + bytes - VECTOR_BYTES, VECTOR_BYTES, last);
}

INLINE void map_lines(Operator op, DType dtype, const MapLines *given) {
    const MapLines m = *given;
    const int64_t *pitch = m.lines.stride.of;
    int size = dtype_size(dtype);
    int64_t bytes = m.items.size * size;
    for (int64_t line = 0; line < m.lines.size; line++) {
        Chunk copies[2];
        Source a =
            open_source(size, m.data[IN] + line * pitch[IN], m.items.stride.of[IN], &copies[0]);
        Source b =
            open_source(size, m.data[AUX] + line * pitch[AUX], m.items.stride.of[AUX], &copies[1]);
        char *out = m.data[OUT] + line * pitch[OUT];
        // The hardware does not keep ahead of many short lines.
        if (m.uncached && bytes <= INT64_C(2) * CACHE_LINE) {
            prefetch(a.data, STREAM_AHEAD / 2 & a.mask);
            prefetch(b.data, STREAM_AHEAD / 2 & b.mask);
            prefetch(out, STREAM_AHEAD / 2);
        }
        if (bytes <= VECTOR_BYTES)
            store_chunk(dtype_size(dtype), out, bytes, map_chunk(op, dtype, a, b, 0, bytes));
        else
            map_line(op, dtype, out, a, b, bytes, m.stream);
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

static void map(Operator op, DType dtype, const MapLines *lines) {
    switch (sign_free(op, dtype)) {
#define CASE(DTYPE)                                                                                \
    case DTYPE:                                                                                    \
        map_dtype(DTYPE, op, lines);                                                               \
        break;
        FOR_EACH_REAL(CASE)
#undef CASE
    default:
        break;
    }
}

const MapLoops THIS_ISA(map_loops) = {map};
