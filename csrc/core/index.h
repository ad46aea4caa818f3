// What an index means.
#pragma once

#include "core/number.h"

typedef enum {
    MODE_RAISE,
    MODE_WRAP,
    MODE_CLIP,
    MODE_FIRST,
    MODE_SKIP,   // "fill" for gathers, "drop" for the rest
    MODE_STRICT, // as MODE_RAISE, but negatives are errors too: segment ids
} Mode;

enum { NOWHERE = -1 };

typedef struct {
    Mode mode;
    DType dtype;
    int64_t size;
} IndexRule;

INLINE bool mode_raises(Mode mode) { return mode == MODE_RAISE || mode == MODE_STRICT; }

// The position in [0, size) that `index` names, or NOWHERE. A uint64 index of 2^63 or more
// arrives as a negative number. An empty axis allows only the modes that can answer NOWHERE.
INLINE int64_t resolve_index(IndexRule rule, int64_t index) {
    if ((uint64_t)index < (uint64_t)rule.size)
        return index;
    bool negative = index < 0 && rule.dtype != UINT64;
    switch (rule.mode) {
    case MODE_RAISE:
        return negative && index >= -rule.size ? index + rule.size : (int64_t)NOWHERE;
    case MODE_WRAP:
        return negative ? rule.size - 1 - (int64_t)((uint64_t)~index % (uint64_t)rule.size)
                        : (int64_t)((uint64_t)index % (uint64_t)rule.size);
    case MODE_CLIP:
        return negative ? 0 : rule.size - 1;
    case MODE_FIRST:
        return 0;
    default:
        return NOWHERE;
    }
}

// The largest index that needs no rule, on an axis that is not empty. A negative index, read as
// unsigned, is above its type's largest.
INLINE uint64_t last_index(DType dtype, int64_t size) {
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): indices are integers
    uint64_t largest = UINT64_MAX >> (64 - 8 * dtype_size(dtype) + is_signed(dtype));
    return (uint64_t)size - 1 < largest ? (uint64_t)size - 1 : largest;
}

INLINE int64_t load_index(DType dtype, const void *indices, int64_t i) {
    return to_integer(dtype, load_bits(dtype_size(dtype), indices, i));
}

// Extends a flat position by one more axis. NOWHERE on either side stays NOWHERE.
INLINE int64_t ravel_position(int64_t outer, int64_t size, int64_t position) {
    return (outer | position) < 0 ? (int64_t)NOWHERE : outer * size + position;
}
