#include "cpu/loops/convert.h"

#include "cpu/loops/halves.h"

// Before AVX-512 no vector instruction converts 64-bit integers. Each half goes into the fraction
// of a power of two instead, and only the sum of the two rounds.
INLINE double vector_to_double(DType from, uint64_t bits) {
    if (!is_integer(from) || from < UINT32)
        return to_double(from, bits);
    uint64_t bias = from == INT64 ? UINT64_C(1) << 63 : 0;
    double high =
        as_double((bits ^ bias) >> 32 | double_bits(0x1p84)) - (0x1p84 + (double)bias + 0x1p52);
    return high + as_double((uint32_t)bits | double_bits(0x1p52));
}

INLINE float short_to_float(DType from, uint64_t bits) {
    return is_float(from) ? as_float(canonical_float(to_float(from, bits)))
                          : (float)(int32_t)to_integer(from, bits);
}

#ifdef __F16C__
INLINE DoubleChunk load_rounded_to_odd(const char *in) {
    Chunk64 bits = (Chunk64)load_chunk(8, in, VECTOR_BYTES);
    return (DoubleChunk)ROUNDED_TO_ODD(bits);
}
#endif

// These two convert as many whole vectors of float16 as the hardware can, and return that count.
INLINE int64_t widen_halves(DType to, void *out, const void *in, int64_t count) {
    int64_t i = 0;
#ifdef __F16C__
    for (; i + FLOAT_LANES <= count; i += FLOAT_LANES) {
        FloatChunk floats = load_halves(in, i);

        if (to == FLOAT64) {
            for (int64_t h = 0; h < 2; h++)
                store_chunk(8, (char *)out + 8 * i + h * VECTOR_BYTES, VECTOR_BYTES,
                            (Chunk)doubles_of((Chunk)floats, h));
        } else {
            store_chunk(4, (char *)out + 4 * i, VECTOR_BYTES,
                        canonical_lanes(FLOAT32, (Chunk)floats));
        }
    }
#endif
    return i;
}

INLINE int64_t narrow_to_halves(DType from, void *out, const void *in, int64_t count) {
    int64_t i = 0;
#ifdef __F16C__
    for (; i + FLOAT_LANES <= count; i += FLOAT_LANES) {
        const char *at = (const char *)in + i * dtype_size(from);
        Chunk floats = from == FLOAT32 ? load_chunk(4, at, VECTOR_BYTES)
                                       : floats_of_doubles(load_rounded_to_odd(at),
                                                           load_rounded_to_odd(at + VECTOR_BYTES));
        store_halves(out, i, (FloatChunk)canonical_lanes(FLOAT32, floats));
    }
#endif
    return i;
}

INLINE void widen_all(DType to, DType from, void *restrict out, const void *restrict in,
                      int64_t count) {
    for (int64_t i = from == FLOAT16 ? widen_halves(to, out, in, count) : 0; i < count; i++) {
        uint64_t bits = load_bits(dtype_size(from), in, i);
        store_bits(dtype_size(to), out, i,
                   to == FLOAT64   ? double_bits(vector_to_double(from, bits))
                   : to == FLOAT32 ? float_bits(short_to_float(from, bits))
                                   : (uint64_t)to_integer(from, bits));
    }
}

INLINE void narrow_all(DType to, DType from, void *restrict out, const void *restrict in,
                       int64_t count) {
    int64_t done = to == FLOAT16 && is_float(from) ? narrow_to_halves(from, out, in, count) : 0;
    for (int64_t i = done; i < count; i++)
        store_bits(dtype_size(to), out, i,
                   from == FLOAT32 ? from_float(to, ((const StoredFloat *)in)[i])
                                   : cast_bits(to, from, load_bits(8, in, i)));
}

INLINE void widen_from(DType from, void *out, DType to, const void *in, int64_t count) {
    if (to == FLOAT32 && widens_to(FLOAT32, from))
        widen_all(FLOAT32, from, out, in, count);
    else if (to == FLOAT64 || is_float(from))
        widen_all(FLOAT64, from, out, in, count);
    else if (dtype_size(to) == 2 && widens_to(INT16, from))
        widen_all(INT16, from, out, in, count);
    else if (dtype_size(to) == 4 && widens_to(INT32, from))
        widen_all(INT32, from, out, in, count);
    else
        widen_all(INT64, from, out, in, count);
}

static void widen(void *out, DType to, const void *in, DType from, int64_t count) {
    if (dtype_size(to) == 1) { // to or from bool
        widen_all(INT8, BOOL, out, in, count);
        return;
    }
    switch (from) {
#define CASE(FROM)                                                                                 \
    case FROM:                                                                                     \
        widen_from(FROM, out, to, in, count);                                                      \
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
    if (from == FLOAT32)
        to == FLOAT16 ? narrow_all(FLOAT16, FLOAT32, out, in, count)
                      : narrow_all(BFLOAT16, FLOAT32, out, in, count);
    else if (from == FLOAT64)
        narrow_from(FLOAT64, out, to, in, count);
    else if (from == INT64 || !is_float(to))
        narrow_from(INT64, out, to, in, count);
    else
        for (int64_t i = 0; i < count; i++)
            store_bits(dtype_size(to), out, i, cast_bits(to, UINT64, load_bits(8, in, i)));
}

const ConvertLoops THIS_ISA(convert_loops) = {widen, narrow};
