#include "cpu/loops/update.h"

#include "core/finish.h"
#include "cpu/loops/positions.h"
#include "cpu/loops/vector.h"

INLINE uint64_t in_order(Format format, uint64_t bits) {
    return format.swapped ? __builtin_bswap64(bits) >> (64 - 8 * format.size) : bits;
}

INLINE void prefetch_update(Updates u, int64_t i, int64_t bytes) {
    int64_t next = i + (bytes <= 16 ? SPARE_POSITIONS : bytes <= 256 ? 16 : 4);
    if (u.prefetch && bytes <= 16) {
        prefetch(u.out, u.to[next]);
    } else if (u.prefetch) {
        prefetch_row(u.out, u.to[next], bytes);
        prefetch_row(u.in, u.from[next], bytes);
    }
}

INLINE bool is_below(DType dtype, uint64_t a, uint64_t b) {
    return dtype == FLOAT64 ? as_double(a) < as_double(b) : to_float(dtype, a) < to_float(dtype, b);
}

// With `crowded`, an update that changes nothing does not wait for the last to the same element.
INLINE int64_t combine_run(Operator op, DType dtype, UpdateRun r, bool crowded) {
    const int size = dtype_size(dtype);
#pragma GCC unroll 4
    for (int64_t i = 0; i < r.count;
         i++, r.out += r.out_step, r.in += r.in_step, r.indices += r.index_step) {
        uint64_t index = load_once(8, r.indices, 0);
        if (__builtin_expect(index >= (uint64_t)r.size, 0))
            return i;
        char *out = r.out + (int64_t)index * r.pitch;
        uint64_t old = load_bits(size, out, 0);
        uint64_t value = load_bits(size, r.in, 0);
        if (crowded && (op == OP_MAX ? is_below(dtype, value, old) : is_below(dtype, old, value)))
            continue;
        store_bits(size, out, 0, combine(op, dtype, old, value));
    }
    return r.count;
}

INLINE void set_all(int64_t word, int64_t width, Updates u) {
#pragma GCC unroll 2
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
#define FOR_EACH_HALF(X, op) X(op, FLOAT16) X(op, BFLOAT16)
#define FOR_EACH_ORDERED(X, op) FOR_EACH_WRAPPING(X, op) FOR_EACH_SIGNED(X, op) FOR_EACH_HALF(X, op)
#define FOR_EACH_BITWISE(X)                                                                        \
    FOR_EACH_SIZE(X, OP_AND) FOR_EACH_SIZE(X, OP_OR) FOR_EACH_SIZE(X, OP_XOR)
// clang-format off
#define FOR_EACH_LOOP(X) \
    FOR_EACH_WRAPPING(X, OP_SUM) FOR_EACH_WRAPPING(X, OP_PROD) \
    FOR_EACH_ORDERED(X, OP_MIN) FOR_EACH_ORDERED(X, OP_MAX) FOR_EACH_BITWISE(X)
// clang-format on

// Functions of their own: inside one large function these loops run short of registers.
#define DEFINE_RUN(OP, DTYPE)                                                                      \
    static int64_t run_##OP##_##DTYPE(const UpdateRun *r) {                                        \
        return is_extreme(OP) && is_float(DTYPE) && r->crowded                                     \
                   ? combine_run(OP, DTYPE, *r, true)                                              \
                   : combine_run(OP, DTYPE, *r, false);                                            \
    }
#define DEFINE_LIST(OP, DTYPE)                                                                     \
    static void list_##OP##_##DTYPE(const Updates *u) { combine_all(OP, DTYPE, *u); }
FOR_EACH_SIZE(DEFINE_RUN, OP_SET)
FOR_EACH_LOOP(DEFINE_RUN)
FOR_EACH_LOOP(DEFINE_LIST)

// The dtype whose loops serve a format, or OPAQUE.
static DType loop_dtype(Operator op, Format format) {
    bool number = format.size <= 8 && is_power_of_two(format.size) && !format.swapped;
    DType dtype = !number ? OPAQUE : op == OP_SET ? signed_of_size(format.size) : format.dtype;
    return sign_free(op, dtype);
}

static int64_t run(Operator op, Format format, const UpdateRun *updates) {
#define RUN(OP, DTYPE) [OP][DTYPE] = run_##OP##_##DTYPE,
    static int64_t (*const loops[OP_XOR + 1][OPAQUE + 1])(const UpdateRun *) = {
        FOR_EACH_SIZE(RUN, OP_SET) FOR_EACH_LOOP(RUN)};
    DType dtype = loop_dtype(op, format);
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch): what is not listed is NULL.
    return loops[op][dtype] ? loops[op][dtype](updates) : 0;
}

static __attribute__((noinline)) void set_items(int64_t width, const Updates *updates) {
    WITH_WORD(width, set_all, *updates);
}

static void apply(Operator op, Format format, const Updates *updates) {
#define LIST(OP, DTYPE) [OP][DTYPE] = list_##OP##_##DTYPE,
    static void (*const loops[OP_XOR + 1][OPAQUE + 1])(const Updates *) = {FOR_EACH_LOOP(LIST)};
    DType dtype = loop_dtype(op, format);
    if (op == OP_SET && !format.swapped)
        set_items(updates->columns * format.size, updates);
    else if (loops[op][dtype])
        loops[op][dtype](updates);
    else
        combine_rows(op, format, *updates, updates->columns);
}

INLINE void merge_all(Operator op, char *out, DType dtype, const char *results, DType wide,
                      int64_t count) {
    const int size = dtype_size(dtype);
    INDEPENDENT
    for (int64_t i = 0; i < count; i++)
        store_bits(size, out, i,
                   updated(op, dtype, load_bits(size, out, i), wide,
                           load_bits(dtype_size(wide), results, i)));
}

static void merge(Operator op, char *out, DType dtype, const char *results, DType wide,
                  int64_t count) {
    switch (op * OPAQUE + dtype) {
#define CASE(OP, DTYPE)                                                                            \
    case (OP)*OPAQUE + (DTYPE):                                                                    \
        merge_all(OP, out, DTYPE, results, (OP) == OP_SUM ? widest(DTYPE) : (DTYPE), count);       \
        return;
#define CASES(OP) FOR_EACH_WIDE_FLOAT(CASE, OP) CASE(OP, INT32) CASE(OP, INT64)
        CASES(OP_SUM)
        CASES(OP_MIN)
        CASES(OP_MAX)
        CASE(OP_SUM, FLOAT16)
        CASE(OP_SUM, BFLOAT16)
    default:
        merge_all(op, out, dtype, results, wide, count);
    }
}

const UpdateLoops THIS_ISA(update_loops) = {run, apply, merge};
