// Folds: the running state of a reduction, how elements enter it, and how two states join.
// Reductions, segments and scatters on both back ends, and MPI, all use these rules.
#pragma once

#include "core/operator.h"

typedef enum {
    FOLD_INTEGER_SUM,
    FOLD_INTEGER_PRODUCT,
    FOLD_EXTREME,
    FOLD_RANGE,
    FOLD_POSITION,
    FOLD_SUM, // this and the rest keep doubles
    FOLD_PRODUCT,
    FOLD_COMPENSATED,
    FOLD_WEIGHTED_MEAN,
    FOLD_MOMENTS,
} FoldKind;

// Typed loops make the first four fields constants.
typedef struct {
    FoldKind kind;
    DType dtype; // of the elements; never a 16-bit float
    bool skipna, weighted;
    bool counts;   // the partials keep their own counts
    uint64_t flip; // turns an element into a key: signed or a float, and greater if better
} Fold;

// Each kind uses a few of these. The others vanish once the kind is a constant.
typedef struct {
    uint64_t value; // an integer total, or the greatest key
    uint64_t other; // the place of that key, or the greatest reversed key
    double total;   // of the terms; for moments, of their squared distances from `centre`
    double error;   // what `total` lacks
    double count, weight;
    double centre, drift; // `drift` is the sum of the distances from `centre`
} Partial;

// The most elements that enter a partial in one step.
enum { FOLD_STEP = 4 };
// In a scatter or a segment, this many float32 terms may meet in float32.
enum { LONGEST_NARROW_RUN = 64 };

typedef struct {
    uint64_t bits[FOLD_STEP];
    uint64_t weights[FOLD_STEP]; // doubles, or integers for an integer sum
    int64_t places[FOLD_STEP];   // rising
} Step;

INLINE bool keeps_keys(FoldKind kind) { return kind >= FOLD_EXTREME && kind <= FOLD_POSITION; }
INLINE uint64_t sign_bit(DType dtype) { return UINT64_C(1) << (8 * dtype_size(dtype) - 1); }

// The flip that reverses the order of keys.
INLINE uint64_t reversal(DType dtype) {
    return is_float(dtype) ? sign_bit(dtype) : low_bits(dtype, UINT64_MAX);
}

INLINE uint64_t key_of(Fold f, uint64_t bits) {
    return low_bits(f.dtype, (f.dtype == BOOL ? (uint8_t)bits != 0 : bits) ^ f.flip);
}

// Where NaNs are skipped, a key of NaN stands for no element yet.
INLINE uint64_t lowest_key(Fold f) {
    return is_float(f.dtype) ? from_double(f.dtype, f.skipna ? (double)NAN : -HUGE_VAL)
                             : sign_bit(f.dtype);
}

INLINE Partial fold_start(Fold f) {
    Partial p = {0, 0, 0, 0, 0, 0, 0, 0};
    p.value = keeps_keys(f.kind) ? lowest_key(f) : (uint64_t)(f.kind == FOLD_INTEGER_PRODUCT);
    p.other = f.kind == FOLD_POSITION ? UINT64_MAX : p.value;
    p.total = as_double(identity(f.kind == FOLD_PRODUCT ? OP_PROD : OP_SUM, FLOAT64));
    return p;
}

// Cheaper than `combine`, as it lets the earlier of two zeros win: a fold's order is fixed.
INLINE uint64_t greater_key(Fold f, uint64_t best, uint64_t key) {
    if (f.dtype == FLOAT32) {
        float a = as_float((uint32_t)best);
        float b = as_float((uint32_t)key);
        float greater = b > a ? b : a;
        return float_bits((f.skipna ? a != a : b != b) ? b : greater);
    }
    if (f.dtype == FLOAT64) {
        double a = as_double(best);
        double b = as_double(key);
        double greater = b > a ? b : a;
        return double_bits((f.skipna ? a != a : b != b) ? b : greater);
    }
    return combine_integers(OP_MAX, signed_of_size(dtype_size(f.dtype)), best, key);
}

// True if `key` takes the place of `best` even when it comes later.
INLINE bool key_beats(Fold f, uint64_t key, uint64_t best) {
    if (f.dtype == FLOAT32) {
        float a = as_float((uint32_t)best);
        float b = as_float((uint32_t)key);
        return (int)!(b <= a) & (int)(f.skipna ? b == b : a == a);
    }
    if (f.dtype == FLOAT64) {
        double a = as_double(best);
        double b = as_double(key);
        return (int)!(b <= a) & (int)(f.skipna ? b == b : a == a);
    }
    return integer_below(signed_of_size(dtype_size(f.dtype)), best, key);
}

// The same bits as a + b. Some CPUs multiply-add on units that would otherwise stand idle.
INLINE double plus(double a, double b) {
#ifdef __FMA__
    return fma(b, 1, a);
#else
    return a + b;
#endif
}

// Knuth's two-sum.
INLINE Partial add_compensated(Partial p, double x) {
    double total = p.total + x;
    double taken = total - p.total;
    p.error += plus(plus(p.total, -plus(total, -taken)), plus(x, -taken));
    p.total = total;
    return p;
}

// New squares gather in `error`. For float64 elements they then move into `total`.
INLINE Partial move_centre(Fold f, Partial p, double centre) {
    double step = centre - p.centre;
    double drift = p.drift - p.weight * step;
    double squares = p.error - step * (p.drift + drift);
    p.centre = centre;
    p.drift = drift;
    p.error = f.dtype == FLOAT64 ? 0 : squares;
    return f.dtype == FLOAT64 ? add_compensated(p, squares) : p;
}

// Both sides move to a point between them, even if weights of both signs cancel.
INLINE Partial join_moments(Fold f, Partial a, Partial b) {
    double weight = a.weight + b.weight;
    double between =
        a.centre + (b.centre - a.centre) * (fabs(b.weight) / (fabs(a.weight) + fabs(b.weight)));
    double centre = a.weight == 0 ? b.centre : between;
    a = move_centre(f, a, centre);
    b = move_centre(f, b, centre);
    a.weight = weight;
    a.drift += b.drift;
    a.error += b.error;
    return f.dtype == FLOAT64 ? add_compensated(a, b.total) : a;
}

INLINE Partial fold_join(Fold f, Partial a, Partial b) {
    a.count += b.count;
    switch (f.kind) {
    case FOLD_INTEGER_SUM:
    case FOLD_INTEGER_PRODUCT:
        a.value = f.kind == FOLD_INTEGER_SUM ? a.value + b.value : a.value * b.value;
        return a;
    case FOLD_EXTREME:
    case FOLD_RANGE:
        a.value = greater_key(f, a.value, b.value);
        a.other = greater_key(f, a.other, b.other);
        return a;
    case FOLD_POSITION: {
        // As unsigned numbers, the -1 of an empty partial is the latest place of all.
        bool second = (int)key_beats(f, b.value, a.value) |
                      ((int)!key_beats(f, a.value, b.value) & (int)(b.other < a.other));
        a.value = second ? b.value : a.value;
        a.other = second ? b.other : a.other;
        return a;
    }
    case FOLD_COMPENSATED:
        a.error += b.error;
        return add_compensated(a, b.total);
    case FOLD_MOMENTS:
        return join_moments(f, a, b);
    default:
        a.total = f.kind == FOLD_PRODUCT ? a.total * b.total : plus(a.total, b.total);
        a.weight += b.weight;
        return a;
    }
}

INLINE Partial add_integer(Fold f, Partial p, uint64_t bits, uint64_t weight, int64_t place) {
    uint64_t key = key_of(f, bits);
    if (f.kind == FOLD_POSITION) {
        bool wins = (int)key_beats(f, key, p.value) | (int)(!f.skipna && p.other == UINT64_MAX);
        p.value = wins ? key : p.value;
        p.other = wins ? (uint64_t)place : p.other;
    } else if (keeps_keys(f.kind)) {
        p.value = greater_key(f, p.value, key);
        p.other = greater_key(f, p.other, key ^ reversal(f.dtype));
    } else {
        uint64_t term = (uint64_t)to_integer(f.dtype, bits) * (f.weighted ? weight : 1);
        p.value = f.kind == FOLD_INTEGER_SUM ? p.value + term : p.value * term;
    }
    return p;
}

INLINE Partial add_double(Fold f, Partial p, double x, double weight) {
    bool skip = f.skipna && x != x;
    if (f.kind == FOLD_COMPENSATED) {
        // Masked, or gcc would add both ways and then choose.
        p = add_compensated(p, as_double(double_bits(x) & ((uint64_t)skip - 1)));
    } else if (f.kind == FOLD_PRODUCT) {
        p.total *= skip ? 1 : x;
    } else if (f.kind != FOLD_MOMENTS) {
        p.total += skip ? 0 : f.weighted ? x * weight : x;
        p.weight += skip ? 0 : weight;
    } else if (f.weighted) {
        Partial one = {0, 0, 0, 0, 0, skip ? 0 : weight, skip ? p.centre : x, 0};
        p = join_moments(f, p, one);
    } else {
        if (f.skipna) {
            p.centre = (int)(p.weight == 0) & (int)!skip ? x : p.centre;
            p.weight += skip ? 0 : 1;
        }
        double distance = skip ? 0 : x - p.centre;
        p.drift += distance;
        p.error += distance * distance;
    }
    if (f.skipna)
        p.count += skip ? 0 : 1;
    return p;
}

// Adds the first `n` elements of the step. Unless NaNs are skipped, the caller does the counting.
//
// Moments start around the first element. For float32 elements the spare digits of a double absorb
// a poor guess; for float64 the centre follows the mean, so that little is ever cancelled.
INLINE Partial fold_add(Fold f, Partial p, const Step *step, int n) {
    bool centred = f.kind == FOLD_MOMENTS && !f.weighted;
    if (centred && !f.skipna) {
        p.centre = p.weight == 0 ? to_double(f.dtype, step->bits[0]) : p.centre;
        p.weight += n;
    }
    // NaNs are cheaper to find and count before their elements are widened.
    if (f.kind == FOLD_SUM && f.dtype == FLOAT32 && f.skipna && !f.weighted && n == FOLD_STEP) {
        double terms[FOLD_STEP];
        int32_t present = 0;
        UNROLLED
        for (int k = 0; k < FOLD_STEP; k++) {
            float x = as_float((uint32_t)step->bits[k]);
            terms[k] = as_float(float_bits(x) & -(uint32_t)(x == x));
            present += x == x;
        }
        p.total = plus(p.total, plus(plus(terms[0], terms[1]), plus(terms[2], terms[3])));
        p.count += present;
        return p;
    }
    // In pairs, so that no step waits for three others.
    if ((f.kind == FOLD_SUM || f.kind == FOLD_PRODUCT) && n == FOLD_STEP) {
        Partial one[FOLD_STEP];
        UNROLLED
        for (int k = 0; k < FOLD_STEP; k++)
            one[k] = add_double(f, fold_start(f), to_double(f.dtype, step->bits[k]),
                                as_double(step->weights[k]));
        return fold_join(f, p,
                         fold_join(f, fold_join(f, one[0], one[1]), fold_join(f, one[2], one[3])));
    }
    // Small integers meet in a narrow type first, which holds more lanes.
    bool small = f.kind == FOLD_INTEGER_SUM && !f.weighted && f.dtype <= UINT16;
    int32_t small_total = 0;
    UNROLLED
    for (int k = 0; k < n; k++)
        if (small)
            small_total += (int32_t)to_integer(f.dtype, step->bits[k]);
        else if (f.kind < FOLD_SUM)
            p = add_integer(f, p, step->bits[k], step->weights[k], step->places[k]);
        else
            p = add_double(f, p, to_double(f.dtype, step->bits[k]), as_double(step->weights[k]));
    p.value += (uint64_t)(int64_t)small_total;
    if (centred && f.dtype == FLOAT64)
        p = move_centre(f, p, p.centre + p.drift / (p.weight == 0 ? 1 : p.weight));
    return p;
}
