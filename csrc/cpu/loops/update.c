#include "cpu/loops/update.h"

#include "core/finish.h"
#include "cpu/loops/vector.h"

enum { ELEMENTS_AHEAD = 32, ROWS_AHEAD = 8 };

INLINE uint64_t in_order(Format format, uint64_t bits) {
    return format.swapped ? __builtin_bswap64(bits) >> (64 - 8 * format.size) : bits;
}

INLINE void prefetch_update(Updates u, int64_t i, int64_t bytes) {
    int64_t next = i + (bytes <= 8 ? ELEMENTS_AHEAD : ROWS_AHEAD);
    if (!u.prefetch || next >= u.count)
        return;
    if (bytes <= 8) {
        prefetch(u.out, u.to[next]);
    } else {
        prefetch_row(u.out, u.to[next], bytes);
        prefetch_row(u.in, u.from[next], bytes);
    }
}

INLINE void set_all(int64_t word, int64_t width, Updates u) {
    for (int64_t i = 0; i < u.count; i++) {
        prefetch_update(u, i, width);
        copy_item(word, width, u.out + u.to[i], u.in + u.from[i]);
    }
}

INLINE void combine_rows(Operator op, Format format, Updates u, int64_t columns) {
    for (int64_t i = 0; i < u.count; i++) {
        prefetch_update(u, i, columns * format.size);
        char *out = u.out + u.to[i];
        const char *in = u.in + u.from[i];
        INDEPENDENT
        for (int64_t c = 0; c < columns; c++) {
            uint64_t old = in_order(format, load_bits(format.size, out, c));
            uint64_t bits = combine(op, format.dtype, old, load_bits(format.size, in, c));
            store_bits(format.size, out, c, in_order(format, bits));
        }
    }
}

INLINE void combine_all(Operator op, DType dtype, Updates u) {
    if (u.columns == 1)
        combine_rows(op, native(dtype), u, 1);
    else
        combine_rows(op, native(dtype), u, u.columns);
}

#define FOR_EACH_SIZE(X, op) X(op, UINT8) X(op, UINT16) X(op, UINT32) X(op, UINT64)
#define FOR_EACH_SIGNED(X, op) X(op, INT8) X(op, INT16) X(op, INT32) X(op, INT64)
#define FOR_EACH_WIDE_FLOAT(X, op) X(op, FLOAT32) X(op, FLOAT64)
#define FOR_EACH_WRAPPING(X, op) FOR_EACH_SIZE(X, op) FOR_EACH_WIDE_FLOAT(X, op)
#define FOR_EACH_ORDERED(X, op) FOR_EACH_WRAPPING(X, op) FOR_EACH_SIGNED(X, op)
#define FOR_EACH_LOOP(X)                                                                           \
    FOR_EACH_WRAPPING(X, OP_SUM)                                                                   \
    FOR_EACH_WRAPPING(X, OP_PROD)                                                                  \
    FOR_EACH_ORDERED(X, OP_MIN)                                                                    \
    FOR_EACH_ORDERED(X, OP_MAX)                                                                    \
    FOR_EACH_SIZE(X, OP_AND) FOR_EACH_SIZE(X, OP_OR) FOR_EACH_SIZE(X, OP_XOR)

static void apply(Operator op, Format format, const Updates *updates) {
    Updates u = *updates;
    if (op == OP_SET && !format.swapped) {
        WITH_WORD(u.columns * format.size, set_all, u);
        return;
    }
    // Only comparisons tell signed from unsigned integers.
    DType dtype = is_signed(format.dtype) && !is_extreme(op) ? format.dtype + 1 : format.dtype;
    switch (format.swapped ? -1 : (int)(op * OPAQUE + dtype)) {
#define CASE(OP, DTYPE)                                                                            \
    case (OP)*OPAQUE + (DTYPE):                                                                    \
        combine_all(OP, DTYPE, u);                                                                 \
        return;
        FOR_EACH_LOOP(CASE)
#undef CASE
    default:
        combine_rows(op, format, u, u.columns);
    }
}

INLINE void merge_all(Operator op, char *out, int64_t stride, Format format, const char *results,
                      DType wide, int64_t count) {
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        uint64_t old = in_order(format, load_bits(format.size, out + i * stride, 0));
        uint64_t bits =
            updated(op, format.dtype, old, wide, load_bits(dtype_size(wide), results, i));
        store_bits(format.size, out + i * stride, 0, in_order(format, bits));
    }
}

static void merge(Operator op, char *out, int64_t stride, Format format, const char *results,
                  DType wide, int64_t count) {
    bool plain_sum = op == OP_SUM && stride == format.size && !format.swapped;
    if (plain_sum && format.dtype == FLOAT32)
        merge_all(OP_SUM, out, 4, native(FLOAT32), results, FLOAT64, count);
    else if (plain_sum && format.dtype == FLOAT64)
        merge_all(OP_SUM, out, 8, native(FLOAT64), results, FLOAT64, count);
    else if (plain_sum && format.dtype == INT64)
        merge_all(OP_SUM, out, 8, native(INT64), results, INT64, count);
    else
        merge_all(op, out, stride, format, results, wide, count);
}

const UpdateLoops THIS_ISA(update_loops) = {apply, merge};
