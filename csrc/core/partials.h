// Many partials in memory, a field after another, so that loops over them vectorise.
#pragma once

#include "core/fold.h"

typedef struct {
    char *data;
    int64_t pitch; // bytes between fields
    int64_t first;
} Partials;

// A kind that keeps doubles has no `value` or `other`, so those share their places.
enum {
    FIELD_TOTAL,
    FIELD_ERROR,
    FIELD_COUNT,
    FIELD_WEIGHT,
    FIELD_CENTRE,
    FIELD_DRIFT,
    FIELD_LIMIT
};

INLINE bool has_field(Fold f, int field) {
    switch (field) {
    case FIELD_TOTAL:
        return f.kind != FOLD_MOMENTS || f.dtype == FLOAT64;
    case FIELD_ERROR:
        return f.kind == FOLD_RANGE || f.kind == FOLD_POSITION || f.kind == FOLD_COMPENSATED ||
               f.kind == FOLD_MOMENTS;
    case FIELD_COUNT:
        return f.counts;
    case FIELD_WEIGHT:
        return f.kind >= FOLD_WEIGHTED_MEAN;
    default:
        return f.kind == FOLD_MOMENTS;
    }
}

// How many fields need room.
INLINE int field_span(Fold f) {
    int span = FIELD_LIMIT;
    while (!has_field(f, span - 1))
        span--;
    return span;
}

// True if only the fold can tell how many elements it used.
INLINE bool counts_itself(Fold f) {
    return f.skipna && f.kind >= FOLD_SUM && f.kind != FOLD_PRODUCT &&
           (f.kind != FOLD_MOMENTS || f.weighted);
}

INLINE Partials partials_from(Partials all, int64_t first) {
    all.first += first;
    return all;
}

// Keys are stored at their own width.
INLINE int field_size(Fold f, int field) {
    bool key =
        field == FIELD_TOTAL ? keeps_keys(f.kind) : field == FIELD_ERROR && f.kind == FOLD_RANGE;
    return key ? dtype_size(f.dtype) : 8;
}

INLINE uint64_t load_field(Fold f, Partials all, int field, int64_t i) {
    return has_field(f, field)
               ? load_bits(field_size(f, field), all.data + field * all.pitch, all.first + i)
               : 0;
}

INLINE void store_field(Fold f, Partials all, int field, int64_t i, uint64_t bits) {
    if (has_field(f, field))
        store_bits(field_size(f, field), all.data + field * all.pitch, all.first + i, bits);
}

INLINE Partial load_partial(Fold f, Partials all, int64_t i) {
    Partial p;
    p.value = load_field(f, all, FIELD_TOTAL, i);
    p.other = load_field(f, all, FIELD_ERROR, i);
    p.total = as_double(p.value);
    p.error = as_double(p.other);
    p.count = as_double(load_field(f, all, FIELD_COUNT, i));
    p.weight = as_double(load_field(f, all, FIELD_WEIGHT, i));
    p.centre = as_double(load_field(f, all, FIELD_CENTRE, i));
    p.drift = as_double(load_field(f, all, FIELD_DRIFT, i));
    return p;
}

INLINE void store_partial(Fold f, Partials all, int64_t i, Partial p) {
    store_field(f, all, FIELD_TOTAL, i, f.kind < FOLD_SUM ? p.value : double_bits(p.total));
    store_field(f, all, FIELD_ERROR, i, f.kind < FOLD_SUM ? p.other : double_bits(p.error));
    store_field(f, all, FIELD_COUNT, i, double_bits(p.count));
    store_field(f, all, FIELD_WEIGHT, i, double_bits(p.weight));
    store_field(f, all, FIELD_CENTRE, i, double_bits(p.centre));
    store_field(f, all, FIELD_DRIFT, i, double_bits(p.drift));
}
