#include "cpu/loops/map.h"

#include "cpu/loops/combine.h"
#include "cpu/loops/move.h"

// Every operator is commutative, so an input that stays put can be the second.
typedef struct {
    const char *a, *b;
    bool b_stays;
    Chunk copies; // of b, if it stays
} Sources;

INLINE Chunk map_chunk(Operator op, DType dtype, Sources s, int64_t at, int64_t bytes) {
    Chunk x = load_chunk(dtype_size(dtype), s.a + at, bytes);
    Chunk y = s.b_stays ? s.copies : load_chunk(dtype_size(dtype), s.b + at, bytes);
    return combine_chunks(op, dtype, x, y);
}

INLINE void prefetch_sources(Sources s, int64_t at) {
    prefetch(s.a, at);
    if (!s.b_stays)
        prefetch(s.b, at);
}

// The first and last chunks may overlap the aligned ones between them. They are read before
// anything is written, in case the output is an input.
INLINE void map_line(Operator op, DType dtype, char *out, Sources s, int64_t bytes, bool stream) {
    Chunk first = map_chunk(op, dtype, s, 0, VECTOR_BYTES);
    Chunk last = map_chunk(op, dtype, s, bytes - VECTOR_BYTES, VECTOR_BYTES);
    int64_t skew = (int64_t)((uintptr_t)out % VECTOR_BYTES);
    bool aligns = bytes > INT64_C(4) * VECTOR_BYTES && skew % dtype_size(dtype) == 0;
    int64_t at = !aligns ? VECTOR_BYTES : stream ? -skew & (VECTOR_BYTES - 1) : VECTOR_BYTES - skew;
    stream &= aligns;
    for (; stream && at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES) {
        prefetch_sources(s, at + STREAM_AHEAD);
        stream_chunk(out + at, map_chunk(op, dtype, s, at, VECTOR_BYTES));
    }
    for (; at + VECTOR_BYTES < bytes; at += VECTOR_BYTES)
        store_chunk(dtype_size(dtype), out + at, VECTOR_BYTES,
                    map_chunk(op, dtype, s, at, VECTOR_BYTES));
    if (!stream || skew)
        store_chunk(dtype_size(dtype), out, VECTOR_BYTES, first);
    if (!stream || at < bytes)
        store_chunk(dtype_size(dtype), out + bytes - VECTOR_BYTES, VECTOR_BYTES, last);
}

INLINE void map_lines(Operator op, DType dtype, MapLines m, bool b_stays) {
    const int64_t *pitch = m.lines.stride.of;
    int size = dtype_size(dtype);
    int64_t bytes = m.items.size * size;
    for (int64_t line = 0; line < m.lines.size; line++) {
        Sources s = {m.data[IN] + line * pitch[IN], m.data[AUX] + line * pitch[AUX], b_stays};
        s.copies = chunk_of(size, b_stays ? load_bits(size, s.b, 0) : 0);
        char *out = m.data[OUT] + line * pitch[OUT];
        // The hardware does not keep ahead of many short lines.
        if (m.uncached && bytes <= INT64_C(2) * CACHE_LINE) {
            prefetch_sources(s, STREAM_AHEAD / 2);
            prefetch(out, STREAM_AHEAD / 2);
        }
        if (bytes <= VECTOR_BYTES)
            store_chunk(dtype_size(dtype), out, bytes, map_chunk(op, dtype, s, 0, bytes));
        else
            map_line(op, dtype, out, s, bytes, m.stream);
    }
}

INLINE void map_either(Operator op, DType dtype, const MapLines *lines) {
    if (lines->items.stride.of[AUX])
        map_lines(op, dtype, *lines, false);
    else
        map_lines(op, dtype, *lines, true);
}

// Sums and products have the same bits whether integers are signed or not.
INLINE void map_dtype(DType dtype, Operator op, const MapLines *lines) {
    if (op == OP_MIN)
        map_either(OP_MIN, dtype, lines);
    else if (op == OP_MAX)
        map_either(OP_MAX, dtype, lines);
    else if (!is_signed(dtype))
        op == OP_SUM ? map_either(OP_SUM, dtype, lines) : map_either(OP_PROD, dtype, lines);
}

static void map_moving_first(Operator op, DType dtype, const MapLines *lines) {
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

// Each line's one result is worked out once, and then spread.
static void map_constants(Operator op, DType dtype, const MapLines *lines) {
    const int64_t size = dtype_size(dtype);
    MapLines firsts = *lines;
    firsts.items = (Axis){1, {{size, size, size}}};
    map_moving_first(op, dtype, &firsts);
    for (int64_t line = 0; line < lines->lines.size; line++) {
        char *out = lines->data[OUT] + line * lines->lines.stride.of[OUT];
        THIS_ISA(move_loops).copy(out + size, size, out, 0, lines->items.size - 1, size);
    }
}

static void map(Operator op, DType dtype, const MapLines *lines) {
    const int64_t *stride = lines->items.stride.of;
    if (stride[IN]) {
        map_moving_first(op, dtype, lines);
    } else if (stride[AUX]) {
        const int64_t *pitch = lines->lines.stride.of;
        MapLines swapped = {{lines->data[OUT], lines->data[AUX], lines->data[IN]},
                            {lines->lines.size, {{pitch[OUT], pitch[AUX], pitch[IN]}}},
                            {lines->items.size, {{stride[OUT], stride[AUX], 0}}},
                            .stream = lines->stream,
                            .uncached = lines->uncached};
        map_moving_first(op, dtype, &swapped);
    } else {
        map_constants(op, dtype, lines);
    }
}

const MapLoops THIS_ISA(map_loops) = {map};
