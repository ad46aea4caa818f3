// Loading, storing and converting single numbers. A number of any real dtype travels as its bits,
// in the low end of a uint64_t.
#pragma once

#include <math.h>

#include "core/dtype.h"

// Host arrays may be unaligned; device arrays never are.
#ifdef __cplusplus
#define ANY_ADDRESS
#else
#define ANY_ADDRESS __attribute__((aligned(1), may_alias))
#endif
typedef uint8_t ANY_ADDRESS Stored8;
typedef uint16_t ANY_ADDRESS Stored16;
typedef uint32_t ANY_ADDRESS Stored32;
typedef uint64_t ANY_ADDRESS Stored64;

INLINE uint64_t load_bits(int64_t size, const void *items, int64_t i) {
    switch (size) {
    case 1:
        return ((const Stored8 *)items)[i];
    case 2:
        return ((const Stored16 *)items)[i];
    case 4:
        return ((const Stored32 *)items)[i];
    default:
        return ((const Stored64 *)items)[i];
    }
}

INLINE void store_bits(int64_t size, void *items, int64_t i, uint64_t bits) {
    switch (size) {
    case 1:
        ((Stored8 *)items)[i] = (uint8_t)bits;
        break;
    case 2:
        ((Stored16 *)items)[i] = (uint16_t)bits;
        break;
    case 4:
        ((Stored32 *)items)[i] = (uint32_t)bits;
        break;
    default:
        ((Stored64 *)items)[i] = bits;
    }
}

INLINE double as_double(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE float as_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint64_t double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

// Which NaN an addition returns depends on operand order, which differs between instruction
// sets. Every computed result passes through one of these two.
INLINE uint64_t canonical_double(double x) {
    return double_bits(x != x ? as_double(UINT64_C(0x7ff8) << 48) : x);
}
INLINE uint32_t canonical_float(float x) { return float_bits(x != x ? as_float(0x7fc00000) : x); }

#ifdef __CUDA_ARCH__
INLINE float half_to_float(uint32_t half) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((uint16_t)half));
    return value;
}

INLINE uint32_t float_to_half(float value) {
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return value != value ? 0x7e00 : half;
}
#else
INLINE float half_to_float(uint32_t half) {
    uint32_t shifted = (half & 0x7fff) << 13;
    uint32_t normal = shifted + (shifted >= 0x7c00 << 13 ? 224U << 23 : 112U << 23);
    uint32_t subnormal = float_bits(as_float(shifted + (113U << 23)) - 0x1p-14F);
    return as_float((shifted < 1U << 23 ? subnormal : normal) | (half & 0x8000) << 16);
}

INLINE uint32_t float_to_half(float value) {
    uint32_t bits = float_bits(value) & 0x7fffffff;
    uint32_t normal = (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    uint32_t subnormal = float_bits(as_float(bits) + 0.5F) - float_bits(0.5F);
    uint32_t half = bits >= 143U << 23 ? 0x7c00 : bits < 113U << 23 ? subnormal : normal;
    return bits > 0x7f800000 ? 0x7e00 : half | (float_bits(value) >> 16 & 0x8000);
}
#endif

INLINE uint32_t float_to_bfloat(float value) {
    uint32_t bits = canonical_float(value);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Rounds a double's bits to odd at 14 digits, after which rounding to a 16-bit float is as if
// rounded once. A macro, to serve vectors too.
#define DROPPED_DIGITS ((INT64_C(1) << 39) - 1)
#define ROUNDED_TO_ODD(bits)                                                                       \
    (((bits) | (((bits)&DROPPED_DIGITS) + DROPPED_DIGITS)) & ~DROPPED_DIGITS)

INLINE float narrow_without_rounding(double value) {
    int64_t bits = (int64_t)canonical_double(value);
    return (float)as_double((uint64_t)ROUNDED_TO_ODD(bits));
}

// For bool and integers.
INLINE int64_t to_integer(DType dtype, uint64_t bits) {
    switch (dtype) {
    case BOOL:
        return (uint8_t)bits != 0;
    case INT8:
        return (int8_t)bits;
    case INT16:
        return (int16_t)bits;
    case INT32:
        return (int32_t)bits;
    default:
        return (int64_t)bits;
    }
}

// For floats of at most 32 bits.
INLINE float to_float(DType dtype, uint64_t bits) {
    return dtype == FLOAT16 ? half_to_float((uint32_t)bits)
                            : as_float((uint32_t)bits << (dtype == BFLOAT16 ? 16 : 0));
}

INLINE double to_double(DType dtype, uint64_t bits) {
    if (is_float(dtype))
        return dtype == FLOAT64 ? as_double(bits) : (double)to_float(dtype, bits);
    if (dtype <= INT32)
        return (double)(int32_t)to_integer(dtype, bits);
    return dtype == UINT64 ? (double)bits : (double)(int64_t)bits;
}

// For floats of at most 32 bits.
INLINE uint32_t from_float(DType dtype, float value) {
    return dtype == FLOAT16    ? float_to_half(value)
           : dtype == BFLOAT16 ? float_to_bfloat(value)
                               : canonical_float(value);
}

INLINE uint64_t low_bits(DType dtype, uint64_t bits) {
    return dtype_size(dtype) >= 8 ? bits : bits & UINT64_MAX >> (64 - 8 * dtype_size(dtype));
}

// Floats are rounded once. Integers are truncated and wrap; NaN and values beyond 64 bits give 0.
INLINE uint64_t from_double(DType dtype, double value) {
    if (dtype == FLOAT64)
        return canonical_double(value);
    if (is_float(dtype))
        return from_float(dtype, dtype == FLOAT32 ? (float)value : narrow_without_rounding(value));
    if (dtype == BOOL)
        return value != 0;
    if (dtype == UINT64 && value >= 0x1p63 && value < 0x1p64)
        return (uint64_t)value;
    return low_bits(dtype, (uint64_t)(int64_t)(value >= -0x1p63 && value < 0x1p63 ? value : 0));
}

// As from_double, but integers are rounded to nearest and saturate, as images want.
INLINE uint64_t saturate(DType dtype, double value) {
    if (is_float(dtype))
        return from_double(dtype, value);
    uint64_t top = dtype == BOOL ? 1 : low_bits(dtype, UINT64_MAX) >> is_signed(dtype);
    double high = (double)top;
    double low = is_signed(dtype) ? -high - 1 : 0;
    double known = value == value ? value : 0;
    double bounded = rint(known < low ? low : known > high ? high : known);
    if (dtype <= INT32)
        return low_bits(dtype, (uint64_t)(int32_t)bounded);
    return bounded == high ? top : from_double(dtype, bounded);
}

INLINE uint64_t cast_bits(DType to, DType from, uint64_t bits) {
    if (is_float(from))
        return from_double(to, to_double(from, bits));
    int64_t value = to_integer(from, bits);
    if (to == FLOAT64)
        return double_bits(to_double(from, bits));
    if (to == FLOAT32)
        return float_bits(from == UINT64 ? (float)bits : (float)value);
    if (is_float(to))
        return from_double(to, to_double(from, bits));
    return to == BOOL ? (uint64_t)(value != 0) : low_bits(to, (uint64_t)value);
}

// As cast_bits, but a number of the right dtype keeps its very bits, even those of a NaN.
INLINE uint64_t convert_bits(DType to, DType from, uint64_t bits) {
    return to == from ? bits : cast_bits(to, from, bits);
}
