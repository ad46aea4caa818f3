#include "cpu/loops/update.h"

#include "cpu/loops/combine.h"
#include "cpu/loops/positions.h"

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

// Two negative 16-bit floats are in the opposite order to their bits. Equal ones may go either way.
INLINE bool half_is_below(uint64_t a, uint64_t b) {
    int32_t x = (int16_t)a;
    int32_t y = (int16_t)b;
    return ((x - y) ^ (x & y)) < 0;
}

// Doubling drops the sign.
INLINE bool has_half_nan(DType dtype, uint64_t a, uint64_t b) {
    const uint16_t infinity = (uint16_t)(2 * from_float(dtype, INFINITY));
    if (__builtin_expect((uint16_t)(2 * a) > infinity, 0)) {
        STAY_SCALAR;
        return true;
    }
    return (uint16_t)(2 * b) > infinity;
}

// A float goes straight to a vector register, even if its bits are wanted on a rare path.
INLINE uint64_t load_element(DType dtype, const char *at) {
#ifdef __x86_64__
    if (dtype == FLOAT32) {
        float x = *(const StoredFloat *)at;
        __asm__("" : "+x"(x));
        return float_bits(x);
    }
    if (dtype == FLOAT64) {
        double x = *(const StoredDouble *)at;
        __asm__("" : "+x"(x));
        return double_bits(x);
    }
#endif
    return load_bits(dtype_size(dtype), at, 0);
}

// True if the element at `in` certainly leaves the extreme at `out` as it is.
INLINE bool loses(Operator op, DType dtype, const char *out, const char *in) {
    const uint64_t old = load_element(dtype, out);
    const uint64_t value = load_element(dtype, in);
    if (!is_float(dtype))
        return combine(op, dtype, old, value) == old;
    if (dtype == FLOAT64)
        return op == OP_MAX ? as_double(value) < as_double(old) : as_double(old) < as_double(value);
#ifndef __F16C__
    if (dtype == FLOAT16)
        return half_is_below(old, value) != (op == OP_MAX) && !has_half_nan(dtype, old, value);
#endif
    return op == OP_MAX ? load_float(dtype, in) < load_float(dtype, out)
                        : load_float(dtype, out) < load_float(dtype, in);
}

// What `combine` gives, with branches for what is rare, which suits single elements.
INLINE void update_one(Operator op, DType dtype, char *out, const char *in) {
    const int size = dtype_size(dtype);
    uint64_t old = load_element(dtype, out);
    uint64_t value = load_element(dtype, in);
    if (rounds(op, dtype) && size == 2) {
        store_float(dtype, out, combine_floats(op, load_float(dtype, out), load_float(dtype, in)));
        return;
    }
    if (rounds(op, dtype) && dtype == FLOAT32) {
        float result = combine_floats(op, to_float(dtype, old), to_float(dtype, value));
        *(StoredFloat *)out = result;
        if (__builtin_expect(result == result, 1))
            return;
    } else if (op == OP_SUM && dtype == FLOAT64) {
        double sum = as_double(old) + as_double(value);
        *(StoredDouble *)out = sum;
        if (__builtin_expect(sum == sum, 1))
            return;
    } else if (is_extreme(op) && dtype >= FLOAT32) {
        store_extreme(op == OP_MAX, dtype, out, old, value);
        bool plain = dtype == FLOAT32
                         ? fabsf(to_float(dtype, old)) + fabsf(to_float(dtype, value)) > 0
                         : fabs(as_double(old)) + fabs(as_double(value)) > 0;
        if (__builtin_expect(plain, 1))
            return;
    } else if (is_extreme(op) && is_float(dtype)) {
        uint32_t chosen =
            (half_is_below(old, value) == (op == OP_MAX)) ? (uint32_t)value : (uint32_t)old;
        store_bits(2, out, 0, chosen);
        if (__builtin_expect(!has_half_nan(dtype, old, value), 1))
            return;
    }
    if (is_float(dtype))
        STAY_SCALAR;
    store_bits(size, out, 0, combine(op, dtype, old, value));
}

// With `crowded`, an update that changes nothing does not wait for the last to the same element.
INLINE bool combine_step(Operator op, DType dtype, UpdateRun r, int64_t k, bool crowded) {
    uint64_t index = load_once(8, r.indices + k * r.index_step, 0);
    if (__builtin_expect(index >= (uint64_t)r.size, 0))
        return false;
    char *out = r.out + k * r.out_step + (int64_t)index * r.pitch;
    const char *in = r.in + k * r.in_step;
    if (!crowded || !loses(op, dtype, out, in))
        update_one(op, dtype, out, in);
    return true;
}

INLINE UpdateRun skip_steps(UpdateRun r, int64_t steps) {
    r.out += steps * r.out_step;
    r.in += steps * r.in_step;
    r.indices += steps * r.index_step;
    r.count -= steps;
    OPAQUE_POINTER(r.out);
    return r;
}

INLINE UpdateRun line_of(UpdateRun r, int64_t line) {
    r.out += line * r.lines.stride.of[OUT];
    r.in += line * r.lines.stride.of[IN];
    r.indices += line * r.lines.stride.of[AUX];
    OPAQUE_POINTER(r.out);
    return r;
}

INLINE int64_t combine_run(Operator op, DType dtype, UpdateRun r, bool crowded) {
    const int together = __builtin_constant_p(r.in_step) ? 4 : 1;
    for (int64_t line = 0; line < r.lines.size; line++) {
        UpdateRun rest = line_of(r, line);
        for (; together > 1 && rest.count >= together; rest = skip_steps(rest, together)) {
            UNROLLED
            for (int k = 0; k < together; k++)
                if (!combine_step(op, dtype, rest, k, crowded))
                    return (line + 1) * r.count - rest.count + k;
        }
#pragma GCC unroll 1
        for (; rest.count > 0; rest = skip_steps(rest, 1))
            if (!combine_step(op, dtype, rest, 0, crowded))
                return (line + 1) * r.count - rest.count;
    }
    return r.lines.size * r.count;
}

// Each line has one index, so none of its updates waits for another.
INLINE int64_t combine_across(Operator op, DType dtype, UpdateRun r) {
    for (int64_t line = 0; line < r.lines.size; line++) {
        uint64_t index = load_once(8, r.indices + line * r.lines.stride.of[AUX], 0);
        if (index >= (uint64_t)r.size)
            return line * r.count;
        char *out = r.out + line * r.lines.stride.of[OUT] + (int64_t)index * r.pitch;
        const char *in = r.in + line * r.lines.stride.of[IN];
        int64_t left = r.count;
        for (; left >= 4; left -= 4, out += 4 * r.out_step, in += 4 * r.in_step) {
            UNROLLED
            for (int k = 0; k < 4; k++)
                update_one(op, dtype, out + k * r.out_step, in + k * r.in_step);
        }
#pragma GCC unroll 1
        for (; left > 0; left--, out += r.out_step, in += r.in_step)
            update_one(op, dtype, out, in);
    }
    return r.lines.size * r.count;
}

// With constant steps, the address of a store is known sooner, and so fewer loads wait for it.
INLINE int64_t combine_any_run(Operator op, DType dtype, UpdateRun r) {
    const int size = dtype_size(dtype);
    bool crowded = is_extreme(op) && r.crowded;
    if (!r.index_step)
        return combine_across(op, dtype, r);

    if (size < 2 || op == OP_PROD || is_bitwise(op) || r.pitch != size || r.out_step ||
        r.in_step != size || r.index_step != 8)
        return crowded ? combine_run(op, dtype, r, true) : combine_run(op, dtype, r, false);
    UpdateRun packed = {r.out, r.in,    r.indices, 0,       size,   8,
                        size,  r.count, r.size,    crowded, r.lines};
    return crowded ? combine_run(op, dtype, packed, true) : combine_run(op, dtype, packed, false);
}

INLINE void set_all(int64_t word, int64_t width, Updates u) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < u.count; i++) {
        prefetch_update(u, i, width);
        copy_item(word, width, u.out + u.to[i], u.in + u.from[i]);
    }
}

// For any format.
static void combine_slowly(Operator op, Format format, const Updates *u) {
    for (int64_t i = 0; i < u->count; i++)
        for (int64_t c = 0; c < u->columns; c++) {
            char *out = u->out + u->to[i];
            uint64_t old = in_order(format, load_bits(format.size, out, c));
            uint64_t value = load_bits(format.size, u->in + u->from[i], c);
            store_bits(format.size, out, c,
                       in_order(format, combine(op, format.dtype, old, value)));
        }
}

INLINE void combine_piece(Operator op, DType dtype, int bytes, char *out, const char *in) {
    const int size = dtype_size(dtype);
#pragma omp simd
    for (int c = 0; c < bytes / size; c++)
        store_bits(size, out, c,
                   combine(op, dtype, load_bits(size, out, c), load_bits(size, in, c)));
}

// The end of a row goes in whole smaller vectors. A masked store could not be forwarded to the
// load of the next update to that row.
INLINE void combine_row(Operator op, DType dtype, char *out, const char *in, int64_t bytes) {
    const int size = dtype_size(dtype);
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
        store_chunk(size, out + at, VECTOR_BYTES,
                    combine_chunks(op, dtype, load_chunk(size, out + at, VECTOR_BYTES),
                                   load_chunk(size, in + at, VECTOR_BYTES)));
    if (VECTOR_BYTES > 32 && bytes & 32) {
        combine_piece(op, dtype, 32, out + at, in + at);
        at += 32;
    }
    if (VECTOR_BYTES > 16 && bytes & 16) {
        combine_piece(op, dtype, 16, out + at, in + at);
        at += 16;
    }
    for (; at < bytes; at += size) {
        STAY_SCALAR;
        update_one(op, dtype, out + at, in + at);
    }
}

// A store that straddles two cache lines costs as much as two, so a long row is aligned first.
INLINE void combine_long_row(Operator op, DType dtype, char *out, const char *in, int64_t bytes) {
    int64_t head = (int64_t)(-(uintptr_t)out % CACHE_LINE) & -dtype_size(dtype);
    combine_row(op, dtype, out, in, head);
    int64_t at = head;
    for (; at + CACHE_LINE <= bytes; at += CACHE_LINE) {
        // Another core may be writing what follows the row.
        prefetch(out, least(at + STREAM_AHEAD, bytes - 1));
        prefetch(in, at + STREAM_AHEAD);
        combine_row(op, dtype, out + at, in + at, CACHE_LINE);
    }
    combine_row(op, dtype, out + at, in + at, (bytes - at) & (CACHE_LINE - 1));
}

INLINE void combine_all(Operator op, DType dtype, Updates u) {
    const int size = dtype_size(dtype);
    for (int64_t i = 0; u.columns == 1 && i < u.count; i++) {
        prefetch_update(u, i, size);
        update_one(op, dtype, u.out + u.to[i], u.in + u.from[i]);
    }
    const int64_t bytes = u.columns * size;
    for (int64_t i = 0; u.columns > 1 && bytes < 4 * KIB && i < u.count; i++) {
        prefetch_update(u, i, bytes);
        combine_row(op, dtype, u.out + u.to[i], u.in + u.from[i], bytes);
    }
    for (int64_t i = 0; bytes >= 4 * KIB && i < u.count; i++) {
        prefetch_update(u, i, bytes);
        combine_long_row(op, dtype, u.out + u.to[i], u.in + u.from[i], bytes);
    }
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
    FOR_EACH_WRAPPING(X, OP_SUM) FOR_EACH_HALF(X, OP_SUM) FOR_EACH_WRAPPING(X, OP_PROD) \
    FOR_EACH_ORDERED(X, OP_MIN) FOR_EACH_ORDERED(X, OP_MAX) FOR_EACH_BITWISE(X)
// clang-format on

// Functions of their own: inside one large function these loops run short of registers.
#define DEFINE_RUN(OP, DTYPE)                                                                      \
    static int64_t run_##OP##_##DTYPE(const UpdateRun *r) { return combine_any_run(OP, DTYPE, *r); }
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
        combine_slowly(op, format, updates);
}

const UpdateLoops THIS_ISA(update_loops) = {run, apply};
