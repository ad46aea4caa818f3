#include "ops/scatter_ways.h"

#include "plan/fold.h"

// Bins cost in proportion to their number, and more once they leave the cache.
bool is_dense(const Scatter *job) {
    int64_t size = job->placed.rule.size;
    return job->count >= (size <= MIB ? 2 : 16) * size;
}

// Bins take the values a line of entries at a time, which suits all but wide rows.
bool has_narrow_rows(const Scatter *job) {
    const Placement *p = &job->placed;
    int64_t finest = INT64_MAX;
    int64_t finer = 1;
    for (int d = 0; d < p->values.shape.ndim && d < NDIM_LIMIT; d++)
        if (p->entry_axes >> d & 1 && p->values.shape.dims[d] > 1 && p->values.strides[d])
            finest = least(finest, magnitude(p->values.strides[d]));
    for (int d = 0; d < p->values.shape.ndim; d++)
        if (p->target.strides[d] && magnitude(p->values.strides[d]) < finest)
            finer *= p->values.shape.dims[d];
    return finer <= 3 ||
           (job->count >= 8 * (p->rule.size + 8) && finer <= NARROW_ROW && job->op == OP_SUM);
}

static bool has_packed_rows(const Scatter *job) {
    const Placement *p = &job->placed;
    return p->entry_axes == 1 && view_is_contiguous(job->target) &&
           p->values.strides[p->values.shape.ndim - 1] == job->target->format.size;
}

// True if the values lie along the entries, in enough lines with the same indices to fill vectors.
static bool has_many_lines(const Scatter *job) {
    const Placement *p = &job->placed;
    int last = p->values.shape.ndim - 1;
    return !job->along && last > 0 && p->entry_axes == UINT64_C(1) << last &&
           p->values.strides[last] == p->values.format.size &&
           p->values.shape.dims[last - 1] >= 32 && job->count >= 16 &&
           view_count(&p->values) >= 4 * KIB;
}

// Such lines are transposed into vectors, which pays while their bins stay in the nearest cache.
// In place, 16-bit floats are slow, and an extreme that seldom changes is quick.
static bool gains_from_bands(const Scatter *job) {
    int64_t size = job->placed.rule.size;
    if (is_float(job->target->format.dtype) && job->target->format.size == 2)
        return job->count >= size && size <= 2 * KIB;
    // Few 8-byte items fit a vector, so short lines of them do not repay it.
    if (job->target->format.size == 8 && job->count < 128)
        return false;
    bool uncached = view_bytes(&job->placed.values) >= 16 * MIB;
    return job->count >= 3 * size && size <= (uncached ? 16 : 64) &&
           (job->op == OP_SUM || job->count < greatest(64 * size, 256));
}

// Where a scatter could run in place, bins share a few long lines among the cores, or spare indices
// that outgrow the cache a check of their own.
bool gains_from_bins(const Scatter *job) {
    int64_t size = job->placed.rule.size;
    int64_t count = job->count;
    if (job->op != OP_SUM && !is_extreme(job->op))
        return false;
    if (has_many_lines(job))
        return gains_from_bands(job);
    if (!is_dense(job) || count < 3 * size)
        return false;
    if (count < 16 * KIB)
        return job->along && count >= 16 * (size + 16) &&
               view_bytes(&job->placed.indices) >= 32 * MIB;
    return (job->along && count >= 8 * (size + 16)) || has_narrow_rows(job);
}

// Grouped, a row of floats stays in registers for all its entries, which the cores share evenly.
// That repays the sort if the entries are many for each row, or the target outgrows the cache.
bool gains_from_grouping(const Scatter *job) {
    int64_t size = job->placed.rule.size;
    int64_t row_bytes = view_bytes(job->target) / size;
    if ((job->op != OP_SUM && !is_extreme(job->op)) || !is_float(job->target->format.dtype) ||
        job->along || row_bytes < 2 * (int64_t)CACHE_LINE || !has_packed_rows(job))
        return false;
    if (job->count >= (row_bytes >= 8 * KIB ? 8 * size : greatest(16 * size, 2 * KIB)))
        return true;
    return job->count >= (size > FEW_TARGET_ROWS && job->op == OP_SUM ? 2 : 8) * size &&
           row_bytes >= KIB && row_bytes * size >= 4 * MIB;
}

// A hash table beats sorting if each line repays its setting up.
bool suits_totals(const Scatter *job) {
    const Placement *p = &job->placed;
    int64_t lines = view_count(&p->values) / job->count;
    return job->op == OP_SUM && p->rows.rank == 1 && !p->target.format.swapped &&
           job->count <= (p->target.format.dtype == FLOAT32 ? INT32_MAX : MOST_HASHED_TERMS) &&
           (job->along ? job->count >= 16 || lines <= 4 : lines == 1);
}

// Many short lines along the last axis, each with indices of its own. Bins would spend most of
// their time on elements that get few terms or none.
bool suits_short_totals(const Scatter *job) {
    const Placement *p = &job->placed;
    return 4 * p->rule.size > greatest(3 * job->count, 64) && job->op == OP_SUM && job->along &&
           !p->target.format.swapped && p->entry_axes == UINT64_C(1) << job->axis &&
           job->axis == p->values.shape.ndim - 1 && p->indices.strides[job->axis] &&
           are_short_lines(job->count, p->rule.size) &&
           view_count(&p->values) >= greatest(4 * job->count, p->rule.size / 8);
}
