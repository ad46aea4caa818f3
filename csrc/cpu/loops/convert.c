#include "cpu/loops/convert.h"

#include "cpu/loops/vector.h"

INLINE void widen_all(DType to, DType from, void *restrict out, const void *restrict in,
                      int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = load_bits(dtype_size(from), in, i);
        store_bits(8, out, i,
                   to == FLOAT64 ? double_bits(to_double(from, bits))
                                 : (uint64_t)to_integer(from, bits));
    }
}

INLINE void narrow_all(DType to, DType from, void *restrict out, const void *restrict in,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++)
        store_bits(dtype_size(to), out, i, cast_bits(to, from, load_bits(8, in, i)));
}

static void widen(void *out, DType to, const void *in, DType from, int64_t count) {
    switch (from) {
#define CASE(FROM)                                                                                 \
    case FROM:                                                                                     \
        is_float(FROM) || to == FLOAT64 ? widen_all(FLOAT64, FROM, out, in, count)                 \
                                        : widen_all(INT64, FROM, out, in, count);                  \
        return;
        FOR_EACH_REAL(CASE)
#undef CASE
    default:
        return;
    }
}

// Integers of one size have the same low bits, so the signed and unsigned casts share a loop.
INLINE void narrow_from(DType from, void *out, DType to, const void *in, int64_t count) {
    switch (is_integer(to) && to != UINT64 ? signed_of_size(dtype_size(to)) : to) {
#define CASE(TO)                                                                                   \
    case TO:                                                                                       \
        narrow_all(TO, from, out, in, count);                                                      \
        return;
        CASE(BOOL)
        CASE(INT8)
        CASE(INT16)
        CASE(INT32)
        CASE(INT64)
        CASE(UINT64)
        FOR_EACH_FLOAT(CASE)
#undef CASE
    default:
        return;
    }
}

static void narrow(void *out, DType to, const void *in, DType from, int64_t count) {
    if (from == FLOAT64)
        narrow_from(FLOAT64, out, to, in, count);
    else if (from == INT64 || !is_float(to))
        narrow_from(INT64, out, to, in, count);
    else
        for (int64_t i = 0; i < count; i++)
            store_bits(dtype_size(to), out, i, cast_bits(to, UINT64, load_bits(8, in, i)));
}

INLINE void resolve_all(Mode mode, int64_t *indices, int64_t count, IndexRule rule) {
    rule.mode = mode;
    for (int64_t i = 0; i < count; i++)
        indices[i] = resolve_index(rule, indices[i]);
}

INLINE bool all_within(const int64_t *indices, int64_t count, int64_t low, int64_t high) {
    uint64_t signs = 0;
    for (int64_t i = 0; i < count; i++)
        signs |= ((uint64_t)indices[i] - (uint64_t)low) | ((uint64_t)high - (uint64_t)indices[i]);
    return signs >> 63 == 0;
}

static int64_t resolve(int64_t *indices, int64_t count, IndexRule rule) {
    if (all_within(indices, count, 0, rule.size - 1))
        return count;
    // Within one length below zero, wrapping needs no division.
    if ((rule.mode == MODE_RAISE || rule.mode == MODE_WRAP) && rule.dtype != UINT64 &&
        all_within(indices, count, -rule.size, rule.size - 1))
        resolve_all(MODE_RAISE, indices, count, (IndexRule){MODE_RAISE, INT64, rule.size});
    else if (rule.mode == MODE_SKIP)
        resolve_all(MODE_SKIP, indices, count, rule);
    else if (rule.mode == MODE_CLIP)
        resolve_all(MODE_CLIP, indices, count, rule);
    else if (rule.mode == MODE_FIRST)
        resolve_all(MODE_FIRST, indices, count, rule);
    else
        for (int64_t i = 0; i < count; i++) {
            int64_t position = resolve_index(rule, indices[i]);
            if (position == NOWHERE)
                return i;
            indices[i] = position;
        }
    return count;
}

const ConvertLoops THIS_ISA(convert_loops) = {widen, narrow, resolve};
