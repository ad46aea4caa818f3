// Element types.
#pragma once

#include "core/base.h"

#define FOR_EACH_INTEGER(X)                                                                        \
    X(INT8) X(UINT8) X(INT16) X(UINT16) X(INT32) X(UINT32) X(INT64) X(UINT64)
#define FOR_EACH_FLOAT(X) X(FLOAT16) X(BFLOAT16) X(FLOAT32) X(FLOAT64)
#define FOR_EACH_REAL(X) X(BOOL) FOR_EACH_INTEGER(X) FOR_EACH_FLOAT(X)

typedef enum {
    BOOL,
    INT8,
    UINT8,
    INT16,
    UINT16,
    INT32,
    UINT32,
    INT64,
    UINT64,
    FLOAT16,
    BFLOAT16,
    FLOAT32,
    FLOAT64,
    COMPLEX64,
    COMPLEX128,
    OPAQUE, // can be moved but not computed with
} DType;

// How elements lie in memory.
typedef struct {
    DType dtype;
    bool swapped;
    int64_t size;
} Format;

INLINE bool is_integer(DType t) { return t >= INT8 && t <= UINT64; }
INLINE bool is_signed(DType t) { return t == INT8 || t == INT16 || t == INT32 || t == INT64; }
INLINE bool is_float(DType t) { return t >= FLOAT16 && t <= FLOAT64; }
INLINE bool is_complex(DType t) { return t == COMPLEX64 || t == COMPLEX128; }
INLINE bool is_real(DType t) { return t <= FLOAT64; }

INLINE int dtype_size(DType t) {
    return t <= UINT8                                     ? 1
           : t <= UINT16 || t == FLOAT16 || t == BFLOAT16 ? 2
           : t <= UINT32 || t == FLOAT32                  ? 4
           : t == COMPLEX128                              ? 16
                                                          : 8;
}

// The type of each half of a complex number; any other type itself.
INLINE DType real_part(DType t) { return t == COMPLEX64 ? FLOAT32 : t == COMPLEX128 ? FLOAT64 : t; }

// The 64-bit type that holds every value of a real type.
INLINE DType widest(DType t) { return is_float(t) ? FLOAT64 : t == UINT64 ? UINT64 : INT64; }

// The type in which loops compare or add elements of a real type.
INLINE DType working_dtype(DType t) { return t == FLOAT16 || t == BFLOAT16 ? FLOAT32 : t; }

// NumPy's type for a sum or product of elements.
INLINE DType sum_dtype(DType t) {
    return t >= FLOAT16 ? t : t == BOOL || is_signed(t) ? INT64 : UINT64;
}

INLINE DType signed_of_size(int64_t size) {
    return size == 1 ? INT8 : size == 2 ? INT16 : size == 4 ? INT32 : INT64;
}

INLINE Format native(DType t) {
    Format format = {t, false, dtype_size(t)};
    return format;
}

INLINE Format raw_bytes(int64_t size) {
    Format format = {OPAQUE, false, size};
    return format;
}

INLINE bool same_format(Format a, Format b) {
    return a.dtype == b.dtype && a.swapped == b.swapped && a.size == b.size;
}
